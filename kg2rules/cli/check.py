"""``kg2rules check``."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from kg2rules.cli.console import ModelArgument, show
from kg2rules.cli.inputs import GraphArgument, reads_graphs

if TYPE_CHECKING:
    from kg2rules.api.checking import Check


@reads_graphs
def check(model: ModelArgument, rules: Path, graphs: GraphArgument) -> None:
    """Compare rules with a model."""
    from kg2rules.api.checking import check

    checked = check(model, rules, graphs)
    show(check_text(checked))
    if not checked.passed:
        raise typer.Exit(1)


def check_text(checked: "Check") -> str:
    """The outcome in a few lines."""
    return "\n".join(
        "{engine}: {missing} missing, {extra} extra".format_map(e) for e in checked.engines
    )
