"""DuckDB connections that reach no network, and end at the limits."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import duckdb

from kg2rules.datalog.engines.limits import Limits
from kg2rules.datalog.syntax import Row
from kg2rules.errors import LimitError

Connection = duckdb.DuckDBPyConnection


def connect(attach: str = "") -> Connection:
    """An empty database in memory. After the ``attach`` statement it can open no other file."""
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**settings, "temp_directory": ""})
    try:
        connection.execute(f"SET enable_progress_bar = false; {attach}")
        connection.execute("SET enable_external_access = false")
    except BaseException:
        connection.close()
        raise
    return connection


def load(
    connection: Connection, name: str, columns: Sequence[tuple[str, str]], rows: Sequence[Row]
) -> None:
    """Make a temporary table of rows from Python. JSON carries them fast, and needs no pandas."""
    cells = [f"unnest(from_json(?, '[\"{type}\"]')) AS {column}" for column, type in columns]
    values = [json.dumps([row[i] for row in rows], default=int) for i in range(len(columns))]
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {', '.join(cells)}", values)


@contextmanager
def transaction(connection: Connection, keep: bool = True) -> Iterator[None]:
    """Commit if the block succeeds and its changes are to be kept, and roll back otherwise."""
    connection.begin()
    try:
        yield
        if keep:
            connection.commit()
    except RuntimeError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            connection.interrupt()
            raise KeyboardInterrupt from None
        raise
    finally:
        with suppress(duckdb.Error):
            connection.rollback()


@contextmanager
def bounded(connection: Connection, limits: Limits) -> Iterator[threading.Event]:
    """Stop the block's statements at the limits. The event is set once the time is up."""
    late, done = threading.Event(), threading.Event()

    def watch() -> None:
        pause = limits.seconds
        while not done.wait(pause):  # again and again: an interrupt between statements is lost
            late.set()
            connection.interrupt()
            pause = 0.001

    watcher = threading.Thread(target=watch, daemon=True)
    connection.execute(f"SET memory_limit = '{limits.megabytes:d}MiB'")
    watcher.start()
    try:
        yield late
    except duckdb.OutOfMemoryException:
        raise limits.out_of_memory("duckdb") from None
    except duckdb.Error as error:
        if late.is_set():
            raise limits.out_of_time("duckdb") from None
        if isinstance(error, duckdb.OutOfRangeException | duckdb.ConversionException):
            raise LimitError("The arithmetic went past duckdb's integers of 64 bits.") from None
        raise
    finally:
        done.set()
        watcher.join()
