"""``kg2rules report``."""

from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import JsonOption, show, show_json


def report(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="A store, or its folder.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="[default: report.html beside STORE]"),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write a store's rules, predictions and concepts as one HTML page."""
    from kg2rules.api.report import write_report

    path = write_report(store, output)
    if json:
        show_json({"report": str(path), "bytes": path.stat().st_size})
    else:
        show(f"Wrote {path}. Open it in a browser.")
