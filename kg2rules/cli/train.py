"""``kg2rules train``."""

from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import (
    DeviceOption,
    JsonOption,
    SeedOption,
    ThreadsOption,
    note,
    show,
    show_json,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs, triples_option
from kg2rules.encoders.source import File
from kg2rules.files import check_output
from kg2rules.gnn.settings import ENCODINGS, MODEL_TYPES, Training

TimeLimitOption = Annotated[
    float | None, typer.Option(metavar="S", help="Fit the training steps into so many seconds.")
]


@reads_graphs
def train(
    graphs: GraphArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")
    ],
    valid: Annotated[File | None, triples_option("True facts to validate on.")] = None,
    negatives: Annotated[
        File | None, triples_option("False facts to set the threshold by.")
    ] = None,
    examples: Annotated[File | None, triples_option("Facts that complete the graph.")] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="P", help="Learn only this relation or class.")
    ] = None,
    encoding: Annotated[str, typer.Option(help=f"{', '.join(ENCODINGS)}.")] = ENCODINGS[0],
    layers: Annotated[int | None, typer.Option(help="Depth [default: chosen].")] = None,
    width: Annotated[int | None, typer.Option(help="Channels of each layer.")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps [default: by size].")] = None,
    model_type: Annotated[str, typer.Option(help=f"{', '.join(MODEL_TYPES)}.")] = MODEL_TYPES[0],
    time_limit: TimeLimitOption = None,
    seed: SeedOption = 0,
    threads: ThreadsOption = None,
    device: DeviceOption = "cpu",
    json: JsonOption = False,
) -> None:
    """Learn a model from a graph."""
    settings = Training(model_type, encoding, layers, width, steps, time_limit, seed, device)
    checkpoint = Path(f"{output}.checkpoint")
    for path in (output, checkpoint):
        check_output(path, [*graphs, valid, negatives, examples])
    from kg2rules.api.training import train

    model = train(
        graphs,
        settings,
        valid=valid,
        negatives=negatives,
        examples=examples,
        targets=target or (),
        checkpoint=checkpoint,
        threads=threads,
    )
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    if json:
        show_json({key: value for key, value in model.validation.items() if key != "curve"})
    else:
        show(quality_text(model.validation))
    note(f"Wrote {output}. Next: kg2rules predict {output} GRAPH")


def quality_text(validation: dict) -> str:
    """A model's quality on its validation facts, in two lines."""
    return (
        "On {facts:,} held-out facts: MRR {mrr:.3f}, Hits@1 {hits@1:.3f}, Hits@10 {hits@10:.3f}.\n"
        "At the threshold {threshold}: precision {precision:.2f}, recall {recall:.2f}."
    ).format_map(validation)
