"""The three engines against a naive evaluator, and at their limits."""

import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.datalog.engines import (
    ENGINES,
    Limits,
    MemoryLimitError,
    TimeLimitError,
    clingo,
    engines_for,
    evaluate,
    pydatalog,
)
from kg2rules.datalog.overflow import OVERFLOW, overflow_rules
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import program_text
from kg2rules.datalog.rewrites import decomposed
from kg2rules.datalog.syntax import Atom, Program, Rule, Variable
from kg2rules.errors import InputError
from tests.datalog import naive
from tests.datalog.generators import names, random_program

NUMBERS = {"n": [(i,) for i in range(3000)]}


def check_engines(seed, recursive):
    layers, program, facts = random_program(random.Random(seed), recursive)
    wanted = dict(rule.head.signature for rule in program.rules)
    known = naive.derive(layers, facts)
    expected = {name: known[name] for name in wanted}
    assert pydatalog.evaluate(program.rules, facts, wanted) == expected
    guarded = [*program.rules, *overflow_rules(program.rules)]
    assert clingo.evaluate(guarded, facts, {**wanted, OVERFLOW: 0}) == {**expected, OVERFLOW: set()}
    if not recursive:
        assert evaluate(program, facts, wanted, "duckdb") == expected


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers())
def test_all_engines_equal_the_naive_evaluator_on_random_programs(seed):
    check_engines(seed, recursive=False)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers())
def test_clingo_and_pydatalog_equal_the_naive_evaluator_on_recursive_programs(seed):
    check_engines(seed, recursive=True)


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.lists(names, min_size=20, max_size=30, unique=True))
def test_any_name_survives_each_engine_as_a_fact_and_as_a_constant(strings):
    x = Variable("X")
    rules = [Rule(Atom("p", (name, x)), (Atom("e", (x, name)),)) for name in strings]
    facts = {"e": list(zip(strings, reversed(strings), strict=True))}
    for engine in ENGINES:
        assert evaluate(Program(tuple(rules)), facts, ["p"], engine) == {"p": set(facts["e"])}


@pytest.mark.parametrize("engine", ENGINES)
def test_many_rules_and_deep_programs(engine):
    wide = "".join(f"p0(X + {i}) :- n(X), X < 2." for i in range(70))
    deep = "".join(f"p{i + 1}(X) :- p{i}(X), p{i}(Y), Y = X + 1." for i in range(40))
    found = evaluate(
        parse_program(wide + deep), {"n": [(0,), (1,), (2,)]}, ["p40", "q", "n"], engine
    )
    assert found == {"p40": {(i,) for i in range(31)}, "q": set(), "n": {(0,), (1,), (2,)}}


@pytest.mark.parametrize("engine", ENGINES)
def test_independent_branches_at_a_hub_do_not_multiply(engine):
    program = parse_program("h(X) :- e(X,A), e(X,B), e(X,_), e(X,D), e(D,E), e(X,F).")
    facts = {"e": [(0, i) for i in range(1000)]}
    assert evaluate(program, facts, ["h"], engine, Limits(seconds=30)) == {"h": {(0,)}}


def test_equal_branches_share_a_helper():
    rules = parse_program("h(X,Y) :- r(X,Y), a(X,A), b(A,_), a(Y,B), b(B,C), X != Y.").rules
    assert program_text(Program(tuple(decomposed(rules)))) == (
        "branch_2(X) :- b(X,Y).\n"
        "branch_3(X) :- a(X,Y), branch_2(Y).\n"
        "h(X,Y) :- r(X,Y), X != Y, branch_3(X), branch_3(Y).\n"
    )


def test_recursion_goes_to_clingo_only_if_the_answer_needs_it():
    program = parse_program("r(X,Y) :- e(X,Y). r(X,Z) :- e(X,Y), r(Y,Z). s(X) :- e(X,_).")
    assert engines_for(program, ["s"])[0] == "duckdb"
    assert engines_for(program, ["r"]) == ("clingo", "pydatalog")
    assert "duckdb" not in engines_for(parse_program(f"p :- {'not q, ' * 64} r."), ["p"])
    with pytest.raises(InputError, match="cannot run recursive"):
        evaluate(program, {}, ["r"], "duckdb")
    with pytest.raises(InputError, match="Did you mean clingo"):
        evaluate(program, {}, ["r"], "clngo")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_runaway_join_stops_at_the_time_limit(engine):
    program = parse_program(
        "p :- n(A), n(B), n(C), n(D), (A + B + C + D) / 2 * 2 - A - B - C - D = 1."
    )
    with pytest.raises(TimeLimitError, match=engine):
        evaluate(program, NUMBERS, ["p"], engine, Limits(seconds=0.3))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_huge_answer_stops_at_the_memory_limit(engine):
    program = parse_program("p(A,B,C,A,B,C,A,B,C) :- n(A), n(B), n(C).")
    with pytest.raises(MemoryLimitError, match=engine):
        evaluate(program, NUMBERS, ["p"], engine, Limits(megabytes=128))


def test_the_child_ignores_the_users_script_and_folder(tmp_path):
    (tmp_path / "clingo.py").write_text("raise SystemExit('the wrong clingo')")
    (script := tmp_path / "scripts" / "main.py").parent.mkdir()
    script.write_text(
        "from kg2rules.datalog.engines import evaluate\n"
        "from kg2rules.datalog.parser import parse_program\n"
        "print('start', evaluate(parse_program('p(1).'), {}, ['p'], 'clingo'))"
    )
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "start {'p': {(1,)}}\n"
