"""``kg2rules run``."""

from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Annotated

import typer

from kg2rules.cli.check import check_text
from kg2rules.cli.console import JsonOption, SeedOption, ThreadsOption, show, show_json
from kg2rules.cli.inputs import OptionalGraphArgument, as_arguments, reads_graphs
from kg2rules.cli.train import TimeLimitOption, quality_text
from kg2rules.gnn.settings import Training

if TYPE_CHECKING:
    from kg2rules.api.pipeline import Run

_SHOWN = 5


@reads_graphs
def run(
    graphs: OptionalGraphArgument = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("kg2rules-out"),
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this model; train none.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps [default: by size].")] = None,
    time_limit: TimeLimitOption = None,
    seed: SeedOption = 0,
    threads: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    """Train, predict, extract, check and report. Without GRAPH, on the built-in example."""
    settings = Training(steps=steps, time_limit=time_limit, seed=seed)
    from kg2rules.api.pipeline import EXAMPLE, run

    done = run(graphs or EXAMPLE, output, model=model, settings=settings, threads=threads)
    if json:
        quality = {key: value for key, value in done.model.validation.items() if key != "curve"}
        sizes = {
            "triples": len(done.graph),
            "predictions": len(done.predictions),
            "rules": len(done.rules.rules),
        }
        show_json(
            {"folder": str(output), **sizes, "validation": quality, "check": done.check.summary()}
        )
    else:
        if done.model.validation:
            where = "When the model was trained:\n" if model else ""
            show(where + quality_text(done.model.validation))
        _summarise(done, as_arguments(graphs) if graphs else [str(EXAMPLE)])
    if not done.check.passed:
        raise typer.Exit(1)


def _summarise(done: "Run", graphs: list[str]) -> None:
    from kg2rules.api.pipeline import MODEL, REPORT, STORE
    from kg2rules.encoders.names import shorten

    rules, model = done.rules.rules, str(done.folder / MODEL)
    best = [
        [shorten(term, done.graph.prefixes) for term in fact[:3]]
        for fact in done.predictions[:_SHOWN]
    ]
    if best:
        show(f"\nRules: {len(rules):,}. Their scores, and how many facts each adds:")
        for rule in rules[:_SHOWN]:
            show(f"  {rule.score:.2f} {rule.predictions:6,}  {rule}")
        show(f"\nNew facts: {len(done.predictions):,}. The best:")
        for fact, prediction in zip(best, done.predictions, strict=False):
            show(f"  {prediction.score:.2f}  {'  '.join(fact)}")
    else:
        show("\nNo new fact reaches the threshold: the model found no reliable pattern.")
    show(f"\n{check_text(done.check, done.graph.prefixes)}")
    show(f"\nNext, open {done.folder / REPORT}, or try:")
    if best:
        show("  " + join(["kg2rules", "why", model, *graphs, "--fact", *best[0]]))
        show("  " + join(["kg2rules", "query", str(done.folder / STORE), "evidence(1,Rule,S,P,O)"]))
    else:
        show("  " + join(["kg2rules", "predict", model, *graphs, "--threshold", "0.1"]))
