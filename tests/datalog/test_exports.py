"""Exported rules and stores, run by the systems that they are for."""

import json
import random

import clingo
import duckdb
import pytest
import rdflib
from hypothesis import given, settings
from pyDatalog import pyDatalog, pyEngine
from pyDatalog.Logic import Logic

from kg2rules.api.querying import export_store, query
from kg2rules.datalog.formats import FORMATS, export_rules
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import fact_lines, program_text, term_text
from kg2rules.datalog.rule_files import parse_rules
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import Program, Rule
from kg2rules.encoders.objects import to_rdflib
from kg2rules.errors import InputError, Kg2RulesError, Kg2RulesWarning
from tests.datalog import naive
from tests.datalog.conftest import BOOKS, EX, PROGRAM, TYPE, derived, random_graph
from tests.datalog.generators import names


def answer_set(text, predicate):
    control = clingo.Control(["--warn=none"])
    control.add(text)
    control.ground()
    symbols = [atom.symbol for atom in control.symbolic_atoms if atom.symbol.name == predicate]
    string = clingo.SymbolType.String
    return {tuple(a.string if a.type == string else a.number for a in s.arguments) for s in symbols}


def run_clingo(text, graph):
    facts = "".join(line for name, rows in graph.items() for line in fact_lines(name, rows))
    return answer_set(text + facts, "predicted")


def run_pydatalog(text, graph):
    Logic()
    pyEngine.Python_resolvers.clear()
    exec(compile(text.encode(), "rules.py", "exec"), {})
    for name, rows in graph.items():
        for row in rows:
            pyDatalog.assert_fact(name, *row)
    found = pyDatalog.ask("predicted(S, P, O)")
    return set(found.answers if found else ())


def run_sql(text, graph):
    with duckdb.connect() as database:
        for name, last in [("triple", "O"), ("literal", "Value")]:
            database.execute(f"CREATE TABLE {name} (S TEXT, P TEXT, {last} TEXT)")
            database.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", graph[name])
        return set(database.execute(text + "SELECT S, P, O FROM predicted").fetchall())


def check_formats(program, graph, expected):
    for name, run in [("clingo", run_clingo), ("pydatalog", run_pydatalog), ("sql", run_sql)]:
        assert run(export_rules(program, name), graph) == expected, name
    data = to_rdflib(graph["triple"], literals=graph["literal"])
    assert set(data.query(export_rules(program, "sparql"))) == set(to_rdflib(expected))


@pytest.mark.parametrize("seed", range(4))
def test_four_systems_derive_what_the_program_derives(seed):
    graph = random_graph(random.Random(seed)) if seed else BOOKS
    check_formats(PROGRAM, graph, derived(graph)["predicted"])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(names, names)
def test_any_name_value_and_comment_stay_text(name, comment):
    value = json.dumps(name, ensure_ascii=False)
    text = f"""
        lambda(None,Y') :- triple(None,{term_text(name)},Y').
        lambdA(X) :- literal(X,"v",{term_text(value)}).
        predicted(X,{term_text(name + "2")},Y) :- lambda(X,Y), lambdA(Y)."""
    rules = tuple(Rule(rule.head, rule.body, comment) for rule in parse_program(text).rules)
    graph = {"triple": [("a", name, "b"), ("a", name, "c")], "literal": [("b", "v", value)]}
    check_formats(Program(rules, comment), graph, {("a", name + "2", "b")})


def test_aggregates_run_in_sql_and_are_refused_where_they_cannot():
    program = parse_program(
        f"""n(X,N) :- triple(X,_,_), N = #sum {{ 3,Y : triple(X,_,Y) }}.
        predicted(X,"{EX}top",X) :- n(X,N), M = #max {{ K : n(_,K); 0 }}, N / 2 >= M / 2."""
    )
    expected = naive.derive([[rule] for rule in program.rules], BOOKS)["predicted"]
    assert len(expected) == 3
    assert run_sql(export_rules(program, "sql"), BOOKS) == expected
    for name in set(FORMATS) - {"clingo", "sql", "json"}:
        with pytest.raises(InputError, match="Use the format clingo, sql or json"):
            export_rules(program, name)
    with pytest.raises(InputError, match="Did you mean sparql"):
        export_rules(program, "sparkle")


