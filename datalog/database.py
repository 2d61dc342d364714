"""DuckDB connections that reach no network, and end at the limits."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Event
from typing import TypeVar

import duckdb

from kg2rules.datalog.engines.limits import Limits
from kg2rules.datalog.syntax import Row
from kg2rules.errors import LimitError

Connection = duckdb.DuckDBPyConnection
Result = TypeVar("Result")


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
    finally:
        with suppress(duckdb.Error):
            connection.rollback()


def bounded(connection: Connection, limits: Limits, work: Callable[[Event], Result]) -> Result:
    """``work(stop)``, ended by the limits or by Ctrl-C. Loops in Python must heed the event.

    It runs in a thread, since DuckDB looks at no signal while the main thread is in a long join.
    """
    connection.execute(f"SET memory_limit = '{limits.megabytes:d}MiB'")
    if limits.threads:
        connection.execute(f"SET threads = {limits.threads:d}")
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, stop)
        try:
            return future.result(limits.seconds)
        except TimeoutError:
            raise limits.out_of_time("duckdb") from None
        except duckdb.OutOfMemoryException:
            raise limits.out_of_memory("duckdb") from None
        except (duckdb.OutOfRangeException, duckdb.ConversionException):
            raise LimitError("The arithmetic went past duckdb's integers of 64 bits.") from None
        finally:
            stop.set()
            while not future.done():  # again and again: an interrupt between statements is lost
                connection.interrupt()
                wait([future], 0.001)
