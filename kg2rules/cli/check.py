"""``kg2rules check``."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    ModelArgument,
    ThreadsOption,
    show,
    show_json,
    show_table,
)
from kg2rules.cli.inputs import OptionalGraphArgument, reads_graphs

if TYPE_CHECKING:
    from kg2rules.api.checking import Check

_TITLES = {"pydatalog": "pyDatalog", "duckdb": "DuckDB"}


@reads_graphs
def check(
    model: ModelArgument,
    rules: Annotated[Path, typer.Argument(metavar="RULES", help="Datalog, AnyBURL or AMIE rules.")],
    graphs: OptionalGraphArgument = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            help="The least score that is predicted [default: the file's, or the model's]."
        ),
    ] = None,
    engine: Annotated[
        str | None,
        typer.Option(metavar="E", help="clingo, pydatalog or duckdb [default: the first two]."),
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="S", help="Seconds for an engine.")] = 60,
    every_rule: Annotated[
        bool, typer.Option("--all", help="List the rules even if all are sound.")
    ] = False,
    threads: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    """Test whether rules are sound for a model; on a graph, whether they derive the same facts."""
    from kg2rules.api.checking import check
    from kg2rules.datalog.engines import Limits
    from kg2rules.encoders.reading import read_graph

    limits, graph = Limits(time_limit, threads=threads), read_graph(graphs) if graphs else None
    checked = check(
        model, rules, graph, threshold=threshold, engine=engine, limits=limits, threads=threads
    )
    if json:
        show_json({**checked.summary(), "verdicts": [asdict(rule) for rule in checked.rules]})
    else:
        if every_rule or any(rule.verdict != "sound" for rule in checked.rules):
            _show_rules(checked)
        show(check_text(checked, graph.prefixes if graph else {}))
    if not checked.passed:
        raise typer.Exit(1)


def check_text(checked: "Check", prefixes: Mapping[str, str] | None = None) -> str:
    """The outcome in a few lines."""
    from kg2rules.encoders.names import shorten

    about = checked.summary()
    sound = about["rules"] - about["unsound"] - about["outside"]
    lines = [f"{sound:,} of {about['rules']:,} rules are sound at threshold {checked.threshold}."]
    if checked.compiled:
        same = "The program is what the model compiles to"
        lines = [same + f" at threshold {checked.threshold}."] * (checked.predictions is None)
    if about["outside"]:
        lines.append(f"{about['outside']:,} are outside the model's language.")
    for run in checked.engines:
        line = (
            f"{_TITLES.get(run.engine, run.engine)}: {run.missing:,} missing, {run.extra:,} extra"
        )
        line += f" of {run.compared:,} predictions"
        lines.append(line + (f", on a sample of {run.sample:,} entities." if run.sample else "."))
        for kind, facts in ("missing", run.missing_examples), ("extra", run.extra_examples):
            for fact in facts:
                lines.append(
                    f"  {kind}: " + " ".join(shorten(str(t), prefixes or {}) for t in fact)
                )
    lines += [f"{_TITLES.get(name, name)} did not finish." for name in checked.unfinished]
    outcome = "passed" if checked.passed else "failed"
    return "\n  ".join([f"The check {outcome}.", *lines])


def _show_rules(checked: "Check") -> None:
    """Sound rules first, so that the others stand next to the summary."""
    figures = ["score", *["support", "confidence"] * (checked.predictions is not None)]
    rows = [
        [
            rule.line or "",
            rule.verdict,
            *("" if (value := getattr(rule, name)) is None else value for name in figures),
            rule.text + (f"  % {rule.note}" if rule.note else ""),
        ]
        for rule in sorted(checked.rules, key=lambda rule: rule.verdict != "sound")
    ]
    show_table(["line", "verdict", *figures, "rule"], rows)
    show()
