"""The entry point: lists the commands, and turns each accident into one line and a status."""

import logging
import os
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import typer

from kg2rules.cli.console import note
from kg2rules.errors import Kg2RulesError, Kg2RulesWarning

# Each command is the function of that name in the module of that name.
COMMANDS = "run info train predict evaluate extract check why paths concepts query report"

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _about() -> None:
    """Complete a knowledge graph, and get Datalog rules that derive exactly the predictions."""


for name in COMMANDS.split():
    if find_spec(f"kg2rules.cli.{name}"):
        app.command()(getattr(import_module(f"kg2rules.cli.{name}"), name))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main() -> None:
    """Exit with 0 when done, 1 when a check found a difference, and 2 on bad input."""
    logger = logging.getLogger("kg2rules")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)
    warnings.simplefilter("default", Kg2RulesWarning)
    warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
    try:
        try:
            app(prog_name="kg2rules")
        finally:
            sys.stdout.flush()
    except Kg2RulesError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        note("Error: out of memory.")
        sys.exit(2)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        note(f"Error: {error}")
        sys.exit(2)
