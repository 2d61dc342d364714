"""A program that derives every prediction on one graph."""

import logging
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import fact_keys, places
from kg2rules.executor import LOCAL, Executor
from kg2rules.explain.rules.bodies import CodedRule
from kg2rules.explain.rules.matching import Matcher, Matches
from kg2rules.explain.rules.minimal import explain
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.scorer import MGNNScorer

_LOG = logging.getLogger(__name__)
_MAX_ROUND = 2048  # facts explained before the next look at what is covered
_PART = 128  # facts that one worker explains at a time


class Derivation(NamedTuple):
    """A rule at work on a graph."""

    rule: CodedRule
    matches: Matches
    predictions: Ids  # for each match that the graph lacks, its position among the predictions


class Coverage:
    """Which of the (N, 3) predictions each sound rule derives."""

    def __init__(self, matcher: Matcher, predictions: Ids) -> None:
        self.matcher, keys = matcher, self._keys_of(matcher, predictions)
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def of(self, rule: CodedRule) -> Derivation:
        """The rule's matches. Soundness says that each new fact among them is a prediction."""
        matches = self.matcher.derive(rule)
        keys = self._keys_of(self.matcher, matches.heads[~matches.known])
        at = places(self._keys, keys)
        assert (at < len(self._keys)).all() and (self._keys[at] == keys).all(), "unsound rule"
        return Derivation(rule, matches, self._order[at])

    @staticmethod
    def _keys_of(matcher: Matcher, facts: Ids) -> Ids:
        return fact_keys(facts, matcher.graph.size, len(matcher.vocabulary))


def cover(
    model: MGNN, scorer: MGNNScorer, predictions: Ids, cutoff: int, executor: Executor = LOCAL
) -> list[Derivation]:
    """Minimal rules for all the predictions at this cutoff, those that derive most first.

    Every rule derives some prediction that no other does. So none subsumes another.
    """
    coverage = Coverage(Matcher(model.vocabulary, model.allowed, scorer.graph), predictions)
    found: dict[CodedRule, Derivation] = {}
    derivers, each = np.zeros(len(predictions), np.int64), 4
    while (left := np.flatnonzero(derivers == 0)).size:
        chosen = spread_over_predicates(predictions, left, each)[:_MAX_ROUND]
        facts = predictions[chosen]
        parts = np.split(
            facts[np.argsort(facts[:, 0], kind="stable")], range(_PART, len(facts), _PART)
        )
        rules = chain.from_iterable(executor.map(partial(_rules, cutoff), parts, model, scorer))
        for rule in dict.fromkeys(rules):
            found[rule] = coverage.of(rule)
            derivers[found[rule].predictions] += 1
        assert derivers[chosen].all(), "a rule does not derive the fact that it explains"
        each *= 2
        if len(left) > 5000:
            _LOG.info("Extracting: %d rules derive %d%%", len(found), 100 * np.mean(derivers > 0))
    kept = []
    for one in sorted(found.values(), key=lambda d: (-len(d.rule.body), len(d.predictions))):
        if (derivers[one.predictions] > 1).all():
            derivers[one.predictions] -= 1
        else:
            kept.append(one)
    return most_useful_first(kept)


def _rules(cutoff: int, model: MGNN, scorer: MGNNScorer, facts: Ids) -> list[CodedRule]:
    return explain(model, scorer, facts, np.full(len(facts), cutoff))


def most_useful_first(derivations: Iterable[Derivation]) -> list[Derivation]:
    """By the number of predictions, then by support."""
    return sorted(derivations, key=lambda d: (-len(d.predictions), -d.matches.support, d.rule))


def spread_over_predicates(facts: Ids, among: Ids, each: int) -> Ids:
    """Up to ``each`` of these positions for each predicate, at even steps, taking turns."""
    among = among[np.argsort(facts[among, 1], kind="stable")]
    _, firsts, counts = np.unique(facts[among, 1], return_index=True, return_counts=True)
    place = np.arange(len(among)) - np.repeat(firsts, counts)
    turn, off_step = np.divmod(place, np.repeat(-(-counts // each), counts))
    return among[off_step == 0][np.argsort(turn[off_step == 0], kind="stable")]
