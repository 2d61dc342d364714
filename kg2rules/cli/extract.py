"""``kg2rules extract``."""

from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    ModelArgument,
    SchedulerOption,
    ThreadsOption,
    ThresholdOption,
    note,
    show_json,
)
from kg2rules.cli.inputs import OptionalGraphArgument, reads_graphs
from kg2rules.errors import InputError
from kg2rules.files import check_outputs


@reads_graphs
def extract(
    model: ModelArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RULES", help="The file to write.")
    ],
    graphs: OptionalGraphArgument = None,
    threshold: ThresholdOption = None,
    max_atoms: Annotated[
        int | None, typer.Option(metavar="K", help="Every sound rule of at most K atoms.")
    ] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="All minimal rules. This can be exponential.")
    ] = False,
    compiled: Annotated[
        bool, typer.Option("--compiled", help="The network itself, as Datalog with aggregates.")
    ] = False,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds for --complete (60) or --max-atoms (300)."),
    ] = None,
    format: Annotated[
        str,
        typer.Option(metavar="F", help="clingo, pydatalog, souffle, sparql, sql, json or anyburl."),
    ] = "clingo",
    facts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the graph as facts.")
    ] = None,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Write the Datalog program behind a model. Exits with 1 if it is partial."""
    from kg2rules.api.extraction import extract, write_facts
    from kg2rules.datalog.formats import check_format
    from kg2rules.encoders.reading import read_graph

    check_format(format)
    if facts and not graphs:
        raise InputError("--facts writes the graph, so give one.")
    check_outputs([output, facts], [model, *(graphs or [])])
    graph = read_graph(graphs) if graphs else None
    found = extract(
        model,
        graph,
        threshold=threshold,
        max_atoms=max_atoms,
        complete=complete,
        compiled=compiled,
        time_limit=time_limit,
        threads=threads,
        scheduler=scheduler,
    )
    found.save(output, format)
    if facts and graph is not None:
        write_facts(graph, facts)
    count = len(found.program.rules if compiled else found.rules)
    if json:
        show_json({"rules": count, "partial": found.partial, "covered": found.covered})
    note(f"Wrote {count:,} rules{' and weights' * compiled} to {output}.")
    if found.covered is not None and (complete or max_atoms is not None):
        note(f"They derive {int(1000 * found.covered) / 10:g}% of the predictions on the graph.")
    if found.partial:
        note(f"{found.claim}\nA longer --time-limit may help. --compiled is never partial.")
        raise typer.Exit(1)
