"""``kg2rules query``."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kg2rules.cli.console import JsonOption, ThreadsOption, note, show, show_json, show_table
from kg2rules.cli.inputs import reads_graphs, triples_option
from kg2rules.encoders.source import File
from kg2rules.errors import InputError

if TYPE_CHECKING:
    from kg2rules.api.querying import Answers

EXAMPLES = 10  # of answers on which engines differ


@reads_graphs
def query(
    store: Annotated[
        Path, typer.Argument(metavar="STORE", help="A store, or the folder of a run.")
    ],
    goal: Annotated[
        str | None,
        typer.Argument(metavar="GOAL", help="Such as 'prediction(_,S,P,O,Score), Score > 900'."),
    ] = None,
    rules: Annotated[list[File] | None, triples_option("A file of your own rules.")] = None,
    without: Annotated[
        list[File] | None, triples_option("Answer as if the graph lacked these triples.")
    ] = None,
    engine: Annotated[
        Literal["duckdb", "clingo", "pydatalog"] | None,
        typer.Option(case_sensitive=False, help="[default: duckdb, or clingo for recursion]"),
    ] = None,
    cross_check: Annotated[
        bool,
        typer.Option("--cross-check", help="Run every engine that can; exit 1 if they differ."),
    ] = False,
    format: Annotated[
        Literal["table", "tsv", "json"], typer.Option(help="Only the table shortens IRIs.")
    ] = "table",
    json: JsonOption = False,
    top: Annotated[int | None, typer.Option(min=0, help="Print only the first answers.")] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the store as .lp, or as RDF (.nt, .ttl)."),
    ] = None,
    time_limit: Annotated[float, typer.Option(help="Seconds for each engine.")] = 60,
    memory_limit: Annotated[int, typer.Option(help="Megabytes for each engine.")] = 4096,
    threads: ThreadsOption = None,
) -> None:
    """Ask a store a question in Datalog. With no goal, list what can be asked."""
    # Collecting during imports would take much of a quick question's time.
    gc.set_threshold(200_000)

    from kg2rules.api import querying
    from kg2rules.datalog.engines import Limits

    format = "json" if json else format
    if goal is None and (rules or engine or cross_check or (without and not export)):
        raise InputError("These options need a goal, such as 'prediction(_,S,P,O,Score)'.")
    if export and goal is not None:
        raise InputError("--export writes the whole store, and takes no goal. Try --format tsv.")
    if export:
        querying.export_store(store, export, without=without or None)
        note(f"Wrote {export}.")
    elif goal is None:
        _show_predicates(querying.list_predicates(store), format)
    else:
        answers = querying.query(
            store,
            goal,
            rules=rules or (),
            without=without or None,
            engine=engine,
            cross_check=cross_check,
            limits=Limits(time_limit, memory_limit, threads),
        )
        _show_answers(answers, format, top)
        if cross_check:
            _show_verdict(answers)


def _show_predicates(found: list, format: str) -> None:
    from kg2rules.encoders.tables import write_table

    if format == "json":
        show_json([predicate._asdict() for predicate in found])
        return
    header = ("predicate", "facts", "meaning")
    rows = [
        (f"{name}({','.join(columns)})", "rule" if size is None else size, about)
        for name, columns, size, about in found
    ]
    if format == "tsv":
        write_table(sys.stdout, header, rows)
    else:
        show_table(header, rows)
        note("The predicates of the rules file, such as predicted(S,P,O), can be asked too.")


def _show_answers(answers: "Answers", format: str, top: int | None) -> None:
    from functools import cache

    from kg2rules.datalog.syntax import Extreme
    from kg2rules.encoders.names import shorten
    from kg2rules.encoders.tables import write_table

    rows = answers[:top]
    if format == "json":
        cells = ([str(x) if type(x) is Extreme else x for x in row] for row in rows)
        show_json([dict(zip(answers.columns, row, strict=True)) for row in cells])
    elif not answers.columns:
        show("yes" if answers else "no")
    elif format == "tsv":
        write_table(sys.stdout, answers.columns, rows)
    elif answers:
        short = cache(lambda cell: shorten(str(cell), answers.prefixes))
        show_table(answers.columns, (list(map(short, row)) for row in rows))
    else:
        note("No answers.")
    if answers.columns and len(rows) < len(answers):
        note(f"These are the first {len(rows):,} of {len(answers):,} answers.")


def _show_verdict(answers: "Answers") -> None:
    if not answers.differences:
        note(f"The same answers from {', '.join(answers.engines)}.")
        return
    for row, engines in list(answers.differences.items())[:EXAMPLES]:
        note(f"Only from {' and '.join(engines)}: {' '.join(map(str, row)) or 'yes'}")
    raise typer.Exit(1)
