"""The guarantees of extracted programs, on random models and graphs."""

from itertools import combinations, product

import numpy as np
import pytest

from kg2rules import Graph, InputError, extract, why
from kg2rules.datalog.engines import clingo, pydatalog
from kg2rules.datalog.parser import parse_program
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.explain.rules import complete
from kg2rules.explain.rules.bodies import CodedRule, rule_outputs
from kg2rules.gnn.settings import ENCODINGS
from tests.models import VOCABULARY, predictions, random_graph, random_model

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def derived(rules, graph, engine=clingo):
    """The new facts that the program's text derives."""
    facts = {"triple": set(graph.triples()), "literal": set(graph.literal_triples())}
    found = engine.evaluate(parse_program(rules.text).rules, facts, {"predicted": 3})
    return found["predicted"] - facts["triple"]


def side_by_side(seeds):
    """Random graphs, sparse and dense, as one."""
    triples, literals = [], []
    for seed in seeds:
        graph = random_graph(seed, 2 + seed % 4, 3 + seed % 13)
        triples += [
            (f"{s}_{seed}", p, o if p == RDF_TYPE else f"{o}_{seed}") for s, p, o in graph.triples()
        ]
        literals += [(f"{s}_{seed}", p, o) for s, p, o in graph.literal_triples()]
    return Graph.from_triples(triples, literals)


def as_graph(head, body):
    """The body, with its variables as entities. An unknown property brings in the head's."""
    literals = [(s, p, '"other"' if o == "_" else o) for s, p, o in body if p == "age"]
    ends = [head[0], head[0] if head[1] == RDF_TYPE else head[2]]
    return Graph.from_triples(
        [a for a in body if a[1] != "age"], literals + [(v, "is", '""') for v in ends]
    )


def fires(model, head, body):
    """Whether the model predicts the head on the body, whichever relation ``linked`` is."""
    choices = [
        [(s, r, o) for r in VOCABULARY.relations] + [(o, r, s) for r in VOCABULARY.relations]
        if p == "linked"
        else [(s, p, o)]
        for s, p, o in body
    ]
    return all(
        head in atoms or head in predictions(model, as_graph(head, atoms))
        for atoms in product(*choices)
    )


def subsumes(general, special):
    """By trying every mapping of variables, atom by atom."""
    (head, body), (other_head, other) = general, special
    links = [(s, "linked", o) for s, p, o in other if p in (*VOCABULARY.relations, "linked")]
    known = {*other, *links, *(atom[::-1] for atom in links)}
    known |= {(s, p, "_") for s, p, _ in other if p == "age"}

    def extended(mapping, atom, onto):
        unary = atom[1] in (RDF_TYPE, "age")
        if atom[1] != onto[1] or (unary and atom[2] != onto[2]):
            return None
        mapping = dict(mapping)
        places = (0,) if unary else (0, 2)
        return (
            mapping
            if all(mapping.setdefault(atom[i], onto[i]) == onto[i] for i in places)
            else None
        )

    def maps(mapping, atoms):
        if mapping is None or not atoms:
            return mapping is not None
        return any(maps(extended(mapping, atoms[0], onto), atoms[1:]) for onto in known)

    return maps(extended({}, head, other_head), body)


def assert_irredundant(rules):
    pairs = [(rule.head, rule.body) for rule in rules.rules[:60]]
    for one, other in combinations(pairs, 2):
        assert not subsumes(one, other) and not subsumes(other, one)


def assert_minimal(model, rule):
    """Sound, and no atom can go. Where there is a bare link, the relation may add to the score."""
    links = sum(atom[1] == "linked" for atom in rule.body)
    assert links > 1 or fires(model, rule.head, rule.body)
    for i in range(0 if links else len(rule.body)):
        assert not fires(model, rule.head, rule.body[:i] + rule.body[i + 1 :])


@every_encoding
def test_rules_cover_their_graph_and_are_sound_on_others(encoding):
    others, total = side_by_side(range(100, 112)), 0
    for seed in range(8):
        model = random_model(seed, encoding, rounds=1 + seed % 2, depth=1 + seed % 3)
        graph = side_by_side([seed, seed + 20, seed + 41])
        rules = extract(model, graph)
        assert derived(rules, graph) == predictions(model, graph)
        assert derived(rules, others) <= predictions(model, others)
        assert_irredundant(rules)
        for rule in rules.rules[:4]:
            assert_minimal(model, rule)
        counts = [rule.predictions for rule in rules.rules]
        assert counts == sorted(counts, reverse=True)
        total += len(counts)
    assert total > 8


@every_encoding
def test_why_gives_evidence_that_is_enough(encoding):
    backed = 0
    for seed in range(5):
        model, graph = random_model(seed, encoding), random_graph(seed + 7)
        asked, predicted = sorted(predictions(model, graph, 0.2))[:12], predictions(model, graph)
        for fact, reason in zip(asked, why(model, graph, asked) if asked else [], strict=True):
            assert (reason.subject, reason.relation, reason.object) == fact
            assert reason.predicted == (fact in predicted) == (reason.score >= 0.5)
            assert set(reason.evidence) <= {*graph.triples(), *graph.literal_triples()}
            assert min(reason.score, 0.5) <= reason.rule.score <= reason.score
            assert fact in predictions(model, as_graph(fact, reason.evidence), reason.rule.score)
            backed += 1
    assert backed > 10


