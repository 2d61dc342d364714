"""Rules that were planted in a graph come out as planted."""

import random

import pytest

import kg2rules
from benchmarks.planted import KINDS, books, planted, shape
from kg2rules.datalog.parser import parse_program


def learned_shapes(program):
    return {shape(rule) for rule in program.rules if rule.head.predicate.startswith("new_")}


def test_the_example_gives_its_rules_and_their_missing_facts(example_run):
    example = books()
    program = parse_program((example_run / "rules.lp").read_text(), "rules.lp")
    assert learned_shapes(program) == set(map(shape, example.rules))
    predicted = set(kg2rules.read_triples(example_run / "predictions.tsv"))
    assert predicted == set(example.held_out)


@pytest.mark.parametrize("first", range(2))
def test_planted_rules_come_out_and_complete_a_graph_of_new_entities(first):
    kinds = list(KINDS)[first::2]
    old, new = planted(kinds, seed=1), planted(kinds, seed=2)
    model = kg2rules.train(old.graph, kg2rules.Training(steps=150))
    assert learned_shapes(kg2rules.extract(model, old.graph).program) >= set(map(shape, old.rules))

    heads = {rule.head.predicate for rule in new.rules}
    renamed = [(f"new {s}", p, o if o.startswith("is_") else f"new {o}") for s, p, o in new.triples]
    predicted = {
        (s.removeprefix("new "), p, o.removeprefix("new "))
        for s, p, o, _ in kg2rules.predict(model, renamed)
        if heads & {p, o}
    }
    assert predicted >= set(new.held_out)
    assert len(predicted) <= 1.05 * len(new.held_out)


def test_a_rule_that_is_no_path_is_still_found():
    """Counting proposes only paths, so the network must find `both :- one, other` by itself."""
    rng = random.Random(0)
    pairs = sorted({tuple(f"e{i}" for i in rng.sample(range(60), 2)) for _ in range(900)})
    rng.shuffle(pairs)
    both, one, other = pairs[:200], pairs[:500], pairs[:200] + pairs[500:]
    graph = [(s, "one", o) for s, o in one] + [(s, "other", o) for s, o in other]
    graph += [(s, "both", o) for s, o in both[20:]]
    model = kg2rules.train(graph, kg2rules.Training(steps=200, layers=1))
    predicted = {(s, o) for s, p, o, _ in kg2rules.predict(model, graph) if p == "both"}
    assert len(predicted ^ set(both[:20])) <= 4
