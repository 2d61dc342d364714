"""``kg2rules concepts``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kg2rules.cli.console import (
    JsonOption,
    SeedOption,
    ThreadsOption,
    note,
    show,
    show_json,
    show_table,
)
from kg2rules.cli.inputs import reads_graphs
from kg2rules.encoders.source import File

if TYPE_CHECKING:
    from kg2rules.explain.concepts.findings import Findings

SHOWN = 12  # concepts

_DATA = typer.Argument(
    metavar="DATA...",
    parser=File,
    help="A TU folder or zip, a CSV of SMILES, RDF named graphs, a knowledge graph, or one of the "
    "built-in sets hierarchical and expressivity.",
)


def _option(metavar: str, text: str, *names: str) -> typer.models.OptionInfo:
    return typer.Option(*names, metavar=metavar, help=text)


@reads_graphs
def concepts(
    data: Annotated[list[File], _DATA],
    output: Annotated[
        Path | None,
        _option("DIR", "Write the model, classes, store and report here.", "--output", "-o"),
    ] = None,
    store: Annotated[
        Path | None,
        _option("FILE", "Put the facts in this store. Its predictions, if any, are explained."),
    ] = None,
    model: Annotated[Path | None, _option("FILE", "Apply a saved concept model.")] = None,
    label: Annotated[
        str | None, _option("NAME", "The column or property with the classes.")
    ] = None,
    classes: Annotated[
        list[str] | None, _option("NAME", "A class to keep; may be repeated.", "--class")
    ] = None,
    split: Annotated[
        Path | None, _option("FILE", "JSON lists train, valid and test, counted from 0.")
    ] = None,
    top: Annotated[int, _option("K", "Predictions of the store to explain.")] = 1000,
    clusters: Annotated[int, _option("K", "The most concepts at a level.")] = 32,
    levels: Annotated[int, _option("L", "Levels of concepts.")] = 2,
    width: Annotated[int, _option("D", "Numbers in a node's state.")] = 48,
    steps: Annotated[int | None, _option("N", "Training steps [default: by the data].")] = None,
    purity: Annotated[float, _option("P", "Lower it for larger, less uniform concepts.")] = 0.7,
    seed: SeedOption = 0,
    threads: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    """Learn the subgraphs that explain the classes of graphs, entities or predicted links."""
    from kg2rules.api.concepts import find_concepts
    from kg2rules.gnn.help.training import ConceptSettings
    from kg2rules.gnn.threads import using_threads

    with using_threads(threads):
        found = find_concepts(
            data,
            ConceptSettings(clusters, levels, width, steps, purity, seed),
            label=label,
            classes=classes or (),
            split=split,
            model=model,
            top=top,
            output=output,
            store=store,
        )
    if json:
        lists = {"concepts": found.concepts, "classified": found.classified if model else []}
        records = {name: _plain(rows) for name, rows in lists.items() if rows}
        show_json({**found.summary(), **records, "skipped": found.skipped})
    else:
        _show_quality(found)
        _show_concepts(found)
        show(found.program.rstrip())
    if output or store:
        note(f"Wrote {' and '.join(str(path) for path in (output, store) if path)}.")
    else:
        note("Nothing was saved. Add -o DIR to keep the results and get a report.")


def _plain(value: object) -> object:
    """Records as JSON objects."""
    if hasattr(value, "_asdict"):
        return {name: _plain(field) for name, field in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _show_quality(found: "Findings") -> None:
    if found.accuracy is None:
        shown = found.classified[:SHOWN]
        show_table(("graph", "class", "score"), [row[:3] for row in shown])
        show(f"{len(shown)} of {len(found.classified):,} graphs; classes.tsv and --json have all.")
    else:
        show(
            f"On held-out graphs: accuracy {_percent(found.accuracy)} (largest class "
            f"{_percent(found.majority)}), completeness {_percent(found.completeness)}, "
            f"conformity {_percent(found.conformity)}."
        )
    show()
    show_table(
        ("level", "concepts", "completeness", "by nodes", "conformity", "mean size", "pooled"),
        [
            (
                *level[:2],
                *map(_percent, level[2:5]),
                f"{level.mean_size:.2f}",
                _percent(level.pooled),
            )
            for level in found.levels
        ],
    )
    show()


def _show_concepts(found: "Findings") -> None:
    """Those whose presence says most about the class."""
    from kg2rules.encoders.names import shorten

    total, rows = len(found.classified), []
    for concept in found.concepts:
        favoured, share, without = concept.bearing[0]
        label = shorten(favoured, found.analysis.graphs.prefixes)
        weight = (share - without) ** 2 * concept.graphs * (total - concept.graphs)
        cells = concept.id, concept.level, concept.name, f"{concept.graphs:,}"
        shares = _percent(concept.shapes[0].share), label, _percent(share), _percent(without)
        rows.append((-weight, *cells, *shares))
    header = ("concept", "level", "name", "graphs", "this shape", "favours", "with", "without")
    show_table(header, [row[1:] for row in sorted(rows)[:SHOWN]])
    if len(rows) > SHOWN:
        show(f"and {len(rows) - SHOWN} more; the report and --json have all")
    show()
