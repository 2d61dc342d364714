"""Questions through the API and the command."""

import json
import signal
import subprocess
import sys
import time

import pytest

from kg2rules.api import querying
from kg2rules.api.querying import query
from kg2rules.datalog.engines import ENGINES
from kg2rules.datalog.places import DatalogError
from kg2rules.datalog.syntax import Extreme
from kg2rules.encoders.reading import read_triples
from kg2rules.errors import Kg2RulesWarning, LimitError
from tests.datalog.conftest import BOOKS, EX, RULES, derived

REACH = "path(X,Y) :- triple(X,ex:knows,Y).\npath(X,Z) :- path(X,Y), triple(Y,ex:knows,Z).\n"


def short(answers):
    return [" ".join(str(cell).removeprefix(EX) for cell in row) for row in answers]


def test_answers_are_sorted_named_records(books):
    answers = query(books, "triple(Author,ex:author,_Book), triple(ex:ann,ex:likes,_Book)")
    assert [answer.Author for answer in answers] == [EX + "austen", EX + "stoker"]
    assert answers.engines == ["duckdb"]
    assert list(query(books, "triple(X,ex:likes,X)").to_frame().columns) == ["X"]
    mixed = query(books, 'v(X) :- X = "a". v(X) :- X = 3. v(X) :- X = #max {}. v(X)')
    assert mixed == [(Extreme.INF,), (3,), ("a",)]


def test_recursive_rules_from_a_windows_file_may_reuse_a_tables_name(books, tmp_path):
    (rules := tmp_path / "my.lp").write_bytes(REACH.replace("\n", "\r\n").encode("utf-8-sig"))
    answers = query(books, "path(ex:ann,Y), path(1,_,_,Score)", rules=rules, cross_check=True)
    assert short(answers) == ["bob 800", "cy 800", "dee 800"]
    assert (answers.engines, answers.differences) == (["clingo", "pydatalog"], {})


def test_the_rules_file_is_valid_input_and_is_there_without_being_given(books, tmp_path):
    (rules := tmp_path / "rules.lp").write_text(RULES)
    expected = sorted(derived(BOOKS)["predicted"])
    assert query(books, "predicted(S,P,O)", rules=rules) == expected
    answers = query(books, "predicted(S,P,O)", cross_check=True)
    assert (answers, answers.engines, answers.differences) == (expected, list(ENGINES), {})
    assert query(books, "seen(G)") == [("g",)]


def test_own_rules_add_to_a_table_but_leave_the_other_programs_alone(books):
    assert short(query(books, "likes(X,X) :- about(X,_). likes(X,_), new_writer(W)")) == [
        "g austen"
    ]
    more = "triple(ex:dee,ex:likes,ex:miss) :- 1 = 1. new_recommend(ex:dee,Book)"
    assert short(query(books, more, cross_check=True)) == ["dracula", "miss"]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("prediction(P,ex:ann,_,ex:persuasion,_), rule_count(P,N)", ["4 2"]),
        ("uses(4,ex:ann,_,O)", ["emma"]),
        ("may_depend_on(4,S,_,O)", ["ann emma", "austen persuasion"]),
        ("best_rule(4,Rule)", ["1"]),
        ("single_support(3,Rule), not single_support(4,_)", ["1"]),
        ("coverage(Rule,0)", ["3", "6"]),
        ("agree(Pred,Entity,Rule,Path,Concept)", ["3 stoker 1 1 7"]),
        ("agree_on_fact(3,S,_,O)", ["ann dracula", "stoker dracula", "stoker miss"]),
    ],
)
def test_ready_rules(books, goal, expected):
    assert short(query(books, goal)) == expected


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("triple(S,P,O), predicton(_,S,P,O,_)", r"column 16: .* Did you mean prediction\?"),
        ("not new_recomend(1,2)", r"Did you mean new_recommend\?"),
        ("prediction(S,P,O)", r"takes 5 arguments, not 3: prediction\(Pred,S,P,O,Score\)"),
        ("not triple(X,_,_)", "column 12: The variable X is unsafe"),
        ("lost(P,_,_,_,_)", "Add --without"),
        (" ", "The goal is empty"),
    ],
)
def test_a_mistaken_goal_is_an_error_and_not_an_empty_answer(books, goal, message):
    with pytest.raises(DatalogError, match=message):
        query(books, goal)


@pytest.mark.parametrize("name", ["ex:anne", "ann", '"ex:ann"'])
def test_an_unknown_name_gets_the_nearest(books, name):
    with pytest.warns(Kg2RulesWarning, match=r"Did you mean ex:ann\?"):
        assert query(books, f"N = #count {{ O : triple({name},_,O) }}") == [(0,)]


