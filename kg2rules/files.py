"""Writing files so that a failure loses nothing. Every layer may import this module."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kg2rules.errors import OutputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that is one of the inputs or cannot be written."""
    target = Path(path)
    if target.is_dir():
        raise OutputError(f"{target} is a folder. Name a file to write.")
    for source in inputs:
        is_file = isinstance(source, str | os.PathLike) and os.path.exists(source)
        if is_file and target.exists() and target.samefile(str(source)):
            raise OutputError(f"{target} is also an input. Name another file to write.")
    with _scratch_beside(target):
        pass


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of ``path`` if the block succeeds."""
    target = Path(path)
    with _scratch_beside(target) as scratch:
        yield scratch / target.name
        (scratch / target.name).replace(target.resolve())


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    if target.exists() and not target.is_file():
        raise OutputError(f"{target} is not a regular file. Name a file to write.")
    try:
        folder = target.resolve().parent
        with tempfile.TemporaryDirectory(prefix=".kg2rules-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
