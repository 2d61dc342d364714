"""The entry point: lists the commands, and turns each accident into one line and a status."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from kg2rules.cli.console import note, show
from kg2rules.errors import Kg2RulesError, Kg2RulesWarning

# Each command is the function of that name in the module of that name.
COMMANDS = "run info train predict evaluate extract check why paths concepts query report"

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Stopped(BaseException):
    """A reason and an exit status, on their way past typer, which would exit in silence."""


@contextmanager
def _stoppable() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        raise _Stopped("Interrupted.", 130) from None
    except BrokenPipeError:
        raise _Stopped("Stopped: the output's pipe was closed.", 141) from None


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"kg2rules {version('kg2rules')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Complete a knowledge graph, and get Datalog rules that derive exactly the predictions."""


for name in COMMANDS.split():
    app.command()(_stoppable()(getattr(import_module(f"kg2rules.cli.{name}"), name)))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main() -> None:
    """Exit with 0 when done, 1 when a check found a difference, and 2 on bad input."""
    # Threads that spin while they wait make training several times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    logger = logging.getLogger("kg2rules")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)
    warnings.simplefilter("default", Kg2RulesWarning)
    warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
    # What goes to a file or a pipe is UTF-8, like the files that we write and read.
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # or the last collection walks all of torch
    before = signal.signal(signal.SIGTERM, _terminated)  # so that temporary files are removed
    try:
        app(prog_name="kg2rules")
    except _Stopped as stop:
        _exit(*stop.args)
    except MemoryError:
        _exit("Error: out of memory.", 2)
    except Kg2RulesError as error:
        _exit(f"Error: {error}", 2)
    except OSError as error:
        _exit(f"Error: {error.filename or 'the output'}: {error.strerror or error}.", 2)
    finally:
        signal.signal(signal.SIGTERM, before)


def _terminated(*_: object) -> NoReturn:
    raise _Stopped("Terminated.", 143)


def _exit(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        note(message)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
