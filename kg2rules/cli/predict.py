"""``kg2rules predict``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import (
    DeviceOption,
    JsonOption,
    ModelArgument,
    SchedulerOption,
    ThreadsOption,
    ThresholdOption,
    note,
    show_json,
    show_table,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs, triples_option
from kg2rules.encoders.source import File
from kg2rules.files import check_output


@reads_graphs
def predict(
    model: ModelArgument,
    graphs: GraphArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the TSV here.")
    ] = None,
    threshold: ThresholdOption = None,
    subject: Annotated[
        str | None, typer.Option(metavar="S", help="Ask about this subject.")
    ] = None,
    relation: Annotated[str | None, typer.Option(metavar="P", help="Only this relation.")] = None,
    object: Annotated[str | None, typer.Option(metavar="O", help="Ask about this object.")] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Only the best K [questions: 10].")
    ] = None,
    triples: Annotated[File | None, triples_option("Score these facts.")] = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "cpu",
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """List new facts, answer a question, or score given facts."""
    if output:
        check_output(output, [model, *graphs, triples])
    from kg2rules.api.predictions import stream_predictions
    from kg2rules.encoders.tables import PREDICTIONS_HEADER, write_table

    question = subject, relation, object
    found = stream_predictions(
        model, graphs, threshold, question, top, triples, device, threads, scheduler
    )
    if json:
        found = list(found)
        show_json([prediction._asdict() for prediction in found])
    if output:
        note(f"Wrote {write_table(output, PREDICTIONS_HEADER, found):,} facts to {output}.")
    elif not json and sys.stdout.isatty():
        show_table(PREDICTIONS_HEADER, found)
    elif not json:
        write_table(sys.stdout, PREDICTIONS_HEADER, found)
