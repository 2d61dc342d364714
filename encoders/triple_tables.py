"""Tables of triples: which columns hold them, and which rows are data."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from kg2rules.encoders.graph import Statements, Triple
from kg2rules.encoders.source import SEPARATORS, File
from kg2rules.encoders.tables import (
    PREDICTIONS_HEADER,
    Table,
    filled_width,
    open_table,
    usual_width,
)
from kg2rules.errors import InputError, Kg2RulesWarning

# Column names, the most telling first.
RELATION_WORDS = "predicate relation relationship property rel pred edge type label"
_WORDS = (
    "subject head source subj src from start node1 entity1",
    RELATION_WORDS,
    "object tail target obj dst to end node2 entity2 destination",
)
_HEADINGS = [
    {word + ending: None for ending in ("", "id", "entity", "node", "type", "name", "label")
     for word in words.split() if ending != "type" or words == RELATION_WORDS}
    for words in _WORDS
]  # fmt: skip
_ENOUGH = 20  # rows from which the contents of a column say what it is


def find_columns(header: Sequence[object]) -> list[int] | None:
    """The positions of subject, relation and object, if the header names all three."""
    found = _named_columns(header)
    return found if len(found) == 3 else None


def _named_columns(header: Sequence[object]) -> list[int]:
    names = [re.sub(r"[\W_]", "", str(cell)).lower() for cell in header]
    for letters in ("spo", "sro", "hrt"):
        if set(letters) <= set(names):
            return [names.index(letter) for letter in letters]
    present = set(names)
    best = [next((word for word in words if word in present), None) for words in _HEADINGS]
    return [names.index(word) for word in best if word]


def read_triple_table(file: File, chunks: Iterable[str]) -> Statements:
    """The triples of a table. Every cell is a name; a table has no literals."""
    asked = [name.casefold() for name in file.column_names]

    def header_columns(cells: list[str]) -> list[int] | None:
        names = [cell.casefold() for cell in cells]
        if asked and not _are_numbers(asked) and set(asked) <= set(names):
            return [names.index(name) for name in asked]
        return find_columns(cells)

    table = open_table(file, chunks, header_columns, columns=3)
    if not table.sample:
        return Statements.of([])
    if table.header:
        columns = header_columns(table.header[1]) or []
        if table.separator == " " and table.header[1][0] == "#":
            table, columns = table._replace(header=None), [i - 1 for i in columns]
    else:
        columns = _unnamed_columns(file, table)
    statements = Statements.of(_triples(file, table, columns))
    if not table.header and not asked:
        _check_guess(file, statements)
    if not table.header or tuple(table.header[1]) != PREDICTIONS_HEADER:
        _unify_spellings(file, statements)
    return statements


def _are_numbers(names: list[str]) -> bool:
    return all(re.fullmatch("[0-9]{1,6}", name) for name in names)


def _unnamed_columns(file: File, table: Table) -> list[int]:
    """The columns of a table in which no header was recognised."""
    rows = [row for row in table.sample if not row[1][0].startswith("#")] or table.sample
    (line, first), (width, _) = rows[0], usual_width(rows)
    if file.columns:
        if _are_numbers(file.column_names):
            return [int(number) - 1 for number in file.column_names]
        raise InputError(
            f"{file} has no header with the columns {file.columns}. Line {line} has {_show(first)}."
        )
    others = {cell for _, cells in rows[1:] for cell in cells}
    if len(_named_columns([cell for cell in first if cell not in others])) == 2 and others:
        raise InputError(
            f"{file}, line {line}: the header {_show(first)} does not say which columns hold "
            "subject, relation and object. Name them, in that order, with --columns."
        )
    if width > 3:
        full = [cells for _, cells in rows if len(cells) >= width]
        distinct = [len({cells[i] for cells in full}) for i in range(3)]
        if table.separator == " " or distinct[1] > min(distinct[0], distinct[2]):
            raise InputError(
                f"{file} has {width} columns and no header that names subject, relation and "
                f"object. Line {line} has {_show(first)}. Choose three with --columns, by name or "
                "as in --columns 1,2,3; or give another --separator."
            )
        _warn(f"{file} has no header, so the first 3 of its {width} columns were read. --columns "
              "chooses others.")  # fmt: skip
    return [0, 1, 2]


def _triples(file: File, table: Table, columns: list[int]) -> Iterator[Triple]:
    """The chosen cells of each row, without header, titles and comments."""
    pick: Any = itemgetter(*columns)
    needed = max(columns) + 1
    header_line, header = table.header or (0, None)
    data = (row for row in table.sample if not row[1][0].startswith("#"))
    width = max(needed, filled_width(header) if header else usual_width(data)[0])
    seen = Counter(cell for _, cells in table.sample for cell in cells)
    spaced = table.separator == " "
    incomplete, kept = [], False
    for line, cells in table.rows:
        if cells == header or (spaced and cells[0] == "#"):
            continue
        fits = len(cells) == width or (len(cells) >= needed and not any(cells[width:]))
        triple = pick(cells) if fits else ("", "", "")
        if line < header_line and not (all(triple) and any(seen[name] > 1 for name in triple)):
            continue  # A title. Data above the header is what sorting a file leaves.
        if all(triple):
            kept = True
            yield triple
        elif cells[0].startswith(("#", "```")):
            continue
        elif fits:
            incomplete.append(line)
        else:
            names = {separator: name for name, separator in SEPARATORS.items()}
            advice = (
                "Put quotes around a name that holds the separator"
                if len(cells) > width
                else "A row needs a subject, a relation and an object. Fix or remove the line"
            )
            raise InputError(
                f"{file}, line {line}: expected {width} cells separated by "
                f"{names.get(table.separator, table.separator)}, found {len(cells)}: "
                f"{_show(cells)}. {advice}, or give another --separator."
            )
    if incomplete:
        problem = f"an empty subject, relation or object (the first on line {incomplete[0]})"
        if not kept:
            raise InputError(f"{file}: every row has {problem}. Choose others with --columns.")
        _warn(f"{file}: left out {len(incomplete):,} row(s) with {problem}.")


def _check_guess(file: File, statements: Statements) -> None:
    """Look for signs that a table is not subject, relation, object from its first row on."""
    rows, terms = statements.rows, statements.terms
    if not len(rows):
        return
    counts = [np.bincount(column, minlength=len(terms)) for column in rows.T]
    distinct = [np.count_nonzero(count) for count in counts]
    for relation, other, columns in ((2, 0, "1,3,2"), (0, 2, "2,1,3")):
        # The middle column holds entities if it shares its names with another column.
        shared = np.count_nonzero((counts[1] > 0) & (counts[other] > 0))
        apart = not counts[relation][(counts[1] > 0) | (counts[other] > 0)].any()
        few = 2 * distinct[relation] <= distinct[1] and len(rows) >= _ENOUGH
        if few and apart and (2 * shared > distinct[1] or 4 * distinct[1] > len(rows) > 1000):
            raise InputError(
                f"{file} has no header, and column {relation + 1} looks more like the relation "
                f"than column 2. Give --columns {columns} if it is, and --columns 1,2,3 if not."
            )
    if np.sum(counts, axis=0)[rows[0]].max() == 1 and 2 * distinct[1] <= len(rows):
        first = [terms[i] for i in rows[0]]
        _warn(
            f"{file}: the first row, {_show(first)}, was read as a triple, though it shares no "
            f"name with any other. If it is a header, give --columns {','.join(first)}."
        )


def _unify_spellings(file: File, statements: Statements) -> None:
    """Merge names that Unicode calls the same text, and point out those that only look alike."""
    terms = statements.terms
    foreign = [i for i, term in enumerate(terms) if not term.isascii()]
    spellings = Counter(unicodedata.normalize("NFC", terms[i]) for i in foreign)
    for i in foreign:
        if spellings[composed := unicodedata.normalize("NFC", terms[i])] > 1:
            terms[i] = composed
    known = set(terms) if foreign else set()
    alike = [(terms[i], _plain(terms[i])) for i in foreign]
    alike = [(name, plain) for name, plain in alike if plain != name and plain in known]
    relations: dict[str, str] = {}
    for i in np.flatnonzero(np.bincount(statements.rows[:, 1])).tolist():
        twin = relations.setdefault(_plain(terms[i]).casefold().rstrip("."), terms[i])
        if twin != terms[i]:
            alike.append((twin, terms[i]))
    if alike:
        _warn(
            f"{file}: {alike[0][0]!r} and {alike[0][1]!r} were read as different names. "
            "If they are one, spell them alike."
        )


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")


def _show(cells: list[str]) -> str:
    text = ", ".join(map(repr, cells[:8]))
    return text if len(text) <= 160 and len(cells) <= 8 else text[:160] + "..."


def _warn(message: str) -> None:
    warnings.warn(message, Kg2RulesWarning, stacklevel=2)