@every_encoding
def test_the_compiled_program_equals_the_model(encoding):
    total = 0
    for seed in range(8):
        shape = {"rounds": seed % 3, "depth": 1 + seed % 3, "gain": 20 if seed > 4 else 1}
        model, graph = random_model(seed, encoding, **shape), side_by_side(range(seed, seed + 8))
        threshold = (0.5, 0.3, 0.7)[seed % 3]
        wanted = predictions(model, graph, threshold)
        assert derived(extract(model, compiled=True, threshold=threshold), graph) == wanted
        total += len(wanted)
    assert total > 30


@every_encoding
def test_the_complete_program_equals_the_model(encoding, monkeypatch):
    monkeypatch.setattr(complete, "ROOMS", (30, 300))
    graph, small, sizes = side_by_side(range(24)), side_by_side(range(8, 11)), []
    for seed in range(10):
        rounds, density = (seed % 2, 0.25) if encoding == "anchored" else (1 + seed % 2, 0.4)
        model = random_model(seed, encoding, 2, rounds, 1 + seed % 3, density, 20 ** (seed // 8))
        rules = extract(model, complete=True)
        if rules.partial:
            assert derived(rules, graph) <= predictions(model, graph)
            continue
        assert derived(rules, graph) == predictions(model, graph)
        assert derived(rules, small, pydatalog) == predictions(model, small)
        assert_irredundant(rules)
        for rule in rules.rules[-2:]:
            assert_minimal(model, rule)
        sizes.append(len(rules.rules))
    assert len(sizes) >= 6 and sum(sizes) > 30


def test_a_search_that_runs_out_of_budget_is_partial_and_sound():
    model, graph = random_model(0, width=8, rounds=2, depth=3, density=0.9), random_graph(1)
    for choice in {"complete": True}, {"max_atoms": 8}:
        rules = extract(model, time_limit=0.2, **choice)
        assert rules.partial and "PARTIAL" in rules.text
        assert derived(rules, graph) <= predictions(model, graph)


def all_bodies(encoding):
    """Every body of at most two atoms, joined to the head or not."""
    relations = [*VOCABULARY.relations, *["linked"] * (encoding == "pairs")]
    unary = [*((RDF_TYPE, name) for name in VOCABULARY.classes), ("age", "_"), *VOCABULARY.values]
    atoms = [*product("XYAB", relations, "XYAB"), *((v, *u) for v in "XYAB" for u in unary)]
    return [body for size in range(3) for body in combinations(atoms, size)]


@every_encoding
def test_short_rules_equal_brute_force(encoding):
    def coded(s, p, o):
        keys = {RDF_TYPE: ("class", o), "age": ("property", p) if o == "_" else ("value", p, o)}
        number = VOCABULARY.ids.get(keys.get(p, ("relation", p)), -1)
        return "XYAB".index(s), number, "XYAB".index(s if p in keys else o)

    heads = [("X", r, v) for r in VOCABULARY.relations for v in "XY"]
    heads += [("X", RDF_TYPE, name) for name in VOCABULARY.classes]
    candidates = [(h, b) for h in heads for b in all_bodies(encoding) if h not in b]
    numbered = [CodedRule(coded(*h), tuple(coded(*a) for a in b)) for h, b in candidates]
    total = 0
    for seed in range(4):
        model = random_model(seed, encoding, rounds=1 + seed % 2)
        sound = [candidates[i] for i in np.flatnonzero(rule_outputs(model, numbered) >= 0)]
        rules = extract(model, max_atoms=2)
        found = [(rule.head, rule.body) for rule in rules.rules]
        assert all(any(subsumes(rule, other) for rule in found) for other in sound)
        assert all(len(body) <= 2 and fires(model, head, body) for head, body in found[:10])
        assert min((rule.score for rule in rules.rules), default=1) >= 0.5
        assert_irredundant(rules)

        graph = random_graph(seed, 6, 9)
        firing = extract(model, graph, max_atoms=2)
        wanted = predictions(model, graph)
        assert derived(firing, graph) == derived(rules, graph)
        assert firing.covered == pytest.approx(
            len(derived(rules, graph)) / len(wanted) if wanted else 1
        )
        assert all(rule.support + rule.predictions for rule in firing.rules)
        total += len(found)
    assert total > 8


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "Give a graph"),
        ({"complete": True, "compiled": True}, "Choose one"),
        ({"max_atoms": -1}, "whole number"),
        ({"complete": True, "time_limit": 0}, "above 0"),
        ({"compiled": True, "time_limit": 5}, "applies only"),
        ({"compiled": True, "threshold": 2}, "at most 1"),
    ],
)
def test_choices_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        extract(random_model(0), **options)
