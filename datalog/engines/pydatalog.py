"""pyDatalog, given values and never text, since it runs text as Python.

Strata are asked in turn, and their answers asserted as facts. So negation only meets finished
predicates, and each body can be ordered by the true sizes of the predicates in it.
"""

import gc
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from pyDatalog import pyEngine
from pyDatalog.Logic import Logic

from kg2rules.datalog.analysis import Stratum, assigned, global_variables, ordered, strata
from kg2rules.datalog.rewrites import decomposed, predicates
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Constant,
    Extreme,
    Literal,
    Negation,
    Row,
    Rule,
    Term,
    Variable,
    atoms,
    sort_key,
    variables,
)

Values = Mapping[Variable, Constant]

_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CALCULATE: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: (a // b if a * b >= 0 else -(-a // b)) if b else None,
}
_FOLD: dict[str, Callable[[list[Constant]], Constant]] = {
    "count": len,
    "sum": lambda values: sum(value for value in values if isinstance(value, int)),
    "min": lambda values: min(values, key=sort_key, default=Extreme.SUP),
    "max": lambda values: max(values, key=sort_key, default=Extreme.INF),
}


def evaluate(
    rules: Sequence[Rule], facts: Mapping[str, Iterable[Row]], wanted: Mapping[str, int]
) -> dict[str, set[Row]]:
    """The rows of the wanted predicates. This resets pyDatalog's state in the calling thread."""
    gc.set_threshold(200_000)
    rules = decomposed(rules, [*facts, *wanted])
    database = _Database(facts, predicates(rules))
    for stratum in strata(rules):
        database.derive(stratum)
    return {name: database.rows[name] for name in wanted}


