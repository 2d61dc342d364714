"""``kg2rules extract``."""

from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    ModelArgument,
    ThreadsOption,
    ThresholdOption,
    note,
    show_json,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs
from kg2rules.files import check_outputs


@reads_graphs
def extract(
    model: ModelArgument,
    graphs: GraphArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RULES", help="The file to write.")
    ],
    threshold: ThresholdOption = None,
    format: Annotated[
        str,
        typer.Option(metavar="F", help="clingo, pydatalog, souffle, sparql, sql, json or anyburl."),
    ] = "clingo",
    facts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the graph as facts.")
    ] = None,
    threads: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    """Write the Datalog program behind a model."""
    from kg2rules.api.extraction import extract, write_facts
    from kg2rules.datalog.formats import check_format
    from kg2rules.encoders.reading import read_graph

    check_format(format)
    check_outputs([output, facts], [model, graphs])
    graph = read_graph(graphs)
    found = extract(model, graph, threshold=threshold, threads=threads)
    found.save(output, format)
    if facts:
        write_facts(graph, facts)
    if json:
        show_json({"rules": len(found.rules), "partial": found.partial, "covered": found.covered})
    note(f"Wrote {len(found.rules):,} rules to {output}.")
