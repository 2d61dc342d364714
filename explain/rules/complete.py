"""All minimal rules of a model: plain Datalog that equals it on every graph."""

import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kg2rules.explain.rules.bodies import CodedRule
from kg2rules.explain.rules.budget import Budget, OutOfBudget
from kg2rules.explain.rules.circuit import Circuit
from kg2rules.explain.rules.fronts import Fronts, TooMany
from kg2rules.explain.rules.minimal import generalise
from kg2rules.explain.rules.short import short_rules
from kg2rules.explain.rules.subsumption import most_general
from kg2rules.explain.rules.trees import FIRST, SECOND, as_rule
from kg2rules.gnn.mgnn.model import MGNN

_LOG = logging.getLogger(__name__)
ROOMS = (300, 3_000, 20_000, 100_000)  # bodies in a front; easy predicates finish first
_FALLBACK_ATOMS, _FALLBACK_RULES = 3, 20_000
_BATCH = 256


class Complete(NamedTuple):
    """Sound rules, and the predicates for which they are not known to be all."""

    rules: list[CodedRule]
    unfinished: list[int]


def complete_rules(model: MGNN, cutoff: int, budget: Budget) -> Complete:
    """A predicate whose search does not finish gets short rules, for a quarter of the budget."""
    circuit, fronts = Circuit(model, cutoff), Fronts(Budget(0.75 * budget.left), 0)
    left, rules = np.flatnonzero(model.allowed.any(1)).tolist(), []
    with suppress(OutOfBudget):
        for room in ROOMS:
            fronts.room = room
            for predicate in list(left):
                fronts.budget.spend()
                with suppress(TooMany):
                    rules += _rules_of(predicate, circuit, fronts)
                    left.remove(predicate)
            if left:
                _LOG.info("%d rules; %d predicates need a wider search.", len(rules), len(left))
    if left:
        short = short_rules(
            model, cutoff, _FALLBACK_ATOMS, budget, None, left, _FALLBACK_RULES
        ).rules
        rules += most_general(model.vocabulary, _minimal(model, short, cutoff, Budget()))
    return Complete(sorted(rules, key=lambda rule: (len(rule.body), rule)), left)


def _rules_of(predicate: int, circuit: Circuit, fronts: Fronts) -> list[CodedRule]:
    """Trees compare as trees, so some still subsume others once the anchor is one variable."""
    model, relations, found = circuit.model, circuit.network.relations, []
    if predicate >= relations:
        outputs = [(circuit.member(predicate - relations), (FIRST, FIRST))]
    elif circuit.network.shape.encoding == "entities":
        return []
    else:
        sides = (FIRST, SECOND), (SECOND, FIRST)
        outputs = [(circuit.relation(2 * predicate + i), ends) for i, ends in enumerate(sides)]
    for front, ends in [(fronts.of(node, 1, 1), ends) for node, ends in outputs]:
        for tree, _ in front:
            fronts.budget.spend()
            found.append(as_rule(tree, predicate, ends, circuit.paired and predicate < relations))
    minimal = _minimal(model, sorted(set(found)), circuit.cutoff, fronts.budget)
    return most_general(model.vocabulary, minimal, fronts.budget)


def _minimal(model: MGNN, rules: list[CodedRule], cutoff: int, budget: Budget) -> list[CodedRule]:
    """Without needless atoms, and without the rules that only repeat a fact."""
    found = []
    for first in range(0, len(rules), _BATCH):
        budget.spend()
        batch = rules[first : first + _BATCH]
        found += generalise(model, batch, np.full(len(batch), cutoff))
    return [rule for rule in found if rule.head not in rule.body]
