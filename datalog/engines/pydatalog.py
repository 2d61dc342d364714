"""pyDatalog, given values and never text, since it runs text as Python.

Strata are asked in turn, and their answers asserted as facts. So negation only meets finished
predicates, and each body can be ordered by the true sizes of the predicates in it.
Recursion is asked round by round, since pyDatalog's own can loop forever if it is mutual.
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

_NEW = "New"  # before a predicate's name: its rows from the last round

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
        pyEngine.Python_resolvers.clear()
        self.rows = defaultdict(set, {name: set(rows) for name, rows in facts.items()})
        self._arities = arities
        self._asserted: set[str] = set()
        self._distinct: dict[tuple[str, tuple[int, ...]], int] = {}
        self._numbers = count()

    def derive(self, stratum: Stratum) -> None:
        """In semi-naive rounds: each joins the rows of the round before with all that is known."""
        own = stratum.predicates
        new = self._ask_all(self._define(own, stratum.rules))
        for name in own:
            self._learn(name, new[name])
        if not stratum.recursive:
            return
        steps = [
            Rule(
                rule.head,
                (*rule.body[:i], Atom(_NEW + atom.predicate, atom.terms), *rule.body[i + 1 :]),
            )
            for rule in stratum.rules
            for i, atom in enumerate(rule.body)
            if isinstance(atom, Atom) and atom.predicate in own
        ]
        heads, new = self._define(own, steps), {name: set(self.rows[name]) for name in own}
        while any(new.values()):
            news = [c for n in own for c in _declare(_NEW + n, self._arities[n], new[n])]
            new = self._ask_all(heads)
            for clause in news:
                pyEngine.retract(clause)
            for name in own:
                self._learn(name, new[name])

    def _define(self, names: Sequence[str], rules: Iterable[Rule]) -> dict[str, str]:
        """Add the rules under other heads, so that pyDatalog sees no recursion."""
        heads = {name: self._fresh() for name in names}
        for name, alias in heads.items():
            _declare(alias, self._arities[name], [])
        for rule in rules:
            head = Atom(heads[rule.head.predicate], rule.head.terms)
            self._add(head, rule.body, [], global_variables(rule))
        return heads

    def _ask_all(self, heads: Mapping[str, str]) -> dict[str, set[Row]]:
        return {n: set(_ask(h, (), self._arities[n])) - self.rows[n] for n, h in heads.items()}

    def _learn(self, name: str, rows: set[Row]) -> None:
        self.rows[name] |= rows
        if name in self._asserted:
            _declare(name, self._arities[name], rows)

    def _fresh(self) -> str:
        """No program has such a name. pyDatalog would take a last digit for a resolver's arity."""
        return f"Step{next(self._numbers)}_"

    def _add(
        self, head: Atom, body: Sequence[Literal], given: list[Variable], shared: set[Variable]
    ) -> None:
        for name, arity in (atom.signature for atom in atoms(body)):
            if name not in self._asserted:
                self._asserted.add(name)
                _declare(name, arity, self.rows[name])
        bound, literals = set(given), []
        for literal in ordered(body, given, shared, self._matches):
            literals.append(self._translated(literal, bound, shared))
            bound |= set(variables(literal.term if isinstance(literal, Aggregate) else literal))
        pyEngine.assert_(pyEngine.Clause(_literal(head.predicate, head.terms), literals))

    def _matches(self, atom: Atom, bound: set[Variable]) -> float:
        """About how many rows match the atom once these variables have values."""
        if atom.predicate.startswith(_NEW):
            return -1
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
                return _literal(name, terms)
            case Negation(Atom(name, terms)):
                return _literal(f"~{name}", terms)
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
            # Without a body, pyDatalog would index the clause as a fact.
            self._add(head, element.condition or [Comparison("=", 0, 0)], inputs, shared)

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

    unreserved = name.replace("_pyD", "PyD")
    return pyEngine.Literal(unreserved, list(map(translated, terms)))


def _declare(name: str, arity: int, rows: Iterable[Row]) -> list[Any]:
    """Make the predicate known, and assert these facts."""
    predicate = pyEngine.insert(_literal(name, [ANONYMOUS] * arity).pred)
    facts = (pyEngine.Literal(predicate, list(map(pyEngine.Const, row))) for row in rows)
    return [pyEngine.assert_(pyEngine.Clause(fact, [])) for fact in facts]


def _ask(name: str, first: Row, arity: int) -> list[Row]:
    return _literal(name, [*first, *[ANONYMOUS] * (arity - len(first))]).ask()
