"""``kg2rules evaluate``."""

from textwrap import fill
from typing import Annotated

from kg2rules.cli.console import (
    DeviceOption,
    JsonOption,
    ModelArgument,
    ThreadsOption,
    ThresholdOption,
    show,
    show_json,
    show_table,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs, triples_option
from kg2rules.encoders.source import File


@reads_graphs
def evaluate(
    model: ModelArgument,
    graphs: GraphArgument,
    test: Annotated[list[File], triples_option("True facts that the graph lacks.")],
    filter: Annotated[
        list[File] | None, triples_option("More true facts, left out of the ranking.")
    ] = None,
    negatives: Annotated[
        File | None, triples_option("False facts, to measure classification.")
    ] = None,
    threshold: ThresholdOption = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "cpu",
    json: JsonOption = False,
) -> None:
    """Measure a model on test facts."""
    from kg2rules.api.evaluation import evaluate

    result = evaluate(
        model,
        graphs,
        test,
        filter=filter or (),
        negatives=negatives,
        threshold=threshold,
        device=device,
        threads=threads,
    )
    if json:
        show_json(result)
        return
    protocol = result.pop("protocol")
    show_table(("measure", "value"), [(key, round(value, 4)) for key, value in result.items()])
    show("\n" + fill(protocol, 88))
