"""``check`` on extracted programs, on changed ones, and on other people's rules."""

import json
from dataclasses import replace

import clingo
import pytest

from kg2rules import InputError, Kg2RulesWarning, Limits, check, extract
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import program_text
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.explain.rules import comparison
from kg2rules.gnn.settings import ENCODINGS
from tests.explain.test_rules import side_by_side
from tests.models import chain_model, predictions, random_model

GRAPH = Graph.from_triples(
    [
        *(tuple(fact) for fact in ("aqb", "bqc", "cqd", "dqe", "eqd", "apc")),
        ("a", RDF_TYPE, "C"),
    ]
)


@pytest.fixture
def verdicts(tmp_path):
    def checked(text, graph=None, **options):
        (path := tmp_path / "rules.txt").write_text(text)
        return check(chain_model(), path, graph, engine="duckdb", **options)

    return checked


def with_rules(rules, changed):
    return replace(rules, program=replace(rules.program, rules=tuple(changed)))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_program_passes_until_a_rule_is_added_or_removed(encoding):
    graph, removed = side_by_side(range(5, 11)), 0
    for seed in range(3):
        model = random_model(seed, encoding)
        rules, wanted = extract(model, graph), predictions(model, graph)
        checked = check(model, rules, graph, engine=("clingo", "pydatalog", "duckdb")[seed])
        assert checked.passed and checked.predictions == len(wanted)
        assert [(r.text, r.score, r.support, r.predictions) for r in checked.rules] == [
            (r.text, r.score, r.support, r.predictions) for r in rules.rules
        ]
        lines = rules.program.rules
        for i in [i for i, rule in enumerate(lines) if rule.comment][-2:]:
            fewer = check(
                model, with_rules(rules, lines[:i] + lines[i + 1 :]), graph, engine="duckdb"
            )
            (run,) = fewer.engines
            assert not fewer.passed and run.missing and not run.extra
            assert set(run.missing_examples) <= wanted
            removed += 1
        added = parse_program('predicted(X,"p",X) :- triple(X,"q",Y).').rules
        assert not check(model, with_rules(rules, lines + added)).passed
        more = check(model, with_rules(rules, lines + added), graph, engine="duckdb")
        assert more.summary()["unsound"] == 1 and more.engines[0].extra
    assert removed > 1


def test_a_changed_view_makes_its_rules_unsound(verdicts):
    text = extract(chain_model(), GRAPH).text
    assert verdicts(text).passed
    assert not verdicts(text.replace('triple(X,"q",Y)', 'triple(Y,"q",X)')).passed
    assert not verdicts(text + 'q(X,Y) :- triple(X,"p",Y).').passed
    assert not verdicts(text.replace('predicted(X,"p",Y)', 'predicted(Y,"p",X)')).passed
    assert not verdicts(text.replace('q(X,Y) :- triple(X,"q",Y).', ""), GRAPH).passed


@pytest.mark.parametrize(
    "text, verdict, score, support, new",
    [
        ("p(X,Y) :- q(X,A), q(A,Y), X != Y.", "sound", 0.7, 1, 2),
        ("new_p(X,Y) :- q(X,A), q(B,Y), A = B, X != Y, A != Y.", "sound", 0.7, 1, 2),
        ("two(X,Y) :- q(X,A), q(A,Y). p(X,Y) :- two(X,Y), c(X), X != Y.", "sound", 0.7, 1, 0),
        ('p(X,Y) :- q(X,A), q(A,Y), triple(X,"new",_), X != Y.', "sound", 0.7, 0, 0),
        ("p(X,Y) :- q(X,A), q(A,Y).", "unsound", 0, 1, 4),
        ("p(X,Y) :- q(X,Y), X != Y.", "unsound", 0.2, 0, 5),
        ("p(X,Y) :- linked(X,A), q(A,Y), X != Y.", "unsound", 0.2, 1, 4),
        ("q(X,Y) :- p(X,Y).", "unsound", 0, 0, 1),
        ('p(X,"c") :- q(X,A).', "outside", None, 1, 4),
        ("p(X,Y) :- q(X,Y), not q(Y,_).", "outside", None, 0, 0),
        ("7\t2\t0.29\tp(X,Y) <= q(X,A), q(A,Y)", "sound", 0.7, 1, 2),
        ("7\t2\t0.29\tp(X,c) <= q(X,b)", "outside", None, 1, 0),
        ("?a  q  ?c  ?c  q  ?b   => ?a  p  ?b\t0.1\t0.5\t0.6\t3", "unsound", 0, 1, 4),
    ],
)
def test_other_peoples_rules(verdicts, text, verdict, score, support, new):
    (rule,) = verdicts(text, GRAPH).rules
    assert (rule.verdict, rule.score, rule.support, rule.predictions) == (
        verdict,
        score,
        support,
        new,
    )
    assert verdicts(text).passed == (verdict == "sound")


