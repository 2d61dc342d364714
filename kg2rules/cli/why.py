"""``kg2rules why``."""

from dataclasses import asdict
from typing import Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    ModelArgument,
    ThreadsOption,
    ThresholdOption,
    show,
    show_json,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs


@reads_graphs
def why(
    model: ModelArgument,
    graphs: GraphArgument,
    fact: Annotated[
        tuple[str, str, str], typer.Option(metavar="S P O", help="The fact to explain.")
    ],
    threshold: ThresholdOption = None,
    threads: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    """Show the rule behind a fact's score, and the facts that it matched."""
    from kg2rules.api.reasons import why
    from kg2rules.encoders.names import shorten
    from kg2rules.encoders.reading import read_graph

    graph = read_graph(graphs)
    (reason,) = why(model, graph, [fact], threshold=threshold, threads=threads)
    if json:
        show_json(asdict(reason))
        return

    def short(*triple: str) -> str:
        return " ".join(shorten(term, graph.prefixes) for term in triple)

    verdict = "is predicted" if reason.predicted else "is not predicted"
    verdict = "is in the graph already" if reason.in_graph else verdict
    asked = short(reason.subject, reason.relation, reason.object)
    show(f"{asked} {verdict}. Its score is {reason.score}.")
    if reason.rule is None:
        show("Nothing in the graph speaks for it.")
        return
    show(f"\nThis rule alone gives it {reason.rule.score}:\n  {reason.rule}")
    if reason.evidence:
        show("\nIt matched:\n" + "\n".join(f"  {short(*triple)}" for triple in reason.evidence))
    if reason.rule.score < reason.score:
        show(f"\nFor a rule that backs the whole score, add --threshold {reason.score}.")
