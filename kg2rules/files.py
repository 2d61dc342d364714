"""Writing files so that a failure loses nothing. Every layer may import this module."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
def replacing_all(
    folder: PathLike, names: Sequence[str], inputs: Iterable[object] = ()
) -> Iterator[Path]:
    """Yield a temporary folder, whose files of these names move to ``folder`` if the block succeeds.

    Other files in ``folder`` are left alone. Ctrl-C waits until all have moved.
    """
    target, inputs, created = Path(folder), list(inputs), not os.path.lexists(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {target}: {error.strerror}.") from error
    try:
        for name in names:
            check_output(target / name, inputs)
        with _scratch_beside(target / names[0]) as scratch:
            yield scratch

            def move() -> None:
                for name in names:
                    (scratch / name).replace(target / name)

            with ThreadPoolExecutor(1) as uninterrupted:  # signals reach only the main thread
                uninterrupted.submit(move).result()
    finally:
        if created and not any(target.iterdir()):
            target.rmdir()


def write_text(path: PathLike, text: str) -> None:
    """Replace the file with this text, in UTF-8 and with its line ends as they are."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())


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