class _Database:
    def __init__(self, facts: Mapping[str, Iterable[Row]], arities: Mapping[str, int]) -> None:
        Logic()
        self.rows = defaultdict(set, {name: set(rows) for name, rows in facts.items()})
        self._arities = arities
        self._asserted: set[str] = set()
        self._open: dict[str, str] = {}  # the names under which this stratum is derived
        self._distinct: dict[tuple[str, tuple[int, ...]], int] = {}
        self._numbers = count()

    def derive(self, stratum: Stratum) -> None:
        self._open = {name: self._fresh() for name in stratum.predicates}
        for name, alias in self._open.items():
            _declare(alias, self._arities[name], self.rows[name])
        for rule in stratum.rules:
            used = [atom.predicate for atom in rule.body if isinstance(atom, Atom)]
            if all(self.rows[name] or name in self._open for name in used):
                head = Atom(self._open[rule.head.predicate], rule.head.terms)
                self._add(head, rule.body, [], global_variables(rule))
        for name, alias in self._open.items():
            self.rows[name] = set(_ask(alias, (), self._arities[name]))

    def _fresh(self) -> str:
        return f"Derived{next(self._numbers)}"  # no predicate of a program has a capital first

    def _add(
        self, head: Atom, body: Sequence[Literal], given: list[Variable], shared: set[Variable]
    ) -> None:
        for name, arity in (atom.signature for atom in atoms(body)):
            if name not in self._open and name not in self._asserted:
                self._asserted.add(name)
                _declare(f"Given{name}", arity, self.rows[name])
        bound, literals = set(given), []
        for literal in ordered(body, given, shared, self._matches):
            literals.append(self._translated(literal, bound, shared))
            bound |= set(variables(literal.term if isinstance(literal, Aggregate) else literal))
        pyEngine.assert_(pyEngine.Clause(_literal(head.predicate, head.terms), literals))

    def _matches(self, atom: Atom, bound: set[Variable]) -> float:
        """About how many rows match the atom once these variables have values."""
        if atom.predicate in self._open:
            return 0  # left recursion is the kind that tabling does well
        rows = self.rows[atom.predicate]
        fixed = tuple(i for i, t in enumerate(atom.terms) if t in bound or type(t) is not Variable)
        if len(fixed) == len(atom.terms) or not rows:
            return 0
        if (key := (atom.predicate, fixed)) not in self._distinct:
            self._distinct[key] = len(set(map(operator.itemgetter(*fixed), rows))) if fixed else 1
        joined = not bound or any(term in bound for term in atom.terms)
        return len(rows) / self._distinct[key] * (1 if joined else 100)

    def _translated(self, literal: Literal, bound: set[Variable], shared: set[Variable]) -> Any:
        inputs = [v for v in variables(literal) if v in bound]
        match literal:
            case Atom(name, terms):
                return _literal(self._open.get(name, f"Given{name}"), terms)
            case Negation(Atom(name, terms)):
                return _literal(f"~Given{name}", terms)
            case Comparison("!=", Variable() as left, Variable() as right):
                return _literal("!=", (left, right))
            case Comparison(test, left, right):
                if right == assigned(literal, bound):
                    left, right = right, left
                return self._test(left, test, lambda values: _value(right, values), inputs)
            case Aggregate(term, test, _, _):
                return self._test(term, test, self._fold(literal, inputs, shared), inputs)

    def _test(
        self, left: Term, test: str, right: Callable[[Values], Any], inputs: list[Variable]
    ) -> Any:
        """A literal that Python resolves: pyDatalog's own operators know no order across types."""
        output = [left] if isinstance(left, Variable) and left not in inputs else []

        def resolve(*terms: Any) -> Iterator[Row]:
            row = tuple(term.id for term in terms[: len(inputs)])
            values = dict(zip(inputs, row, strict=True))
            if (result := right(values)) is None:
                return
            if output:
                yield (*row, result)
            elif (value := _value(left, values)) is not None:
                yield from [row] * _COMPARE[test](sort_key(value), sort_key(result))

        name = self._fresh()
        pyEngine.Python_resolvers[f"{name}/{len(inputs) + len(output)}"] = resolve
        return _literal(name, [*inputs, *output])

    def _fold(
        self, aggregate: Aggregate, inputs: list[Variable], shared: set[Variable]
    ) -> Callable[[Values], Constant]:
        heads = [Atom(self._fresh(), (*inputs, *e.terms)) for e in aggregate.elements]
        for head, element in zip(heads, aggregate.elements, strict=True):
            self._add(head, element.condition, inputs, shared)

        def fold(values: Values) -> Constant:
            key = tuple(values.values())
            rows = {row for head in heads for row in _ask(head.predicate, key, len(head.terms))}
            return _FOLD[aggregate.function]([row[len(key)] for row in rows])

        return fold


def _value(term: Term, values: Values) -> Constant | None:
    """None where clingo finds the arithmetic undefined."""
    if isinstance(term, Arithmetic):
        left, right = _value(term.left, values), _value(term.right, values)
        defined = isinstance(left, int) and isinstance(right, int)
        return _CALCULATE[term.operator](left, right) if defined else None  # type: ignore[arg-type]
    return values[term] if isinstance(term, Variable) else term


def _literal(name: str, terms: Iterable[Term]) -> Any:
    def translated(term: Term) -> Any:
        if not isinstance(term, Variable):
            return pyEngine.Const(term)
        return pyEngine.Fresh_var() if term == ANONYMOUS else pyEngine.Var(term.name)

    return pyEngine.Literal(name, list(map(translated, terms)))


def _declare(name: str, arity: int, rows: Iterable[Row]) -> None:
    predicate = pyEngine.insert(_literal(name, [ANONYMOUS] * arity).pred)
    for row in rows:
        fact = pyEngine.Literal(predicate, list(map(pyEngine.Const, row)))
        pyEngine.assert_(pyEngine.Clause(fact, []))


def _ask(name: str, first: Row, arity: int) -> list[Row]:
    return _literal(name, [*first, *[ANONYMOUS] * (arity - len(first))]).ask()
