"""Non-recursive rules as SQL.

Each column has one of three types. Integers and strings are themselves. A column that may hold
both, or ``#inf`` or ``#sup``, is mixed: a struct that SQL sorts as Datalog sorts constants.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from kg2rules.datalog.analysis import assigned, global_variables, ordered
from kg2rules.datalog.printer import writable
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
)
from kg2rules.datalog.tables import Table

INTEGER, TEXT, MIXED = "BIGINT", "VARCHAR", "STRUCT(k INTEGER, i BIGINT, s VARCHAR)"
TYPES = {int: INTEGER, str: TEXT}


class Value(NamedTuple):
    """An SQL expression and its type."""

    sql: str
    type: str

    def as_type(self, type: str) -> str:
        """The expression in its own type, as mixed, or as an integer that may be NULL."""
        if type == self.type:
            return self.sql
        if type == INTEGER:
            mixed = f"CASE WHEN ({self.sql}).k = 1 THEN ({self.sql}).i END"
            return mixed if self.type == MIXED else "CAST(NULL AS BIGINT)"
        return _struct(1, number=self.sql) if self.type == INTEGER else _struct(2, text=self.sql)


class Relation(NamedTuple):
    """A table or view: its quoted name, and its columns by their quoted names."""

    name: str
    columns: tuple[Value, ...]

    @classmethod
    def of(cls, name: str, columns: Iterable[tuple[str, str]]) -> "Relation":
        """From names as they are, and types."""
        return cls(identifier(name), tuple(Value(identifier(c), type) for c, type in columns))

    @classmethod
    def stored(cls, table: Table) -> "Relation":
        """A table of the store."""
        return cls.of(table.name, [(name, TYPES[kind]) for name, kind in table.columns.items()])


class Select(NamedTuple):
    """Expressions, and the FROM and WHERE clauses under them."""

    values: list[Value]
    clauses: str

    def text(self, types: Sequence[str], distinct: bool = False) -> str:
        """The statement, with columns c1, c2... of these types. Without columns it selects 1."""
        cells = [value.as_type(type) for value, type in zip(self.values, types, strict=False)]
        cells += [f"CAST(NULL AS {type})" for type in types[len(cells) :]]
        named = ", ".join(f"{cell} AS c{i}" for i, cell in enumerate(cells or ["1"], 1))
        return f"SELECT {'DISTINCT ' * distinct}{named}{self.clauses}"


def identifier(name: str) -> str:
    """A quoted name."""
    return '"' + name.replace('"', '""') + '"'


def constant(value: Constant) -> Value:
    """A quoted string or a number."""
    if isinstance(value, str):
        return Value("'" + writable(value).replace("'", "''") + "'", TEXT)
    if isinstance(value, Extreme):
        return Value(_struct(0 if value is Extreme.INF else 3), MIXED)
    return Value(f"CAST({value:d} AS BIGINT)", INTEGER)


def decoded(row: Row) -> Row:
    """The row with constants in place of the structs of mixed columns."""
    return tuple(
        (Extreme.INF, cell["i"], cell["s"], Extreme.SUP)[cell["k"]] if type(cell) is dict else cell
        for cell in row
    )


def select(rule: Rule, relations: Mapping[str, Relation]) -> Select:
    """The rows that a normalized rule derives."""
    block = _Block(relations, global_variables(rule), count(1))
    return block.select(rule.head.terms, rule.body)


def column_types(selects: Sequence[Select]) -> list[str]:
    """The types that hold the rows of all the selects."""
    width = max(len(select.values) for select in selects)
    columns = [[s.values[i] for s in selects if i < len(s.values)] for i in range(width)]
    return list(map(_common_type, columns))


def union(selects: Sequence[Select], types: Sequence[str]) -> str:
    """The distinct rows of the selects."""
    if len(selects) == 1:
        return selects[0].text(types, distinct=True)
    return " UNION ".join(select.text(types) for select in selects)


def nothing(arity: int) -> Select:
    """No rows."""
    return Select([constant("")] * arity, " WHERE FALSE")


def _struct(kind: int, number: str = "0", text: str = "''") -> str:
    return f"struct_pack(k := {kind}, i := CAST({number} AS BIGINT), s := {text})"


def _common_type(values: Iterable[Value]) -> str:
    types = {value.type for value in values}
    return types.pop() if len(types) == 1 else MIXED


def _compared(left: Value, operator: str, right: Value) -> str:
    type = _common_type([left, right])
    return f"{left.as_type(type)} {'<>' if operator == '!=' else operator} {right.as_type(type)}"


@dataclass
class _Block:
    """A SELECT being built. ``outer`` holds the variables of the statement around it."""

    relations: Mapping[str, Relation]
    shared: set[Variable]
    aliases: Iterator[int]
    outer: Mapping[Variable, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.bound = dict(self.outer)
        self.sources: list[str] = []
        self.conditions: list[str] = []

    def select(self, terms: Iterable[Term], body: Sequence[Literal]) -> Select:
        for literal in ordered(body, self.bound, self.shared):
            self._add(literal)
        return Select([self._value(term) for term in terms], self._clauses())

    def _inner(self) -> "_Block":
        return _Block(self.relations, self.shared, self.aliases, self.bound)

    def _clauses(self) -> str:
        sources = f" FROM {', '.join(self.sources)}" if self.sources else ""
        return sources + (f" WHERE {' AND '.join(self.conditions)}" if self.conditions else "")

    def _add(self, literal: Literal) -> None:
        target = assigned(literal, self.bound)
        match literal:
            case Atom():
                self._join(literal)
            case Negation(atom):
                self.conditions.append(f"NOT EXISTS ({self._inner().select([], [atom]).text([])})")
            case Comparison(_, left, right) if target:
                source = right if left == target else left
                value = self._value(source)
                self.bound[target] = self._kept(value) if isinstance(source, Arithmetic) else value
            case Comparison(operator, left, right):
                self.conditions.append(_compared(self._side(left), operator, self._side(right)))
            case Aggregate(term, operator, _, _):
                value = self._kept(self._aggregate(literal))
                if target:
                    self.bound[target] = value
                else:
                    self.conditions.append(_compared(self._value(term), operator, value))

    def _join(self, atom: Atom) -> None:
        relation, alias = self.relations[atom.predicate], f"t{next(self.aliases)}"
        self.sources.append(f"{relation.name} AS {alias}")
        for term, column in zip(atom.terms, relation.columns, strict=True):
            cell = Value(f"{alias}.{column.sql}", column.type)
            if not isinstance(term, Variable) or term in self.bound:
                self.conditions.append(_compared(cell, "=", self._value(term)))
            elif term != ANONYMOUS:
                self.bound[term] = cell

    def _value(self, term: Term) -> Value:
        """Arithmetic is NULL where clingo finds it undefined: on strings, and division by 0."""
        if isinstance(term, Arithmetic):
            left, right = (self._value(side).as_type(INTEGER) for side in (term.left, term.right))
            if term.operator == "/":
                return Value(f"(CAST({left} AS BIGINT) // NULLIF({right}, 0))", INTEGER)
            return Value(f"(CAST({left} AS BIGINT) {term.operator} {right})", INTEGER)
        return self.bound[term] if isinstance(term, Variable) else constant(term)

    def _side(self, term: Term) -> Value:
        value = self._value(term)
        if isinstance(term, Arithmetic):
            self.conditions.append(f"{value.sql} IS NOT NULL")
        return value

    def _kept(self, value: Value) -> Value:
        """The value as a column of a subquery, so that its text is not repeated at each use."""
        own = [variable for variable in self.bound if variable not in self.outer]
        values, alias = [*(self.bound[v] for v in own), value], f"t{next(self.aliases)}"
        inner = Select(values, self._clauses()).text([value.type for value in values])
        cells = [Value(f"{alias}.c{i}", value.type) for i, value in enumerate(values, 1)]
        self.bound.update(zip(own, cells, strict=False))
        self.sources, self.conditions = [f"({inner}) AS {alias}"], [f"{cells[-1].sql} IS NOT NULL"]
        return cells[-1]

    def _aggregate(self, aggregate: Aggregate) -> Value:
        selects = [self._inner().select(e.terms, e.condition) for e in aggregate.elements]
        selects = selects or [nothing(1)]
        types, alias = column_types(selects), f"t{next(self.aliases)}"
        first, source = Value(f"{alias}.c1", types[0]), f"({union(selects, types)}) AS {alias}"
        match aggregate.function:
            case "count":
                return Value(f"(SELECT count(*) FROM {source})", INTEGER)
            case "sum":
                total = f"(SELECT sum({first.as_type(INTEGER)}) FROM {source})"
                return Value(f"CAST(coalesce({total}, 0) AS BIGINT)", INTEGER)
        best = Value(f"{aggregate.function}({first.sql})", first.type).as_type(MIXED)
        empty = constant(Extreme.SUP if aggregate.function == "min" else Extreme.INF).sql
        cell = f"CASE WHEN count(*) = 0 THEN {empty} ELSE {best} END"
        return Value(f"(SELECT {cell} FROM {source})", MIXED)
