"""The program behind a model's predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kg2rules.api.models import Model, cutoff_for, listed, load_mgnn, read_for
from kg2rules.api.rules import RuleSet, rule_set
from kg2rules.datalog.learned import LITERAL, TRIPLE
from kg2rules.datalog.printer import fact_lines
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.reading import Source, read_graph
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.errors import InputError
from kg2rules.executor import executor_for
from kg2rules.explain.rules import compiled as compiler
from kg2rules.explain.rules.bodies import CodedRule
from kg2rules.explain.rules.budget import Budget
from kg2rules.explain.rules.complete import complete_rules
from kg2rules.explain.rules.cover import Coverage, Derivation, cover, most_useful_first
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.program import Language
from kg2rules.explain.rules.short import MAX_ATOMS, short_rules
from kg2rules.files import PathLike, replacing
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.threads import using_threads
from kg2rules.records import Records

COMPLETE_SECONDS, SHORT_SECONDS = 60, 300  # the default budgets
_SOUND = "On every graph they derive only what the model predicts."
_PARTIAL = f"The program is PARTIAL: the search ran out of budget.\n{_SOUND}"


def extract(
    model: Model,
    graph: Source | None = None,
    *,
    threshold: float | None = None,
    max_atoms: int | None = None,
    complete: bool = False,
    compiled: bool = False,
    time_limit: float | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> RuleSet:
    """Minimal sound rules that derive exactly the model's predictions on the graph.

    Three programs need no graph: ``max_atoms`` gives all sound rules up to that length (with a
    graph, those that fire there), ``complete`` all minimal rules, and ``compiled`` the network as
    Datalog with aggregates. The first two are ``partial`` if ``time_limit`` seconds are too few.
    """
    _check_choice(graph is not None, max_atoms, complete, compiled, time_limit)
    loaded = load_mgnn(model)
    cutoff, threshold = cutoff_for(loaded, threshold), threshold or loaded.threshold
    if compiled:
        program = compiler.compiled(Language(loaded), threshold)
        return RuleSet(program, Records(), claim=compiler.CLAIM)
    coding = None if graph is None else read_for(loaded, graph)
    with using_threads(threads), executor_for(scheduler) as executor:
        coded = None
        if coding:
            scorer = loaded.on(coding.graph)
            coded, facts = scorer.graph, new_facts(scorer, cutoff, executor=executor)[0]
        if complete:
            found = _complete(loaded, cutoff, Budget(time_limit or COMPLETE_SECONDS))
        elif max_atoms is not None:
            found = _short(loaded, cutoff, max_atoms, Budget(time_limit or SHORT_SECONDS), coded)
        else:
            return covering_rules(loaded, cover(loaded, scorer, facts, cutoff, executor), threshold)
        rules, partial, claim = found
        if coded is None:
            return replace(rule_set(loaded, rules, threshold, claim), partial=partial)
        derivations, covered = _at_work(loaded, rules, coded, facts)
        derivations = [d for d in derivations if complete or len(d.matches.heads)]
        result = rule_set(loaded, derivations, threshold, claim)
        return replace(result, partial=partial, covered=covered)


def _check_choice(
    graph: bool, max_atoms: int | None, complete: bool, compiled: bool, time_limit: float | None
) -> None:
    chosen, options = (max_atoms is not None) + complete + compiled, "--complete and --compiled"
    if chosen > 1:
        raise InputError(f"Choose one of --max-atoms, {options}.")
    if not chosen and not graph:
        raise InputError(f"Give a graph to extract rules for, or one of --max-atoms, {options}.")
    if max_atoms is not None and not (isinstance(max_atoms, int) and 0 <= max_atoms <= MAX_ATOMS):
        raise InputError(f"--max-atoms is a whole number from 0 to {MAX_ATOMS}, not {max_atoms}.")
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"The time limit must be above 0 seconds, not {time_limit}.")
    if time_limit is not None and (compiled or not chosen):
        raise InputError("A time limit applies only to --max-atoms and --complete.")


def _complete(model: MGNN, cutoff: int, budget: Budget) -> tuple[list[CodedRule], bool, str]:
    rules, unfinished = complete_rules(model, cutoff, budget)
    if not unfinished:
        return rules, False, "On every graph they derive exactly the new facts that it predicts."
    names = listed([model.vocabulary.keys[p][1] for p in unfinished], {}, 5)
    count = f"{len(unfinished):,} of {int(model.allowed.any(1).sum()):,} predicates"
    return rules, True, f"{_PARTIAL}\nRules may be missing for {count}: {names}."


def _short(
    model: MGNN, cutoff: int, most: int, budget: Budget, graph: CodedGraph | None
) -> tuple[list[CodedRule], bool, str]:
    rules, atoms = short_rules(model, cutoff, most, budget, graph)
    which = "" if graph is None else " that fires on the given graph"
    claim = f"\nThey include or subsume every sound rule of at most {atoms} atoms{which}."
    return rules, atoms < most, (_PARTIAL if atoms < most else _SOUND) + claim * (atoms >= 0)


def _at_work(
    model: MGNN, rules: list[CodedRule], graph: CodedGraph, predictions: Ids
) -> tuple[list[Derivation], float]:
    """What each rule derives on the graph, and the share of the predictions that they all do."""
    coverage = Coverage(Matcher(model.vocabulary, model.allowed, graph), predictions)
    derivations, derived = [coverage.of(rule) for rule in rules], np.zeros(len(predictions), bool)
    for derivation in derivations:
        derived[derivation.predictions] = True
    return most_useful_first(derivations), float(derived.mean()) if len(derived) else 1.0


def covering_rules(model: MGNN, derivations: Sequence[Derivation], threshold: float) -> RuleSet:
    """The program of rules that cover the predictions on a graph."""
    claim = f"{_SOUND}\nOn the graph that they were extracted for, they derive all of it."
    return replace(rule_set(model, derivations, threshold, claim), covered=1.0)


def write_facts(graph: Source, path: PathLike) -> None:
    """Write the graph as the ``triple`` and ``literal`` facts that a program reads."""
    read = read_graph(graph)
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8", newline="") as file:
        file.writelines(fact_lines(TRIPLE, read.triples()))
        file.writelines(fact_lines(LITERAL, read.literal_triples()))
