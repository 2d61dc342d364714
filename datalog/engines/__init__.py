"""Engines that evaluate a program over facts."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from kg2rules.datalog.analysis import needed, strata, validate
from kg2rules.datalog.engines.limits import Limits, MemoryLimitError, TimeLimitError
from kg2rules.datalog.rewrites import predicates
from kg2rules.datalog.syntax import Program, Row, atoms
from kg2rules.errors import InputError, nearest

if TYPE_CHECKING:
    from kg2rules.datalog.store import Store

__all__ = ["ENGINES", "Limits", "MemoryLimitError", "TimeLimitError", "engines_for", "evaluate"]

ENGINES = ("duckdb", "clingo", "pydatalog")

Facts: TypeAlias = "Mapping[str, Iterable[Row]] | Store"


def engines_for(program: Program, wanted: Iterable[str]) -> tuple[str, ...]:
    """The engines that can derive these predicates, fastest first. SQL takes no recursion."""
    recursive = any(stratum.recursive for stratum in strata(needed(program.rules, wanted)))
    return ENGINES[1:] if recursive else ENGINES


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
        raise InputError(f"{engine} cannot run recursive rules. Use {' or '.join(able)}.")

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