@pytest.mark.parametrize(
    ("goal", "answer"),
    [
        ("path(_,_,_,_S), X = _S * 3000000", 2_400_000_000),
        ("path(_,_,_,_S), X = 0 - _S - 2147483000", -2_147_483_800),
        ("X = #sum { 2000000000,E : member(_,E) }", 4_000_000_000),
        ("X = #count { S : path(_,_,_,S), S + 2147483000 > 0 }", 1),
    ],
)
def test_integers_never_wrap_in_silence(books, goal, answer):
    assert query(books, goal) == query(books, goal, engine="pydatalog") == [(answer,)]
    with pytest.raises(LimitError, match="where clingo's integers end"):
        query(books, goal, engine="clingo")
    with pytest.raises(LimitError, match="64 bits"):
        query(books, f"{goal}, Y = X * 2000000000 * 2000000000 * 9")


def test_table_tsv_and_json(books, command, tmp_path):
    goal = "prediction(1,Subject,Relation,Object,Score)"
    fact = [EX + "ann", EX + "recommend", EX + "dracula"]
    assert command(books, goal)[:2] == (
        0,
        "Subject  Relation      Object      Score\nex:ann   ex:recommend  ex:dracula  900\n",
    )
    columns = ["Subject", "Relation", "Object", "Score"]
    assert json.loads(command(books.parent, goal, "--json")[1]) == [
        dict(zip(columns, [*fact, 900], strict=True))
    ]
    (saved := tmp_path / "answers.tsv").write_text(command(books, goal, "--format", "tsv")[1])
    assert read_triples(saved) == [tuple(fact)]
    assert command(books, "triple(ex:ann,_,_)", "--threads", 1)[1] == "yes\n"
    assert json.loads(command(books, "X = #min {}", "--json")[1]) == [{"X": "#sup"}]
    assert command(books, 'X = "\x1b[2J"')[1] == "X\n\\x1b[2J\n"
    status, out, notes = command(books, "triple(S,P,O)", "--top", 2)
    assert (status, out.count("\n"), notes) == (0, 3, "These are the first 2 of 14 answers.\n")


def test_no_goal_lists_the_predicates(books, command):
    lines = [line.split()[:2] for line in command(books)[1].splitlines()]
    assert ["triple(S,P,O)", "14"] in lines
    assert ["single_support(Pred,Rule)", "rule"] in lines
    assert json.loads(command(books, "--json")[1])[1]["size"] == 2


def test_cross_check_exits_1_when_an_engine_differs(books, command, monkeypatch):
    assert command(books, "member(_,X)", "--cross-check")[0] == 0
    derive = querying._derive

    def faulty(program, store, engine, limits):
        return derive(program, store, "duckdb", limits) - {(EX + "cy",) * (engine == "clingo")}

    monkeypatch.setattr(querying, "_derive", faulty)
    status, _, notes = command(books, "member(_,X)", "--cross-check")
    assert status == 1
    assert f"Only from duckdb and pydatalog: {EX}cy" in notes


def test_bad_input_exits_2(books, command, tmp_path):
    forever = "n(0) :- 1 = 1. n(X + 1) :- n(X). n(X)"
    for arguments, advice in [
        ([tmp_path, "p"], "no store"),
        ([books, "p", "--rules", tmp_path / "none.lp"], "does not exist"),
        ([books, "--cross-check"], "need a goal"),
        ([books, forever, "--time-limit", 0.2], "raise --time-limit"),
        ([books, "p", "--time-limit", "nan"], "time limit"),
    ]:
        status, out, notes = command(*arguments)
        assert (status, out) == (2, "")
        assert advice in notes


def test_a_query_imports_nothing_heavy(books):
    arguments = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "kg2rules",
        "query",
        books,
        "uses(1,S,P,O)",
    ]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"torch", "pandas", "numpy", "numba", "rdflib", "clingo"}


@pytest.mark.parametrize("engine", ["duckdb", "clingo"])
def test_ctrl_c_stops_a_query(books, engine):
    join = ", ".join(f"prediction(P{i},_,_,_,_)" for i in range(12))
    total = " + ".join(f"P{i}" for i in range(12))
    goal = f"{join}, ({total}) / 2 * 2 = {total} + 1"
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import kg2rules.api.querying, kg2rules.cli.app as app; print(flush=True); app.main()"
    )
    arguments = [sys.executable, "-c", script, "query", books, goal, "--engine", engine]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            notes = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert b"Traceback" not in notes
