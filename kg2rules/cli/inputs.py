"""The arguments that name graph files, and the options that say how to read them."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

import typer

from kg2rules.encoders.source import FORMATS, File

_GRAPHS = typer.Argument(
    metavar="GRAPH...", parser=File, help="RDF files or tables of triples, plain or gzipped."
)
GraphArgument = Annotated[list[File], _GRAPHS]
OptionalGraphArgument = Annotated[list[File] | None, _GRAPHS]

# Each field of File, with its option.
_OPTIONS = {
    "format": ("--input-format", "NAME", f"{', '.join(FORMATS)} [default: by extension]."),
    "charset": ("--charset", "NAME", "Encoding of the input files [default: utf-8]."),
    "separator": ("--separator", "CHAR", "Between a table's cells, such as ; or tab."),
    "columns": ("--columns", "S,P,O", "A table's three columns, by name or number."),
    "context": ("--context", "FILE", "A local copy of a remote JSON-LD context."),
    "base": ("--base", "IRI", "The base of relative IRIs."),
}


def triples_option(text: str, *names: str) -> Any:
    """An option of type ``File`` (or a list of them) that names a file of triples."""
    return typer.Option(*names, metavar="FILE", parser=File, help=text)


def as_arguments(files: list[File]) -> list[str]:
    """These files and their reading options, for a command line to suggest."""
    options = [(flag, getattr(files[0], field)) for field, (flag, _, _) in _OPTIONS.items()]
    return [*map(str, files), *(f"{flag}={value}" for flag, value in options if value is not None)]


def reads_graphs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. They reach it as settings of its ``File`` arguments."""

    @wraps(command)
    def reading(**arguments: Any) -> None:
        settings = {field: arguments.pop(f"read_{field}") for field in _OPTIONS}

        def settle(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(settle, value))
            return replace(value, **settings) if isinstance(value, File) else value

        command(**{name: settle(value) for name, value in arguments.items()})

    added = [
        inspect.Parameter(
            f"read_{field}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(flag, metavar=metavar, help=text)],
        )
        for field, (flag, metavar, text) in _OPTIONS.items()
    ]
    signature = inspect.signature(command)
    signature = signature.replace(parameters=[*signature.parameters.values(), *added])
    reading.__signature__ = signature  # type: ignore[attr-defined]
    reading.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return reading
