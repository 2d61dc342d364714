"""Writing files so that a failure loses nothing. Every layer may import this module."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from kg2rules.errors import OutputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that is one of the inputs or cannot be written."""
    target = Path(path)
    if str(path) in ("-", "/dev/stdout", "/dev/stderr"):  # replacing it would undo a shell's >>
        raise OutputError(f"{path} is not a regular file. Name a file to write.")
    with _scratch_for(target):
        if any(same_file(target, source) for source in _paths(inputs)):
            raise OutputError(f"{target} is also an input. Name another output.")


def check_outputs(paths: Iterable[PathLike | None], inputs: Sequence[object] = ()) -> None:
    """As ``check_output`` for each path that is given, and refuse two that are one file."""
    seen = set()
    for path in filter(None, paths):
        check_output(path, inputs)
        if (real := os.path.realpath(path)) in seen:
            raise OutputError(f"{path} is named for two outputs. Give each its own file.")
        seen.add(real)


def same_file(path: PathLike, other: object) -> bool:
    """Whether the other thing is a path to the same existing file, perhaps through a link."""
    with suppress(OSError, ValueError):
        return isinstance(other, str | os.PathLike) and os.path.samefile(path, other)
    return False


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of ``path`` if the block succeeds."""
    target = Path(path)
    with _scratch_for(target) as scratch:
        yield scratch / target.name
        _move(scratch / target.name, target.resolve())


@contextmanager
def replacing_all(
    folder: PathLike,
    names: Sequence[str],
    inputs: Sequence[object] = (),
    obsolete: Sequence[str] = (),
) -> Iterator[Path]:
    """Yield a temporary folder, whose named files move to ``folder`` if the block succeeds.

    The ``obsolete`` files go then, and others stay. Ctrl-C waits until all have moved.
    """
    target, created = Path(folder), not os.path.lexists(folder)

    def move() -> None:
        for name in obsolete:
            (target / name).unlink(missing_ok=True)
        for name in names:
            _move(scratch / name, target / name)

    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {target}: {error.strerror}.") from error
    try:
        for name in [*names, *obsolete]:
            check_output(target / name, inputs)
        with _scratch_in(target, target) as scratch:
            try:
                yield scratch
            except OutputError as error:  # it names a file that the user has never heard of
                raise OutputError(str(error).replace(str(scratch), str(target))) from error
            with ThreadPoolExecutor(1) as uninterrupted:  # signals reach only the main thread
                uninterrupted.submit(move).result()
    finally:
        if created and not any(target.iterdir()):
            target.rmdir()


def write_text(path: PathLike, text: str) -> None:
    """Replace the file with this text, in UTF-8 and with its line ends as they are."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())


def _paths(inputs: Iterable[object]) -> Iterator[object]:
    """The paths among inputs and lists of inputs, and the context files that come with them."""
    for given in inputs:
        for source in given if isinstance(given, list | tuple | set) else [given]:
            if isinstance(source, str | os.PathLike):
                yield from (source, getattr(source, "context", None))


def _move(source: Path, target: Path) -> None:
    with suppress(OSError):  # a file that was private stays so
        source.chmod(target.stat().st_mode & 0o777)
    source.replace(target)


@contextmanager
def _scratch_for(target: Path) -> Iterator[Path]:
    if os.path.exists(target) and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise OutputError(f"{target} is {kind}. Name a file to write.")
    with _scratch_in(Path(os.path.realpath(target)).parent, target) as scratch:
        (scratch / target.name).touch()  # fails for a name that is too long
        (scratch / target.name).unlink()
        yield scratch


@contextmanager
def _scratch_in(folder: Path, target: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".kg2rules-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        reason = error.strerror or error if os.path.isdir(folder) else "its folder does not exist"
        raise OutputError(f"Cannot write {target}: {reason}.") from error
