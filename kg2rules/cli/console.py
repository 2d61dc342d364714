"""What commands share: options, and output that is safe for a terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of all random choices.")]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="Threads [default: all cores].")]
ThresholdOption = Annotated[
    float | None, typer.Option(help="The least score that is predicted [default: the model's].")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Share the work on this dask cluster.")
]
DeviceOption = Annotated[str, typer.Option(help="A torch device, such as cpu or cuda.")]

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a terminal cannot act on them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(text: str = "") -> None:
    """Print a result for people."""
    print(printable(text))


def note(text: str) -> None:
    """Print progress or a remark on standard error."""
    print(printable(text), file=sys.stderr)


def show_json(value: object) -> None:
    """Print a result for programs."""
    print(json.dumps(value, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are never cut or wrapped, so that names can be copied."""
    lines = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