def test_an_empty_program_exports():
    for name in FORMATS:
        assert isinstance(export_rules(Program(()), name), str)
    check_formats(Program(()), BOOKS, set())


def test_souffle_text():
    program = parse_program(
        '% a\\\nmin(X) :- triple(X,"a\tb",_).\n'
        'predicted(X,"r",Y) :- min(X), min(Y), min(Z), X != Y.'
    )
    assert export_rules(program, "Soufflé").split("\n")[3:] == [
        ".decl min_2(c1: symbol)",
        ".decl branch_2()",
        *(".input triple", ".input literal", ".output predicted", "", "// a/"),
        'min_2(X) :- triple(X,"a\\tb",V_2).',
        "branch_2() :- min_2(Y).",
        'predicted(X,"r",Y) :- branch_2(), min_2(X), min_2(Y), X != Y.',
        "",
    ]


def test_json_has_the_text_the_figures_and_the_tree():
    found = json.loads(export_rules(PROGRAM, "json"))["rules"]
    assert parse_program("".join(rule["text"] for rule in found)) == PROGRAM
    assert (found[9]["score"], found[9]["support"], found[9]["confidence"]) == (0.9, 20, 0.8)
    assert found[0]["body"] == [
        {
            "type": "atom",
            "predicate": "triple",
            "terms": [
                {"type": "variable", "name": "X"},
                EX + "likes",
                {"type": "variable", "name": "Y"},
            ],
        }
    ]


def test_anyburl_gets_the_path_rules_and_they_read_back():
    with pytest.warns(Kg2RulesWarning, match="4 of 6 rules"):
        text = export_rules(PROGRAM, "anyburl")
    assert text.replace(EX, "").replace(TYPE, "type").splitlines() == [
        "25\t20\t0.8\trecommend(X,Y) <= likes(X,A), author(B,A), author(B,Y)",
        "10\t4\t0.4\ttype(X,Writer) <= author(X,A), type(A,Novel)",
    ]
    again = parse_rules(text)
    assert export_rules(again, "anyburl") == text
    assert set() < run_clingo(program_text(again), BOOKS) < derived(BOOKS)["predicted"]


def test_plain_clingo_answers_from_the_exported_store(books, command, tmp_path):
    assert command(books, "--export", tmp_path / "store.lp")[0] == 0
    text = (tmp_path / "store.lp").read_text("utf-8")
    with Store.open(books) as store:
        for name in store.tables:
            assert answer_set(text, name) == set(store.rows(name))
    assert answer_set(text, "may_depend_on") == set(query(books, "may_depend_on(Pred,S,P,O)"))


def test_rdf_describes_predictions_and_their_evidence_without_asserting_them(books, tmp_path):
    export_store(books, tmp_path / "store.ttl")
    graph = rdflib.Graph().parse(tmp_path / "store.ttl")
    found = graph.query(
        """PREFIX k: <urn:kg2rules:terms#>
        SELECT ?s ?o ?score ?text ?es ?ep ?eo WHERE {
            ?p a k:Prediction; rdf:subject ?s; rdf:object ?o; k:score ?score; k:derivation ?d .
            ?d k:rule ?r; k:evidence ?e . ?r k:text ?text .
            ?e rdf:subject ?es; rdf:predicate ?ep; rdf:object ?eo }"""
    )
    rows = {
        (str(s), str(o), score.value * 1000, *map(str, rest), last.n3().strip("<>"))
        for s, o, score, *rest, last in found
    }
    goal = "prediction(_N,S,_,O,Score), rule(_R,_,Text,_), evidence(_N,_R,A,B,C)"
    assert rows == set(query(books, goal))
    assert not [p for p in graph.predicates() if p.startswith(EX)]


def test_an_export_needs_a_known_extension_and_spares_its_inputs(books, tmp_path):
    (wrong := tmp_path / "wrong.nt").write_text(f"<{EX}ann> <{EX}likes> <{EX}emma> .")
    for output, message in [(books, r"with \.lp"), (wrong, "also an input")]:
        with pytest.raises(Kg2RulesError, match=message):
            export_store(books, output, without=wrong)
