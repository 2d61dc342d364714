"""Reading and printing programs."""

import random

import clingo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.datalog.analysis import validate
from kg2rules.datalog.naming import RESERVED, predicate_names
from kg2rules.datalog.parser import parse_goal, parse_program
from kg2rules.datalog.places import DatalogError
from kg2rules.datalog.printer import program_text, rule_text
from kg2rules.datalog.rule_files import parse_rules
from kg2rules.datalog.syntax import Atom, Program, Rule, Variable
from kg2rules.errors import InputError, LimitError
from tests.datalog.conftest import PROGRAM, RULES
from tests.datalog.fuzz import fuzz
from tests.datalog.generators import names, random_program


def test_random_programs_read_back_as_printed():
    for seed in range(100):
        program = random_program(random.Random(seed), recursive=True)[1]
        assert parse_program(program_text(program)) == program


@settings(max_examples=100, derandomize=True, deadline=None)
@given(names, st.text() | names)
def test_any_name_and_comment_survive_our_parser_and_plain_clingo(name, comment):
    program = Program((Rule(Atom("p", (name,)), comment=comment),), comment)
    text = program_text(program)
    assert parse_program(text) == program
    control = clingo.Control()
    control.add(text)
    control.ground()
    assert [atom.symbol.arguments[0].string for atom in control.symbolic_atoms] == [name]


@pytest.mark.parametrize(
    "atom",
    [Atom("p", ("a\0b",)), Atom("p", ("\ud800",)), Atom("p. q", ()), Atom("p", (Variable("x"),))],
)
def test_the_printer_refuses_what_would_not_read_back(atom):
    with pytest.raises(InputError):
        rule_text(Rule(atom))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rules_keep_their_comments_and_lines(end):
    program = parse_program(RULES.replace("\n", end))
    assert program == PROGRAM
    assert program.comment == "A program in the shape of a rules file."
    assert [(rule.line, rule.comment) for rule in program.rules[8:10]] == [
        (11, ""),
        (13, "score 0.9, support 20, confidence 0.8"),
    ]
    assert program_text(program) == RULES


def test_a_comment_after_a_rule_or_above_a_gap_is_not_the_next_rules():
    program = parse_program("a. % one\nb.\n% two\n\nc. %* d. *%\n% three\n#show c/0.\ne.")
    assert [(rule.head.predicate, rule.comment) for rule in program.rules] == [
        (name, "") for name in "abce"
    ]
    assert program.shown == (("c", 0),)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("p(X) :- q(X); X == 1, X <> 2.", "p(X) :- q(X), X = 1, X != 2."),
        ("p :- not 1 < 2, not #count{X:q(X)} > 2.", "p :- 1 >= 2, 2 >= #count { X : q(X) }."),
        ("p :- 1<=#sum{X:q(X)}<3.", "p :- 1 <= #sum { X : q(X) }, 3 > #sum { X : q(X) }."),
        ("p(-X,- 1,1-(2-3)*4) :- q(X).", "p(0 - X,-1,1 - (2 - 3) * 4) :- q(X)."),
        ("p(#infimum,#sup,a). #show. #show X : p(X).", 'p(#inf,#sup,"a").'),
        (
            "p(ex:a.b,:c,_:b1,<u:v>,ex:1/é):-X=ex:d.",
            'p("E#a.b","D#c","_:b1","u:v","E#1/é") :- X = "E#d".',
        ),
        (
            "p(X'):-#count{1,a:q(X)}=1,notable(X').",
            "p(X') :- 1 = #count { 1,\"a\" : q(X) }, notable(X').",
        ),
    ],
)
def test_clingos_other_spellings(written, meant):
    assert program_text(parse_program(written, prefixes={"ex": "E#", "": "D#"})) == meant + "\n"


@pytest.mark.parametrize(
    ("goal", "question"),
    [
        ("?- p(X,_,_Y), q(Z,X).", "_goal(X,Z) :- p(X,_,_Y), q(Z,X)."),
        ("N = #count { X : p(X) } % all", "_goal(N) :- N = #count { X : p(X) }."),
        ("h(X) :- p(X). h(Y), q", "_goal(Y) :- h(Y), q."),
        ("h(X,X,1) :- p(X)", "_goal(X,X_2,Value) :- h(X,X_2,Value)."),
    ],
)
def test_a_goal_asks_for_its_named_variables(goal, question):
    assert rule_text(parse_goal(goal).rules[-1]) == question


