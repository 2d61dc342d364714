"""DuckDB: non-recursive programs as SQL, where the facts lie."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from threading import Event

from kg2rules.datalog import sql
from kg2rules.datalog.analysis import strata
from kg2rules.datalog.database import Connection, bounded, connect, load, transaction
from kg2rules.datalog.engines import Facts
from kg2rules.datalog.engines.limits import Limits
from kg2rules.datalog.rewrites import decomposed, predicates
from kg2rules.datalog.syntax import Atom, Row, Rule, Variable, atoms

_MAX_INLINED = 32  # atoms that a view may expand to; a larger predicate becomes a table
_BATCH = 32  # rules in one statement
_CELL_BYTES = 120  # about what one cell of an answer takes in Python


def evaluate(
    rules: Sequence[Rule],
    facts: Facts,
    inputs: Iterable[str],
    wanted: Mapping[str, int],
    limits: Limits,
) -> dict[str, set[Row]]:
    """The rows of the wanted predicates. The database is left as it was."""

    def run(connection: Connection) -> dict[str, set[Row]]:
        def work(stop: Event) -> dict[str, set[Row]]:
            database = _Database(connection, stop)
            for name in inputs:
                if isinstance(facts, Mapping):
                    database.add_rows(name, list(facts[name]))
                else:
                    database.relations[name] = sql.Relation.stored(facts.tables[name])
            database.derive(rules, wanted)
            return {name: database.fetch(name, limits) for name in wanted}

        with transaction(connection, keep=False):
            return bounded(connection, limits, work)

    if isinstance(facts, Mapping):
        with connect() as connection:
            return run(connection)
    with facts.reading():
        return run(facts.sql)


class _Database:
    """Predicates as tables and temporary views."""

    def __init__(self, connection: Connection, stop: Event) -> None:
        self.connection, self._stop = connection, stop
        self.relations: dict[str, sql.Relation] = {}
        self._sizes: dict[str, int] = defaultdict(lambda: 1)
        self._numbers = count()

    def add_rows(self, name: str, rows: Sequence[Row]) -> None:
        """Add facts to the predicate, in one table for each combination of types."""
        groups = defaultdict(list)
        for row in rows:
            groups[tuple(map(type, row))].append(row)
        selects = []
        for kinds, group in groups.items():
            if kinds and set(kinds) <= sql.TYPES.keys():
                part = self._fresh([sql.TYPES[kind] for kind in kinds])
                load(self.connection, part.name, part.columns, group)
                selects.append(sql.Select(list(part.columns), f" FROM {part.name}"))
            else:
                selects += [sql.Select(list(map(sql.constant, row)), "") for row in set(group)]
        self._define(name, selects, len(selects))

    def derive(self, rules: Sequence[Rule], taken: Iterable[str] = ()) -> None:
        """Define each predicate that the rules mention."""
        rules = decomposed(rules, [*self.relations, *taken])
        heads = {rule.head.predicate for rule in rules}
        for name, arity in predicates(rules).items():
            if name not in heads and name not in self.relations:
                self._define(name, [sql.nothing(arity)], 1)
        for stratum in strata(rules):
            if self._stop.is_set():
                return
            (name,) = stratum.predicates
            if stated := [rule.head.terms for rule in stratum.rules if not rule.body]:
                self.add_rows(name, stated)
            if proper := [rule for rule in stratum.rules if rule.body]:
                size = sum(self._sizes[a.predicate] for rule in proper for a in atoms(rule.body))
                selects = [sql.select(rule, self.relations) for rule in proper]
                self._define(name, selects, max(size, len(proper)))

    def fetch(self, name: str, limits: Limits) -> set[Row]:
        """The predicate's rows, if they fit in memory."""
        relation, rows = self.relations[name], set[Row]()
        mixed = any(column.type == sql.MIXED for column in relation.columns)
        result = self.connection.execute(f"SELECT * FROM {relation.name}")
        while not self._stop.is_set() and (batch := result.fetchmany(2**14)):
            rows.update(map(sql.decoded, batch) if mixed else batch)
            if len(rows) * (len(relation.columns) + 1) * _CELL_BYTES > limits.megabytes << 20:
                raise limits.out_of_memory("duckdb")
        return rows if relation.columns else {() for _ in rows}

    def _fresh(self, types: Sequence[str]) -> sql.Relation:
        columns = [(f"c{i}", type) for i, type in enumerate(types, 1)]
        return sql.Relation.of(f"#{next(self._numbers)}", columns)

    def _define(self, name: str, selects: list[sql.Select], size: int) -> None:
        """A view lets the constants of a goal reach the tables, but is expanded at each use."""
        if earlier := self.relations.get(name):
            whole = Atom(name, tuple(Variable(f"X{i}") for i in range(len(earlier.columns))))
            selects = [sql.select(Rule(whole, (whole,)), self.relations), *selects]
        types, execute = sql.column_types(selects), self.connection.execute
        self.relations[name] = relation = self._fresh(types)
        if size <= _MAX_INLINED:
            execute(f"CREATE TEMP VIEW {relation.name} AS {sql.union(selects, types)}")
            self._sizes[name] = size
            return
        execute(f"CREATE TEMP TABLE {relation.name} AS {sql.union(selects[:_BATCH], types)}")
        for start in range(_BATCH, len(selects), _BATCH):
            rows = sql.union(selects[start : start + _BATCH], types)
            execute(f"INSERT INTO {relation.name} {rows} EXCEPT FROM {relation.name}")
        self._sizes[name] = 1
