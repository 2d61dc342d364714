"""Which columns of a table hold subject, relation and object."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from kg2rules.encoders.graph import Statements
from kg2rules.encoders.source import File
from kg2rules.encoders.tables import Table, show_cells, usual_width
from kg2rules.errors import InputError, Kg2RulesWarning

# Headings of each column, the most telling first.
RELATION_WORDS = "predicate relation relationship property verb rel pred"
_ENDINGS = ("", "id", "entity", "node", "name", "label")
_HEADINGS = [
    [word + ending for word in words.split() for ending in endings]
    for words, endings in [
        ("subject head subj source src from start node1 entity1", _ENDINGS),
        (RELATION_WORDS, (*_ENDINGS, "type")),
        ("object tail obj target dst to end node2 entity2 destination", _ENDINGS),
    ]
]
VAGUE_WORDS = "edge edgetype edgelabel type label"  # a relation, if there is only one such column
_ENOUGH = 20  # rows from which the contents of a column say what it is


def find_columns(header: Sequence[object]) -> list[int] | None:
    """The positions of subject, relation and object, if the header names all three."""
    found = _named_columns(header)
    return found if len(found) == 3 else None


def _named_columns(header: Sequence[object]) -> list[int]:
    names = [re.sub(r"[\W_]", "", str(cell)).lower() for cell in header]
    present = set(names)
    for letters in ("spo", "sro", "hrt"):
        if set(letters) <= present:
            return [names.index(letter) for letter in letters]
    best = [next((word for word in words if word in present), None) for words in _HEADINGS]
    if not best[1] and len(vague := present.intersection(VAGUE_WORDS.split())) == 1:
        best[1] = vague.pop()
    return [names.index(word) for word in best if word]


def header_columns(file: File, cells: list[str]) -> list[int] | None:
    """The columns that this row gives as a header: those asked for by name, or the known ones."""
    asked = [name.casefold() for name in file.column_names]
    names = [cell.casefold() for cell in cells]
    if asked and not _are_numbers(asked) and set(asked) <= set(names):
        return [names.index(name) for name in asked]
    return find_columns(cells)


def _are_numbers(names: list[str]) -> bool:
    return all(re.fullmatch("[0-9]{1,6}", name) for name in names)


def unnamed_columns(file: File, table: Table) -> list[int]:
    """The columns of a table in which no header was recognised."""
    rows = [row for row in table.sample if not row[1][0].startswith("#")] or table.sample
    (line, first), (width, _) = rows[0], usual_width(rows)
    if file.columns:
        if _are_numbers(file.column_names):
            return [int(number) - 1 for number in file.column_names]
        raise InputError(
            f"{file} has no header with the columns {file.columns}. "
            f"Line {line} has {show_cells(first)}."
        )
    others = {cell for _, cells in rows[1:] for cell in cells}
    if len(_named_columns([cell for cell in first if cell not in others])) == 2 and others:
        raise InputError(
            f"{file}, line {line}: the header {show_cells(first)} does not say which columns hold "
            "subject, relation and object. Name them, in that order, with --columns."
        )
    if width > 3:
        full = [cells for _, cells in rows if len(cells) >= width]
        distinct = [len({cells[i] for cells in full}) for i in range(3)]
        headed = others.isdisjoint(first) and 2 * distinct[1] <= len(full)
        if table.separator == " " or headed or distinct[1] > min(distinct[0], distinct[2]):
            raise InputError(
                f"{file} has {width} columns and no header that names subject, relation and "
                f"object. Line {line} has {show_cells(first)}. Choose three with --columns, by "
                "name or as in --columns 1,2,3; or give another --separator."
            )
        _warn(f"{file} has no header, so the first 3 of its {width} columns were read. --columns "
              "chooses others.")  # fmt: skip
    return [0, 1, 2]


def check_guess(file: File, statements: Statements) -> None:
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
        bipartite = relation == 2 and 4 * distinct[1] > len(rows) > 1000
        if few and apart and (2 * shared > distinct[1] or bipartite):
            raise InputError(
                f"{file} has no header, and column {relation + 1} looks more like the relation "
                f"than column 2. Give --columns {columns} if it is, and --columns 1,2,3 if not."
            )
    first = [terms[i] for i in rows[0]]
    words = all(re.fullmatch(r"[^\W\d][^\d/]*\d?", cell) for cell in first)
    if words and np.sum(counts, axis=0)[rows[0]].max() == 1 and 2 * distinct[1] <= len(rows):
        _warn(
            f"{file}: the first row, {show_cells(first)}, was read as a triple, though it shares "
            f"no name with any other. If it is a header, give --columns {','.join(first)}."
        )


def _warn(message: str) -> None:
    warnings.warn(message, Kg2RulesWarning, stacklevel=2)