@pytest.mark.parametrize(
    ("text", "line", "column", "advice"),
    [
        ("a.\np(X) :- q(X)\nr(X).", 3, 1, "a full stop"),
        ("p(X) :- q(X", 1, 12, "ends too early"),
        ('#include "other.lp".', 1, 1, "cannot load files"),
        ("#script (python) x #end.", 1, 1, "run code"),
        ("p(@f(1)).", 1, 3, "run code"),
        ("p(X) :- q(X), X > 0.9.", 1, 19, "0.9 is 900"),
        ("p(007).", 1, 3, 'write "007"'),
        ("p(2147483648).", 1, 3, "Integers end"),
        ("p('a').", 1, 3, "double quotes"),
        ('p("a).', 1, 3, "no closing quote"),
        ('p("a\\t").', 1, 3, "not \\t"),
        ('p("a\0").', 1, 3, "NUL"),
        ("é(1).", 1, 1, "double quotes"),
        ("p(f(X)).", 1, 4, "cannot be nested"),
        ("{ p }.", 1, 1, "outside Datalog"),
        ("not(a).", 1, 1, "an atom"),
        (":- p.", 1, 1, "one atom before"),
        ("p :- \\+ q.", 1, 6, "not p(X)"),
        ("p(exx:a).", 1, 3, "Did you mean ex:?"),
        ("a.\n  p(X,Y) :- q(X).", 2, 7, "Y is unsafe"),
        ('p("Y") :- q(X),\n not r(X,Y).', 2, 10, "Y is unsafe"),
        ("p(X) :- q(X+1).", 1, 3, "X is unsafe"),
        ("p(_) :- q(_).", 1, 3, "_ is unsafe"),
        ("p :- X = Y, Y = X.", 1, 6, "X is unsafe"),
        ("p(X,N) :- N = #count { Y : q(X,Y) }.", 1, 3, "X is unsafe"),
        ("p(N) :- N = #sum { Y : q(X) }.", 1, 20, "Y is unsafe"),
        ("p(1).\nq :- p(1,2).", 2, 6, "1 arguments elsewhere"),
        ("p :- q.\nq :- r, not p.", 2, 9, "through negation of p"),
        ("p(N) :- N = #count { X : q(X) }. q(X) :- p(X).", 1, 26, "through an aggregate"),
    ],
)
def test_errors_point_at_the_place_and_say_what_to_do(text, line, column, advice):
    with pytest.raises(DatalogError) as error:
        validate(parse_program(text, "my.lp", {"ex": "E"}).rules)
    assert str(error.value).startswith(f"my.lp, line {line}, column {column}: ")
    assert advice in str(error.value)
    assert str(error.value).endswith(f"\n    {' ' * (column - 1)}^")


@pytest.mark.parametrize(
    "body", [", ".join(["q"] * 501), "X = " + "-" * 5000 + "Y", "X = 1" + "+1" * 5000]
)
def test_input_past_the_limits_is_refused(body):
    with pytest.raises(LimitError, match="at most"):
        parse_program(f"p :- {body}.")


def test_mutated_files_give_a_program_or_one_of_our_errors():
    outcomes = fuzz(random.Random(0), rounds=1500)
    assert min(outcomes["read"], outcomes["refused"]) > 100


def test_anyburl_rules():
    text = (
        "7\t2\t0.2857142857142857\t/a./r(X,Y) <= p(X,A), q(Y,A)\r\n\r\n"
        "9\t3\t0,5\tborn(X,Paris,_Texas) <= lives(X,Rome_(city))\r\n"
        "4 1 0.25 r(c1,Y) <= p(A,Y)"
    )
    rules = parse_rules(text).rules
    assert [rule_text(rule) for rule in rules] == [
        'predicted(X,"/a./r",Y) :- triple(X,"p",A), triple(Y,"q",A), X != Y.',
        'predicted(X,"born","Paris,_Texas") :- triple(X,"lives","Rome_(city)").',
        'predicted("c1","r",Y) :- triple(A,"p",Y).',
    ]
    assert [rule.line for rule in rules] == [1, 3, 4]
    assert rules[0].comment == "support 2, confidence 0.2857"
    with pytest.raises(DatalogError, match="line 5, column 1: Expected an AnyBURL rule"):
        parse_rules(text + "\n1\t1\t1.0\tr(X,Y) <= p(X")


@pytest.mark.parametrize("separator", ";,")
def test_anyburl_rules_saved_by_a_spreadsheet(separator):
    (rule,) = parse_rules(separator.join(["7", "2", "0.25", "eats(X,Y) <= p(X,Y)"])).rules
    assert rule_text(rule) == 'predicted(X,"eats",Y) :- triple(X,"p",Y), X != Y.'
    assert rule.comment == "support 2, confidence 0.2500"


def test_amie_rules_amid_its_log():
    text = (
        "Loading files...\nRule\tHead Coverage\tStd Confidence\tPCA Confidence\tPositive Examples\n"
        "?a  <http://x/p>  ?f  ?f  <q>  ?b   => ?a  r  ?b\t0.1\t0,5\t0.6\t12\t24\t20\t?a\n"
        "?a  lives  Paris   => ?a  speaks  French\n2 rules mined.\n"
    )
    first, second = parse_rules(text).rules
    assert rule_text(first) == 'predicted(A,"r",B) :- triple(A,"http://x/p",F), triple(F,"<q>",B).'
    assert (first.line, first.comment) == (3, "support 12, confidence 0.5000")
    assert rule_text(second) == 'predicted(A,"speaks","French") :- triple(A,"lives","Paris").'
    with pytest.raises(DatalogError, match="line 6, column 1: Expected an AMIE rule"):
        parse_rules(text + "?a p => ?a r ?b")


def test_predicates_are_readable():
    expected = {
        "http://xmlns.com/foaf/0.1/name": "foaf_name",
        "https://schema.org/name": "schema_name",
        "http://example.org/worksFor": "worksFor",
        "http://www.w3.org/ns/org#Person": "person",
        "http://schema.org/member": "schema_member",
        "concept:athleteplaysforteam": "athleteplaysforteam",
        "http://example.org/Author": "is_author",
        "http://example.org/author": "author",
        "http://example.org/co-star": "co_star",
        "http://example.org/co_star": "co_star_2",
        "_also_see": "also_see",
        "born in": "born_in",
        "ACTED_IN": "acted_in",
        "автор": "avtor",
        "café": "cafe",
        "007": "r_007",
        "new_york": "r_new_york",
        "not": "not_2",
    }
    assert predicate_names(list(expected)) == list(expected.values())


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(names | st.sampled_from([*sorted(RESERVED), "new", "New_a", "a", "A", "a_2", "x/a"]))
)
def test_predicates_are_distinct_valid_and_unreserved(given_names):
    found = predicate_names(given_names)
    assert len({name.lower() for name in found} - RESERVED) == len(given_names)
    for name in found:
        assert not name.startswith("new_")
        assert clingo.parse_term(f"{name}(1)").name == name
