"""Rows of delimited text: reading them as people save them, and writing them to read back."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TextIO

from kg2rules.encoders.source import SEPARATORS, File
from kg2rules.encoders.text import MAX_LINE, read_chunks, split_lines
from kg2rules.errors import InputError
from kg2rules.files import PathLike, replacing

SAMPLE = 200  # lines from which the layout is told
PREDICTIONS_HEADER = ("subject", "relation", "object", "score")

Row = tuple[int, list[str]]  # a line number, and the cells of the row that starts there

# What a spreadsheet would evaluate, unless an apostrophe precedes it. A signed number is harmless.
_FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]|\A\s|\s\Z')
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_OPENING = re.compile(' *"')


class Table(NamedTuple):
    """A table being read. ``rows`` is a stream of all that is not blank, titles and header too."""

    separator: str
    header: Row | None
    sample: list[Row]  # the first rows
    rows: Iterator[Row]


def read_table(path: PathLike, is_header: Callable[[list[str]], object]) -> Table:
    """A table whose header is the first row that passes the test; ``rows`` are those below it."""
    file = File.of(path)
    table = open_table(file, read_chunks(file), is_header)
    start = table.header[0] if table.header else 0
    return table._replace(rows=(row for row in table.rows if row[0] > start))


def open_table(
    file: File, chunks: Iterable[str], is_header: Callable[[list[str]], object], columns: int = 2
) -> Table:
    """Find the separator: the header's, or the given one, or one that yields so many columns."""
    lines = split_lines(file, chunks)
    blank = 0
    for first in lines:
        if first.strip():
            break
        blank += 1
    else:
        return Table("\t", None, [], iter(()))
    head = [first, *islice(lines, SAMPLE)]
    given = file.separator
    if declared := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', first):
        given, head[0] = given or declared[1], ""
    candidates = filter(None, [given, *SEPARATORS.values()])
    exact = first.rstrip("\r\n") == "\t".join(PREDICTIONS_HEADER)
    samples = {s: list(_rows(head, s, blank, exact)) for s in candidates}
    headers = {s: next((r for r in rows if is_header(r[1])), None) for s, rows in samples.items()}
    # Any sentence may look like a header when split at spaces, or at a comma that other rows lack.
    headed = (
        s for s, rows in samples.items() if headers[s] and s != " " and usual_width(rows)[0] > 1
    )
    separator = next(headed, None) or given or _likeliest(file, samples, columns)
    rows = _rows(chain(head, lines), separator, blank, exact)
    return Table(separator, headers[separator], samples[separator], rows)


def usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """The commonest number of cells, not counting empty ones at the end; and how often it is."""
    widths = Counter(filled_width(cells) for _, cells in rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((i for i, cell in enumerate(cells, 1) if cell), default=0)


def show_cells(cells: list[str]) -> str:
    """A row as a message quotes it."""
    text = ", ".join(map(repr, cells[:8]))
    return text if len(text) <= 160 and len(cells) <= 8 else text[:160] + "..."


def _likeliest(file: File, samples: dict[str, list[Row]], columns: int) -> str:
    """A tab or space is a separator by habit; commas, semicolons and bars have to compete."""
    shapes = {
        separator: usual_width(row for row in rows if not row[1][0].startswith("#"))
        for separator, rows in samples.items()
    }
    if shapes.get("\t", (0, 0))[0] > 1:
        return "\t"
    counts = {s: n for s, (width, n) in shapes.items() if width >= columns and s != " "}
    best = [s for s, n in counts.items() if n == max(counts.values())]
    if len(best) > 1:
        names = " or ".join(name for name, s in SEPARATORS.items() if s in best)
        raise InputError(f"{file}: the separator could be {names}. Say which with --separator.")
    if best:
        return best[0]
    # "Ann Lee,likes Bob" is more likely two cells than three.
    narrow = [s for s, (width, _) in shapes.items() if width > 1 and s != " "]
    return narrow[0] if narrow and shapes[narrow[0]][1] == len(samples[" "]) > 1 else " "


def _rows(lines: Iterable[str], separator: str, skipped: int, exact: bool) -> Iterator[Row]:
    """Split lines into cells.

    The csv module will not do: it cannot trim bare cells and leave quoted ones, and it drops the
    quotes of a name like ``"Blue" Note``, or runs on to the end of the file after ``"Blue``.
    """
    numbered = enumerate(lines, skipped + 1)
    ahead: deque[tuple[int, str]] = deque()  # lines looked at in search of a closing quote

    def following() -> Iterator[str]:
        yield from [line for _, line in ahead]
        for item in numbered:
            ahead.append(item)
            yield item[1]

    while item := ahead.popleft() if ahead else next(numbered, None):
        number, line = item
        if '"' in line:
            cells, extra = _split_quoted(line, following(), separator, exact)
            for _ in range(extra):
                ahead.popleft()
        elif separator == " ":
            cells = [cell for cell in line.strip().replace("\t", " ").split(" ") if cell]
        else:
            cells = list(map(str.strip, line.split(separator)))
        if any(cells):
            if "'" in line or '"' in line:
                cells = [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]
            yield number, cells


def _split_quoted(
    line: str, following: Iterator[str], separator: str, exact: bool
) -> tuple[list[str], int]:
    """The cells of a row, and the number of further lines that it takes.

    Quotes that do not enclose a whole cell are part of the name.
    """
    end_of_cell = re.compile(rf"[ \r\n]*(\Z|{re.escape(separator)})")
    cells: list[str] = []
    later: list[str] = []
    position = extra = 0
    while position <= len(line):
        if opening := _OPENING.match(line, position):
            pieces, last, start, size = [], line, opening.end(), len(line)
            while (end := _end_of_quoted(last, start)) == len(last) and size <= MAX_LINE:
                pieces.append(last[start:])
                if extra + len(pieces) > len(later):
                    later.append(next(following, ""))
                last, start = later[extra + len(pieces) - 1], 0
                size += len(last) or MAX_LINE
            closing = end_of_cell.match(last, end + 1) if end < len(last) else None
            spanned = later[extra : extra + len(pieces)]
            if closing and (exact or not _are_rows(line, spanned)):
                cells.append("".join([*pieces, last[start:end]]).replace('""', '"'))
                line, extra = last, extra + len(pieces)
                position = closing.end() + (not closing[1])
                continue
        end = line.find(separator, position)
        end = len(line) if end < 0 else end
        if (cell := line[position:end].strip()) or separator != " ":
            cells.append(cell)
        position = end + 1
    return cells, extra


def _end_of_quoted(line: str, start: int) -> int:
    match = _INSIDE_QUOTES.match(line, start)
    return match.end() if match else start


def _are_rows(line: str, spanned: list[str]) -> bool:
    """Whether lines between two stray quotes are tab-separated rows of their own."""
    tabs = line.count("\t")
    return bool(spanned) and tabs > 1 and all(s.count("\t") == tabs for s in spanned if s.strip())


def write_table(
    output: PathLike | TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> int:
    """Stream rows as TSV to a path or an open file, and return their number.

    A cell that a spreadsheet would evaluate gets an apostrophe in front, which the reader removes.
    """
    if not hasattr(output, "write"):
        with replacing(output) as path, open(path, "w", encoding="utf-8", newline="") as stream:
            return write_table(stream, header, rows)
    count = -1
    for row in chain([header], rows):
        output.write("\t".join([_escape(str(cell)) for cell in row]) + "\n")
        count += 1
    return count


def _escape(cell: str) -> str:
    if _FORMULA.match(cell):
        cell = "'" + cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
