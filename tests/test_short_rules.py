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


def test_a_chain_of_four_steps_is_found_in_a_sparse_graph(monkeypatch):
    monkeypatch.setitem(KINDS, "chain4", "chain4(X,Y) :- m1(X,A), m2(A,B), m3(B,C), m4(C,Y)")
    example = planted(["chain4"], irrelevant=0)
    model = kg2rules.train(example.graph, kg2rules.Training(steps=10))
    assert learned_shapes(kg2rules.extract(model, example.graph).program) == {
        shape(example.rules[0])
    }


@pytest.mark.parametrize("parts", ["ab", "abc"])
def test_a_rule_of_parallel_edges_is_found(parts):
    """Counting proposes up to two, so the network must find the rule of three by itself."""
    rng = random.Random(0)
    pairs = sorted({tuple(f"e{i}" for i in rng.sample(range(300), 2)) for _ in range(2400)})
    rng.shuffle(pairs)
    whole = pairs[::5]
    graph = [
        (s, part, o)
        for i, (s, o) in enumerate(pairs)
        for j, part in enumerate(parts)
        if i % len(parts) != j or i % 5 == 0
    ]
    graph += [(s, "all", o) for s, o in whole[30:]]
    model = kg2rules.train(graph, kg2rules.Training(steps=200, layers=1))
    predicted = {(s, o) for s, p, o, _ in kg2rules.predict(model, graph) if p == "all"}
    assert len(predicted ^ set(whole[:30])) <= 2


def test_weak_evidence_predicts_nothing_on_any_graph(example_run):
    """So the program for all graphs is short, and soon found."""
    rules = kg2rules.extract(example_run / "model.safetensors", complete=True)
    assert learned_shapes(rules.program) >= set(map(shape, books().rules))
    assert len(rules.rules) < 12 and max(len(rule.body) for rule in rules.rules) == 3
