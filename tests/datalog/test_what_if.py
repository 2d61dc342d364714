"""What-if against the naive evaluator on the smaller graph."""

import random

import pytest

from kg2rules.api.querying import query
from kg2rules.datalog.engines import Limits
from kg2rules.datalog.store import Store
from kg2rules.datalog.what_if import take_out
from kg2rules.errors import InputError, Kg2RulesWarning
from tests.datalog.conftest import EX, SCORES, matches, random_graph, write_store


@pytest.mark.parametrize("seed", range(6))
def test_survivors_rules_and_evidence_are_those_of_the_smaller_graph(tmp_path, seed):
    chance = random.Random(seed)
    graph = random_graph(chance)
    path = write_store(tmp_path / "store.duckdb", graph)
    for size in (1, 3, 12):
        removed = chance.sample(graph["triple"] + graph["literal"], size)
        smaller = {
            name: [row for row in rows if row not in removed] for name, rows in graph.items()
        }
        with Store.open(path) as store:
            before = {row[0]: row for row in store.rows("prediction")}
            supported = set(store.rows("derives"))
            take_out(store, removed, Limits())
            after = {name: sorted(store.rows(name)) for name in store.tables}
        ids = {row[1:4]: number for number, row in before.items()}
        expected = {
            (r, ids[fact]): sets for (r, fact), sets in matches(smaller).items() if fact in ids
        }
        assert (after["triple"], after["literal"]) == (smaller["triple"], smaller["literal"])
        assert after["derives"] == sorted(expected)
        assert {row[1::-1] for row in after["evidence"]} == expected.keys()
        for (rule, number), sets in expected.items():
            shown = {row[2:] for row in after["evidence"] if row[:2] == (number, rule)}
            assert any(facts <= shown for facts in sets)
            assert shown <= {*smaller["triple"], *smaller["literal"]}
        best = {n: max(SCORES[r - 1] for r, m in expected if m == n) for _, n in expected}
        assert after["prediction"] == [(*before[n][:4], best[n]) for n in sorted(best)]
        assert after["lost"] == [before[n] for n in sorted(before.keys() - best.keys())]
        assert expected.keys() <= supported


def test_only_what_may_depend_on_a_fact_is_lost_but_another_match_can_save_it(books):
    suspects = query(books, "may_depend_on(Pred,ex:bob,ex:likes,ex:emma)")
    lost = query(books, "lost(Pred,_,_,_,_)", without=[("ex:bob", "ex:likes", "ex:emma")])
    assert set(lost) < set(suspects)


def test_every_engine_and_paths_see_the_smaller_graph_and_the_file_is_untouched(books, tmp_path):
    (wrong := tmp_path / "wrong.ttl").write_text(f"<{EX}stoker> <{EX}author> <{EX}miss> .")
    saved = books.read_bytes()
    goal = "lost(P,S,_,_,_), removed(_,_,O), not predicted(S,_,O), not path_edge(_,_,_,_,_)"
    answers = query(books, goal, without=wrong, cross_check=True)
    assert [(a.S, a.O) for a in answers] == [(EX + "ann", EX + "miss"), (EX + "cy", EX + "miss")]
    assert not answers.differences
    assert books.read_bytes() == saved


def test_triples_that_the_graph_lacks_are_reported(books):
    typo = ("ex:anne", "ex:likes", "ex:emma")
    with pytest.raises(InputError, match=r"lacks 1 of the 1 .* Did you mean ex:ann\?"):
        query(books, "removed(S,P,O)", without=[typo])
    with pytest.warns(Kg2RulesWarning, match="lacks 1 of the 2"):
        assert len(query(books, "removed(S,P,O)", without=[typo, ("ex:ann", *typo[1:])])) == 1
