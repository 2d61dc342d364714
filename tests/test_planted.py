import pytest

from benchmarks.harness import ROOT
from benchmarks.planted import EX, KINDS, books, consequences, planted, shape
from kg2rules.datalog.syntax import Rule
from kg2rules.encoders.reading import read_graph


def test_the_example_is_what_the_generator_makes():
    graph = read_graph(ROOT / "kg2rules" / "example" / "books.ttl")
    assert graph.fingerprint == books().graph.fingerprint
    assert 1500 <= len(graph) <= 2500


def test_held_out_recommendations_follow_from_the_rule():
    example = books()
    facts = set(example.triples)
    wrote = [(s, o) for s, p, o in facts if p == EX + "author"]
    implied = {
        (reader, EX + "recommend", other)
        for reader, p, liked in facts
        if p == EX + "likes"
        for author, book in wrote
        if book == liked
        for same, other in wrote
        if same == author
    }
    assert implied - facts == {t for t in example.held_out if t[1] == EX + "recommend"}
    assert len(implied - facts) / len(implied) == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_every_side_condition_is_needed(kind):
    made = planted([kind], seed=1)
    (rule,), facts = made.rules, set(made.triples)
    assert consequences(rule, facts) - facts == set(made.held_out) != set()

    def confidence(rule):
        derived = consequences(rule, facts)
        return len(derived & facts) / len(derived)

    assert confidence(rule) > 0.84
    if "_" in kind or kind == "class":
        shorter = Rule(rule.head, rule.body[:-1])
        assert confidence(shorter) < 0.65
        assert shape(shorter) != shape(rule) == shape(Rule(rule.head, rule.body[::-1]))
