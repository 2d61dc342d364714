"""A file as a stream of text, within the limits on size."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from kg2rules.encoders.source import File
from kg2rules.errors import InputError, LimitError, nearest

MB = 2**20
MAX_LINE = 4 * MB  # characters in a line of a table, or in a row that spans lines
MAX_SIZE = 32 * 1024 * MB  # characters in a file
MAX_EXPANSION = 250  # the part read of a compressed file may unpack to this many times its size,
FREE_SIZE = 16 * MB  # or to this size, whichever is more
MAX_NESTING = 100  # levels of JSON-LD and of XML

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"PAR1\x15": "a Parquet file. Save it as CSV, or pass a data frame from Python",
    b"\xfd7zXZ": "compressed with xz. Unpack it; only gzip is read directly",
    b"BZh91AY": "compressed with bzip2. Unpack it; only gzip is read directly",
}


def read_chunks(file: File) -> Iterator[str]:
    """The text, in pieces of any length. The file is read once, so it may be a pipe."""
    line = 1
    try:
        with open(file, "rb") as raw:
            start = raw.peek(8)
            for signature, kind in _NOT_TEXT.items():
                if start.startswith(signature):
                    raise InputError(f"{file} is {kind}.")
            packed = start.startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=raw) if packed else raw
            with io.TextIOWrapper(stream, file.charset or "utf-8", newline="") as text:
                chunk, total = text.read(MB).removeprefix("\ufeff"), 0
                while chunk:
                    total += len(chunk)
                    _check_size(file, total, raw.tell() if packed and raw.seekable() else total)
                    yield chunk
                    line += chunk.count("\n")
                    chunk = text.read(MB)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{file}, line {line}: the text is not {file.charset or 'UTF-8'}. Save it as UTF-8, or "
            "name its encoding with --charset (Windows programs write cp1252 or utf-16)."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{file} is a damaged or incomplete gzip file. Get it again.") from None
    except FileNotFoundError:
        raise InputError(_missing(file)) from None
    except IsADirectoryError:
        raise InputError(f"{file} is a folder. Name the files in it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None


def split_lines(file: File, chunks: Iterable[str]) -> Iterator[str]:
    """The lines of a table with their ends, which may be LF, CRLF or CR."""
    rest, number = "", 1
    for chunk in chunks:
        if "\0" in chunk:
            line = number + chunk.count("\n", 0, chunk.index("\0"))
            raise InputError(
                f"{file}, line {line}: a NUL character, which no name may hold. Remove it or, if "
                "the file is UTF-16, give --charset utf-16-le."
            )
        lines = io.StringIO(rest + chunk, newline="").readlines()
        if len(lines[0]) > MAX_LINE:
            raise LimitError(f"{file}, line {number}: over the limit of {MAX_LINE:,} characters.")
        rest = lines.pop()
        number += len(lines)
        yield from lines
    if rest:
        yield rest


def _check_size(file: File, unpacked: int, packed: int) -> None:
    if unpacked > MAX_SIZE:
        raise LimitError(f"{file} holds over {MAX_SIZE // MB:,} MB of text. Split it.")
    if unpacked > max(FREE_SIZE, MAX_EXPANSION * packed):
        raise LimitError(
            f"{file} unpacks to over {MAX_EXPANSION} times its size. If that is right, unpack it "
            "first."
        )


def _missing(file: File) -> str:
    if "://" in str(file):
        return f"{file} is an address, and only local files are read. Download it first."
    folder = Path(file).parent
    return f"{file} does not exist.{nearest(Path(file).name, (p.name for p in folder.glob('*')))}"
