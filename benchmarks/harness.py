"""What benchmarks share: arguments, resumable results, and the tables in the docs."""

import argparse
import json
import os
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kg2rules.files import replacing

ROOT = Path(__file__).parent.parent
Row = dict[str, Any]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser for the data folder, and for the rows to measure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder; see docs/benchmarks.md")
    parser.add_argument("--only", default="", help="measure only rows that match this pattern")
    parser.add_argument("--again", action="store_true", help="measure finished rows again")
    return parser


class Results:
    """The rows of ``benchmarks/results/NAME.json``, saved as each one is finished."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.path = ROOT / "benchmarks" / "results" / f"{name}.json"
        self.options = options

    @property
    def rows(self) -> dict[str, Row]:
        """The finished rows by key."""
        return json.loads(self.path.read_text())["rows"] if self.path.exists() else {}

    def measure(self, key: str, run: Callable[..., Row], *inputs: Any) -> None:
        """Save ``run(*inputs)`` under the key, unless it is finished or not asked for."""
        if not re.search(self.options.only, key) or (key in self.rows and not self.options.again):
            return
        row = run(*inputs)
        print(key, json.dumps(row), flush=True)
        self.path.parent.mkdir(exist_ok=True)
        with replacing(self.path) as temporary:
            saved = {"environment": _environment(), "rows": {**self.rows, key: row}}
            temporary.write_text(json.dumps(saved, indent=1) + "\n")


@contextmanager
def stopwatch() -> Iterator[Row]:
    """Yield a row that gets ``seconds`` and ``cpu_seconds`` (finished children included)."""
    row: Row = {}
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    yield row
    row["seconds"] = round(time.perf_counter() - start, 3)
    row["cpu_seconds"] = round(sum(os.times()[:4]) - cpu, 3)


def write_table(page: str, name: str, header: Sequence[str], rows: Sequence[Sequence]) -> None:
    """Put a table between ``<!-- NAME -->`` and ``<!-- /NAME -->`` in a page under docs/."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    path = ROOT / "docs" / page
    before, rest = path.read_text().split(f"<!-- {name} -->\n")
    after = rest[rest.index(f"<!-- /{name} -->") :]
    path.write_text(f"{before}<!-- {name} -->\n{table}{after}")


def _environment() -> Row:
    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    packages = ["kg2rules", "torch", "numba", "numpy", "duckdb", "clingo", "pyDatalog", "rdflib"]
    return {
        "processor": model[1] if model else platform.processor(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{package: version(package) for package in packages},
    }