@pytest.mark.parametrize(
    "text, note",
    [
        ("p(X,Y) :- q(X,A), q(A,Y).", "with X != Y it would score 0.7"),
        ("p(X,Y) :- agee(X), q(X,Y).", "Did you mean age?"),
        ("pp(X,Y) :- q(X,Y).", "does not predict pp/2"),
        ("t(X,Y) :- q(X,Y). t(X,Y) :- t(X,A), q(A,Y). p(X,Y) :- t(X,Y).", "recursive"),
        ("predicted(X,P,Y) :- triple(Y,P,X).", "does not name a relation"),
    ],
)
def test_notes_say_what_is_wrong(verdicts, text, note):
    (rule,) = verdicts(text).rules
    assert note in rule.note


def test_a_link_is_sound_if_every_relation_in_its_place_is(tmp_path):
    model, path = chain_model(), tmp_path / "rules.lp"
    path.write_text("p(X,Y) :- linked(X,A), q(A,Y), X != Y.")
    model.network.steps[0].gate[:3] = 1
    assert not check(model, path).passed
    model.network.steps[0].gate[:] = 1
    assert check(model, path).passed


def test_the_threshold_is_the_given_one_or_the_files_or_the_models(verdicts):
    low = extract(chain_model(), GRAPH, threshold=0.2).text
    assert verdicts(low, GRAPH).passed and verdicts(low).threshold == 0.2
    assert not verdicts(low, threshold=0.5).passed
    assert verdicts(low.partition("\n")[2]).threshold == 0.5


def test_a_sample_confirms_a_program_and_finds_what_it_lacks(monkeypatch):
    monkeypatch.setitem(comparison.RATES, "duckdb", 5)
    model, graph = random_model(1), side_by_side(range(30))
    rules = extract(model, graph)
    (run,) = (checked := check(model, rules, graph, engine="duckdb")).engines
    assert checked.passed and 0 < run.compared < checked.predictions
    assert 0 < run.sample < len(graph.entities)
    views = [rule for rule in rules.program.rules if not rule.comment]
    assert check(model, with_rules(rules, views), graph, engine="duckdb").engines[0].missing
    wrong = rules.program.rules + parse_program('predicted(X,"p",X) :- triple(X,"q",Y).').rules
    assert check(model, with_rules(rules, wrong), graph, engine="duckdb").engines[0].extra


def test_an_engine_that_cannot_finish_confirms_nothing():
    rules = extract(chain_model(), GRAPH)
    with pytest.warns(Kg2RulesWarning, match="time limit"):
        checked = check(chain_model(), rules, GRAPH, engine="clingo", limits=Limits(0.001))
    assert checked.unfinished == ("clingo",) and not checked.passed


def test_a_compiled_program_is_compared_on_the_graph(tmp_path, monkeypatch):
    model, path = chain_model(), tmp_path / "compiled.lp"
    extract(model, compiled=True).save(path)
    assert check(model, path).passed and check(model, path, GRAPH).passed
    with monkeypatch.context() as patch:
        patch.setitem(comparison.RATES, "clingo", 0.05)
        assert check(model, path, GRAPH).engines[0].sample < len(GRAPH.entities)
    program = parse_program(path.read_text())
    kept = tuple(rule for rule in program.rules if rule.head.predicate != "gate_pair_2")
    path.write_text(program_text(replace(program, rules=kept)))
    assert check(model, path, GRAPH).engines[0].missing == 2
    with pytest.raises(InputError, match="Give a graph"):
        check(model, path)


def test_the_commands(cli, tmp_path):
    model, graph, rules, facts = (tmp_path / n for n in ("m.safetensors", "g.tsv", "r.lp", "f.lp"))
    chain_model().save(model)
    graph.write_text("".join("\t".join(triple) + "\n" for triple in GRAPH.triples()))
    assert cli("extract", model, graph, "-o", rules, "--facts", facts)[0] == 0
    status, out, _ = cli("check", model, rules, graph, "--json")
    engines = [(e["engine"], e["missing"], e["extra"]) for e in json.loads(out)["engines"]]
    assert status == 0 and engines == [("clingo", 0, 0), ("pydatalog", 0, 0)]

    for choice in ["--complete"], ["--compiled"], ["--max-atoms", 2]:
        assert cli("extract", model, "-o", rules, *choice)[0] == 0
        control, shown = clingo.Control(), set()
        for path in rules, facts:
            control.load(str(path))
        control.ground()
        control.solve(on_model=lambda found: shown.update(map(str, found.symbols(shown=True))))  # noqa: B023
        assert shown == {f'predicted("{s}","p","{o}")' for s, o in ("ac", "bd", "ce")}

    rules.write_text("p(X,Y) :- q(X,Y), X != Y.")
    status, out, _ = cli("check", model, rules, graph, "--engine", "clingo")
    assert status == 1 and "unsound" in out and "missing: b p d" in out and "extra: a p b" in out
    status, _, err = cli("extract", model, "-o", rules, "--complete", "--time-limit", 1e-9)
    assert status == 1 and "PARTIAL" in err and "PARTIAL" in rules.read_text()
    status, out, _ = cli("why", model, graph, "--fact", "b", "p", "d")
    assert status == 0 and "q(X,A), q(A,Y)" in out and "b q c\n  c q d" in out
