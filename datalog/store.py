"""One DuckDB file with a table for each predicate, and the model and graph that it explains."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from kg2rules.datalog.database import Connection, connect, transaction
from kg2rules.datalog.sql import constant, identifier
from kg2rules.datalog.syntax import Atom, Row
from kg2rules.datalog.tables import TABLE_NAME, TABLES, Table
from kg2rules.errors import InputError, Kg2RulesError, OutputError, nearest
from kg2rules.files import PathLike, replacing

FORMAT = 1
STORE = "store.duckdb"  # its name in a folder of results

_STORED_TYPES = {int: "INTEGER", str: "VARCHAR"}
_MAX_PATTERNS = 64  # with more, filtering rows costs more than it saves


class Store:
    """Get one from ``create``, ``extend`` or ``open``, in a ``with`` statement.

    ``sql`` is the DuckDB connection, in which each predicate is the table of its name.
    """

    def __init__(self, path: PathLike, write: bool) -> None:
        self.path = Path(path)
        options = "TYPE duckdb" if write else "TYPE duckdb, READ_ONLY"
        with self.reading():
            file = constant(str(self.path.absolute())).sql
            self.sql: Connection = connect(f"ATTACH {file} AS store ({options}); USE store")

    @classmethod
    def open(cls, path: PathLike) -> "Store":
        """Open a store for reading. A folder stands for the ``store.duckdb`` in it."""
        return cls._existing(path, write=False)

    @classmethod
    @contextmanager
    def create(cls, path: PathLike, model: str | None, graph: str | None) -> Iterator["Store"]:
        """An empty store for these fingerprints. It takes the path when the block succeeds."""
        with replacing(path) as temporary:
            with cls(temporary, write=True) as store:
                store.path = Path(path)
                store.sql.execute("CREATE TABLE _metadata (key VARCHAR, value VARCHAR)")
                origin = {"format": FORMAT, "model": model, "fingerprint": graph}
                store.replace({name: [] for name in TABLES}, origin)
                yield store
                with store._writing():
                    store.sql.execute("CHECKPOINT store")
            Path(f"{Path(path).resolve()}.wal").unlink(missing_ok=True)  # of the store before

    @classmethod
    @contextmanager
    def extend(cls, path: PathLike, model: str | None, graph: str | None) -> Iterator["Store"]:
        """Open for writing the store of this model and graph, or create it if there is none."""
        if not os.path.exists(path):
            with cls.create(path, model, graph) as store:
                yield store
        else:
            with cls._existing(path, write=True) as store:
                store.require(model, graph)
                yield store

    @classmethod
    def _existing(cls, path: PathLike, write: bool) -> "Store":
        file = Path(path, STORE) if os.path.isdir(path) else Path(path)
        if not file.is_file():
            raise InputError(f"There is no store at {file}. `kg2rules run` writes one.")
        store = cls(file, write)
        try:
            version = store.metadata("format")
            if version != FORMAT:
                newer = isinstance(version, int) and version > FORMAT
                advice = "Upgrade kg2rules" if newer else "Write it again with `kg2rules run`"
                raise InputError(
                    f"{file} is a store of format {version}, "
                    f"and this version reads format {FORMAT}. {advice}."
                )
        except BaseException:
            store.close()
            raise
        return store

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file."""
        self.sql.close()

    @property
    def model(self) -> str | None:
        """The fingerprint of the model that the store explains, if there is one."""
        return self.metadata("model")

    @property
    def graph(self) -> str | None:
        """The fingerprint of the graph."""
        return self.metadata("fingerprint")

    def require(self, model: str | None, graph: str | None) -> None:
        """Refuse explanations of another model or graph."""
        for kind, given, own in [("model", model, self.model), ("graph", graph, self.graph)]:
            if given != own:
                raise InputError(
                    f"{self.path} holds explanations from another {kind}, and they cannot be "
                    f"mixed. Give the {kind} that it was made from, or name a new store."
                )

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The predicates, declared ones first. Tables with other types or NULLs are not."""
        kinds = {stored: kind for kind, stored in _STORED_TYPES.items()}
        with self.reading():
            found = self.sql.execute(
                """SELECT table_name, any_value(t.comment), list(column_name ORDER BY column_index),
                    list(data_type ORDER BY column_index), bool_or(is_nullable)
                FROM duckdb_tables() AS t JOIN duckdb_columns() USING (table_oid, table_name)
                WHERE t.database_name = 'store' AND t.schema_name = 'main' GROUP BY 1 ORDER BY 1"""
            ).fetchall()
        tables = {
            name: Table(name, about or "", **dict(zip(names, map(kinds.get, types), strict=True)))  # type: ignore[arg-type]
            for name, about, names, types, nullable in found
            if TABLE_NAME.fullmatch(name) and set(types) <= kinds.keys() and not nullable
        }
        return {name: tables[name] for name in [*TABLES, *tables] if name in tables}

    def metadata(self, key: str, default: Any = None) -> Any:
        """The JSON value saved under the key."""
        with self.reading():
            found = self.sql.execute("SELECT value FROM _metadata WHERE key = ?", [key]).fetchone()
            return json.loads(found[0]) if found else default

    def size(self, name: str) -> int:
        """The number of facts of a predicate."""
        with self.reading():
            return self.sql.execute(f"SELECT count(*) FROM {self._quoted(name)}").fetchall()[0][0]

    def rows(self, name: str, matching: Iterable[Atom] | None = None) -> list[Row]:
        """The facts of a predicate; given atoms, at least those that could match one of them."""
        source = self._quoted(name)
        patterns = {self._pattern(atom) for atom in matching or () if atom.predicate == name}
        where = " OR ".join(sorted(patterns)) if 0 < len(patterns) <= _MAX_PATTERNS else "TRUE"
        return list(self.stream(f"FROM {source} WHERE {where}"))

    def stream(self, statement: str) -> Iterator[Row]:
        """The rows of an SQL query, in bounded memory. The next query ends the stream."""
        with self.reading():
            result = self.sql.execute(statement)
            while batch := result.fetchmany(2**14):
                yield from batch

    def names(self) -> set[str]:
        """Every string in the store."""
        return {name for (name,) in self.stream(" UNION ".join(self._name_columns()))}

    def absent(self, names: Iterable[str]) -> set[str]:
        """Those of the names that no table holds."""
        missing = set(names)
        for column in self._name_columns():
            if missing:
                listed = ", ".join(constant(name).sql for name in missing)
                found = self.stream(f"SELECT DISTINCT x FROM ({column}) t(x) WHERE x IN ({listed})")
                missing -= {name for (name,) in found}
        return missing

    def replace(
        self, facts: Mapping[Any, Any], metadata: Mapping[str, object] | None = None
    ) -> None:
        """Replace whole tables and metadata, in one transaction.

        A key is a predicate's name, or a ``Table`` that declares one. A value is a data frame or
        a dict of columns, with the table's column names or in its order; or else rows.
        """
        with self._writing(), transaction(self.sql):
            for key, data in facts.items():
                table = key if isinstance(key, Table) else self.tables.get(key) or TABLES.get(key)
                if table is None:
                    raise InputError(f"Declare {key} with a Table.{nearest(key, self.tables)}")
                self._fill(table, data)
            for key, value in (metadata or {}).items():
                self.sql.execute("DELETE FROM _metadata WHERE key = ?", [key])
                self.sql.execute("INSERT INTO _metadata VALUES (?, ?)", [key, json.dumps(value)])
        vars(self).pop("tables", None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn DuckDB's complaints about the file into errors that say what to do."""
        try:
            yield
        except (duckdb.Error, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> Kg2RulesError:
        reason = str(error).partition("\n")[0]
        if "set lock" in reason or "file handle conflict" in reason:
            return InputError(
                f"{self.path} is locked: another program or connection has it open. "
                "Close that one, or wait until it has finished."
            )
        if "Permission denied" in reason or "Read-only file system" in reason:
            return InputError(f"Cannot open {self.path}: permission denied.")
        if "newer version" in reason or "version number" in reason:
            return InputError(f"{self.path} was written by a newer DuckDB. Upgrade duckdb.")
        return InputError(
            f"{self.path} is damaged, or is not a kg2rules store. "
            f"Write it again with `kg2rules run`. DuckDB says: {reason}"
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0]
            raise OutputError(f"Cannot write {self.path}, which is unchanged: {reason}") from error

    def _quoted(self, name: str) -> str:
        if name not in self.tables:
            raise InputError(f"The store has no predicate {name}.{nearest(name, self.tables)}")
        return identifier(name)

    def _name_columns(self) -> list[str]:
        return [
            f"SELECT {identifier(column)} FROM {identifier(name)}"
            for name, table in self.tables.items()
            for column, kind in table.columns.items()
            if kind is str
        ]

    def _pattern(self, atom: Atom) -> str:
        columns = zip(atom.terms, self.tables[atom.predicate].columns.items(), strict=True)
        tests = [f"{identifier(c)} = {constant(t).sql}" for t, (c, k) in columns if type(t) is k]  # type: ignore[arg-type]
        return " AND ".join(tests) or "TRUE"

    def _fill(self, table: Table, data: Any) -> None:
        name = identifier(table.name)
        columns = [f"{identifier(c)} {_STORED_TYPES[k]} NOT NULL" for c, k in table.columns.items()]
        self.sql.execute(f"CREATE OR REPLACE TABLE {name} ({', '.join(columns)})")
        self.sql.execute(f"COMMENT ON TABLE {name} IS {constant(table.about).sql}")
        if isinstance(data, list) and not data:
            return
        frame = _frame(table, data)
        if len(frame):
            self.sql.register("_incoming", frame)
            self.sql.execute(f"INSERT INTO {name} SELECT * FROM _incoming")
            self.sql.unregister("_incoming")


def _frame(table: Table, data: Any) -> Any:
    """The data as a data frame with the table's columns in order."""
    import pandas as pd

    names = list(table.columns)
    frame = pd.DataFrame(data if isinstance(data, pd.DataFrame | Mapping) else list(data))
    if not len(frame):
        return frame
    if frame.shape[1] != len(names):
        raise InputError(f"{table} has {len(names)} columns, but {frame.shape[1]} were given.")
    frame = frame[names] if set(frame.columns) == set(names) else frame.set_axis(names, axis=1)
    for name, kind in table.columns.items():
        if kind is int and not pd.api.types.is_integer_dtype(frame[name]):
            raise InputError(f"{name} of {table} takes integers, not {frame[name].dtype}.")
    return frame
