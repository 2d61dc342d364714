"""What a rule derives on a graph, with one match for each derived fact."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kg2rules.encoders.coloured import ranges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED, CodedGraph, Vocabulary
from kg2rules.errors import LimitError
from kg2rules.explain.rules.bodies import CodedAtom, CodedRule

MAX_ROWS = 50_000_000  # of a join


@dataclass(frozen=True, eq=False)
class Matches:
    """The facts that a rule derives."""

    heads: Ids  # (K, 3), distinct
    rows: Ids  # (K, atoms) the row of the graph's fact that each body atom matched
    known: np.ndarray  # (K,) whether the graph has the head

    @property
    def support(self) -> int:
        """How many of the derived facts the graph has."""
        return int(self.known.sum())

    @property
    def confidence(self) -> float:
        """Their share of all derived facts."""
        return self.support / max(len(self.heads), 1)


@dataclass(frozen=True, eq=False)
class _Table:
    """Columns of entities by variable, and of matched facts by position in the body."""

    values: dict[int, Ids]
    facts: dict[int, Ids]

    def __len__(self) -> int:
        return len(next(iter((self.values or self.facts).values())))

    def take(self, rows: Ids) -> "_Table":
        return _Table(
            *({k: c[rows] for k, c in part.items()} for part in (self.values, self.facts))
        )


class Matcher:
    """Joins by variable elimination, so independent branches never multiply."""

    def __init__(self, vocabulary: Vocabulary, allowed: np.ndarray, graph: CodedGraph) -> None:
        self.vocabulary, self.allowed, self.graph = vocabulary, allowed, graph
        self._order = np.argsort(graph.facts[:, 1], kind="stable")
        self._predicates = graph.facts[self._order, 1]
        self._facts_of = cache(self._find_facts)

    def derive(
        self,
        rule: CodedRule,
        only: Ids | None = None,
        limit: int = MAX_ROWS,
        distinct: bool | None = None,
    ) -> Matches:
        """All that the rule derives, or those among ``only`` (B, 3). Raises LimitError.

        ``distinct`` says whether the head's variables must differ; by default, the model does.
        """
        x, p, y = rule.head
        tables = [self._table(atom, position) for position, atom in enumerate(rule.body)]
        if only is not None:
            only = only[only[:, 0] == only[:, 2]] if x == y else only
            tables.append(_Table({x: only[:, 0], y: only[:, 2]}, {}))
        for v in {x, y}.difference(*(table.values for table in tables)):
            tables.append(_Table({v: np.arange(self.graph.size)}, {}))
        tables = self._reduced(tables)
        while hidden := {v for table in tables for v in table.values} - {x, y}:
            scopes = {v: {u for t in tables if v in t.values for u in t.values} for v in hidden}
            v = min(hidden, key=lambda v: (len(scopes[v]), v))
            inside = [t for t in tables if t.values and scopes[v].issuperset(t.values)]
            tables = [t for t in tables if t not in inside]
            tables.append(self._without(self._join_all(inside, limit), v))
        table = self._join_all(tables, limit)
        if x != y and (not self.allowed[p, 1] if distinct is None else distinct):
            table = table.take(np.flatnonzero(table.values[x] != table.values[y]))
        heads = np.stack([table.values[x], np.full(len(table), p), table.values[y]], 1)
        rows = np.array([table.facts[i] for i in range(len(rule.body))], np.int64)
        return Matches(heads, rows.reshape(len(rule.body), len(heads)).T, self.graph.holds(heads))

    def _find_facts(self, predicate: int) -> tuple[Ids, Ids, Ids]:
        """Subjects, objects and rows, without repeats."""
        last = len(self.vocabulary.relations) - 1 if predicate == LINKED else predicate
        first, end = np.searchsorted(self._predicates, [predicate, last + 1])
        rows = self._order[first:end]
        s, o = (
            self.graph.facts[rows, 0].astype(np.int64),
            self.graph.facts[rows, 2].astype(np.int64),
        )
        if predicate == LINKED:
            s, o, rows = np.r_[s, o], np.r_[o, s], np.r_[rows, rows]
        firsts = np.unique(s * self.graph.size + o, return_index=True)[1]
        return s[firsts], o[firsts], rows[firsts]

    def _table(self, atom: CodedAtom, position: int) -> _Table:
        s, o, rows = self._facts_of(atom[1])
        table = _Table({atom[0]: s, atom[2]: o}, {position: rows})
        return table.take(np.flatnonzero(s == o)) if atom[0] == atom[2] else table

    def _reduced(self, tables: list[_Table]) -> list[_Table]:
        """Drop the rows whose value for a variable some other table lacks."""
        holders: dict[int, list[int]] = {}
        for i, table in enumerate(tables):
            for v in table.values:
                holders.setdefault(v, []).append(i)
        shared = [(v, among) for v, among in sorted(holders.items()) if len(among) > 1]
        for v, among in shared[::-1] + shared[1:]:
            count = np.zeros(self.graph.size, np.int16)
            for i in among:
                count[tables[i].values[v]] += 1
            for i in among:
                tables[i] = tables[i].take(np.flatnonzero(count[tables[i].values[v]] == len(among)))
        return tables

    def _join_all(self, tables: list[_Table], limit: int) -> _Table:
        """From the smallest table on, always the join with the fewest rows."""
        joined, *rest = sorted(tables, key=len)
        while rest:
            plans = [self._plan(joined, table) for table in rest]
            best = int(np.argmin([counts.sum() for _, _, counts in plans]))
            order, firsts, counts = plans[best]
            if counts.sum() > limit:
                raise LimitError(f"A rule has more than {limit:,} matches on this graph.")
            left = joined.take(np.repeat(np.arange(len(joined)), counts))
            right = rest.pop(best).take(order[ranges(firsts, counts)])
            joined = _Table(left.values | right.values, left.facts | right.facts)
        return joined

    def _plan(self, left: _Table, right: _Table) -> tuple[Ids, Ids, Ids]:
        """An order of the right rows, and for each left row the run in it that agrees."""
        shared = [v for v in left.values if v in right.values]
        columns = [np.r_[left.values[v], right.values[v]] for v in shared]
        asked, keys = np.split(self._keys(columns, len(left) + len(right)), [len(left)])
        order = np.argsort(keys, kind="stable")
        firsts, ends = (np.searchsorted(keys[order], asked, side) for side in ("left", "right"))
        return order, firsts, ends - firsts

    def _without(self, table: _Table, variable: int) -> _Table:
        """Project the variable away, keeping one match for each row that is left."""
        values = {v: column for v, column in table.values.items() if v != variable}
        firsts = np.unique(self._keys(list(values.values()), len(table)), return_index=True)[1]
        return _Table(values, table.facts).take(firsts)

    def _keys(self, columns: list[Ids], rows: int) -> Ids:
        """Numbers that are equal where all columns are."""
        keys = np.zeros(rows, np.int64)
        for i, column in enumerate(columns):
            keys = (
                keys if i < 2 else np.unique(keys, return_inverse=True)[1]
            ) * self.graph.size + column
        return keys
