"""clingo, given regenerated text only."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import clingo

from kg2rules.datalog.printer import fact_lines, program_text
from kg2rules.datalog.rewrites import normalized
from kg2rules.datalog.syntax import Constant, Extreme, Program, Row, Rule


def evaluate(
    rules: Sequence[Rule], facts: Mapping[str, Iterable[Row]], wanted: Mapping[str, int]
) -> dict[str, set[Row]]:
    """The wanted part of the one answer set that a stratified program has."""
    control = clingo.Control(["--warn=none"])
    for name, rows in facts.items():
        control.add("".join(fact_lines(name, rows)))
    program = Program(tuple(map(normalized, rules)), shown=tuple(wanted.items()))
    control.add(f"#show.\n{program_text(program)}")
    control.ground()
    answers: dict[str, set[Row]] = {name: set() for name in wanted}
    with control.solve(yield_=True) as models:
        for symbol in next(iter(models)).symbols(shown=True):
            answers[symbol.name].add(tuple(map(_constant, symbol.arguments)))
    return answers


@cache
def _constant(symbol: clingo.Symbol) -> Constant:
    match symbol.type:
        case clingo.SymbolType.String:
            return symbol.string
        case clingo.SymbolType.Number:
            return symbol.number
    return Extreme(str(symbol))
