"""``kg2rules paths``."""

from pathlib import Path
from typing import Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    ModelArgument,
    SchedulerOption,
    SeedOption,
    ThreadsOption,
    show,
    show_json,
)
from kg2rules.cli.inputs import GraphArgument, reads_graphs, triples_option
from kg2rules.encoders.source import File
from kg2rules.errors import InputError


@reads_graphs
def paths(
    model: ModelArgument,
    graphs: GraphArgument,
    links: Annotated[
        File | None, triples_option("The links to explain, such as predictions.tsv.")
    ] = None,
    fact: Annotated[
        tuple[str, str, str] | None, typer.Option(metavar="S P O", help="One link to explain.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", help="Paths per link.")] = 5,
    max_length: Annotated[
        int | None, typer.Option(help="Facts per path [default: as far as the model sees].")
    ] = None,
    max_degree: Annotated[
        int | None, typer.Option(help="Avoid entities with more facts than this.")
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="Use PaGE-Link's published settings.")
    ] = False,
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the paths into this store.")
    ] = None,
    seed: SeedOption = 0,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Explain links by the paths that the model relies on."""
    if links is None and fact is None:
        raise InputError("Name the links to explain, with --links FILE or --fact S P O.")

    from dataclasses import replace

    from kg2rules.api.paths import explain_paths
    from kg2rules.explain.paths.settings import PathSettings

    base = PathSettings.paper() if paper else PathSettings()
    settings = replace(
        base,
        top=top,
        max_length=base.max_length if max_length is None else max_length,
        max_degree=base.max_degree if max_degree is None else max_degree,
        seed=seed,
    )
    wanted = [*([links] if links else []), *([[fact]] if fact else [])]
    explanations = explain_paths(
        model, graphs, wanted, settings, store=store, threads=threads, scheduler=scheduler
    )
    if json:
        show_json([explanation.to_json() for explanation in explanations])
    else:
        show("\n\n".join(map(str, explanations)))
