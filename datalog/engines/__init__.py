"""Engines that evaluate a program over facts."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from kg2rules.datalog.analysis import needed, strata, validate
from kg2rules.datalog.engines.limits import Limits, MemoryLimitError, TimeLimitError
from kg2rules.datalog.rewrites import normalized, predicates
from kg2rules.datalog.syntax import Aggregate, Program, Row, Rule, atoms
from kg2rules.errors import InputError, nearest

if TYPE_CHECKING:
    from kg2rules.datalog.store import Store

__all__ = ["ENGINES", "Limits", "MemoryLimitError", "TimeLimitError", "engines_for", "evaluate"]

ENGINES = ("duckdb", "clingo", "pydatalog")
MAX_SQL_RULE = 64  # literals; DuckDB plans longer rules slowly, and cannot be stopped meanwhile

Facts: TypeAlias = "Mapping[str, Iterable[Row]] | Store"


def engines_for(program: Program, wanted: Iterable[str]) -> tuple[str, ...]:
    """The engines that can derive these predicates, fastest first."""
    rules = needed(program.rules, wanted)
    recursive = any(stratum.recursive for stratum in strata(rules))
    return ENGINES[1:] if recursive or any(_size(r) > MAX_SQL_RULE for r in rules) else ENGINES


def _size(rule: Rule) -> int:
    body = normalized(rule).body
    elements = [e for literal in body if isinstance(literal, Aggregate) for e in literal.elements]
    return len(body) + sum(len(element.condition) + 1 for element in elements)


def evaluate(
    program: Program,
    facts: Facts,
    wanted: Iterable[str],
    engine: str | None = None,
    limits: Limits | None = None,
) -> dict[str, set[Row]]:
    """The rows of each wanted predicate. As in clingo, one without facts or rules is empty."""
    wanted, limits = list(wanted), limits or Limits()
    if isinstance(facts, Mapping):
        facts = {name: list(rows) for name, rows in facts.items()}
        given = {name: len(rows[0]) for name, rows in facts.items() if rows}
    else:
        given = {name: len(table.columns) for name, table in facts.tables.items()}
    validate(program.rules, given)
    able = engines_for(program, wanted)
    engine = engine or able[0]
    if engine not in ENGINES:
        choices = ", ".join(ENGINES)
        raise InputError(f"The engines are {choices}, not {engine}.{nearest(engine, ENGINES)}")
    if engine not in able:
        kinds = f"recursive rules, or rules of over {MAX_SQL_RULE} literals"
        raise InputError(f"{engine} cannot run {kinds}. Use {' or '.join(able)}.")

    rules = needed(program.rules, wanted)
    arities = {**predicates(rules), **{name: given[name] for name in wanted if name in given}}
    known = {name: arities[name] for name in wanted if name in arities}
    inputs = [name for name in given if name in arities]
    if engine == "duckdb":
        from kg2rules.datalog.engines import duckdb

        answers = duckdb.evaluate(rules, facts, inputs, known, limits)
    else:
        from kg2rules.datalog.engines import child

        if isinstance(facts, Mapping):
            rows = {name: facts[name] for name in inputs}
        else:
            used = [atom for rule in rules for atom in atoms(rule.body)]
            rows = {name: facts.rows(name, None if name in known else used) for name in inputs}
        answers = child.evaluate(engine, rules, rows, known, limits)
    return {name: answers.get(name, set()) for name in wanted}
