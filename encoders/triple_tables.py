"""Tables of triples: which rows are data, and which names are one."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from kg2rules.encoders.columns import check_guess, header_columns, unnamed_columns
from kg2rules.encoders.graph import Statements, Triple
from kg2rules.encoders.source import SEPARATORS, File
from kg2rules.encoders.tables import (
    PREDICTIONS_HEADER,
    Table,
    filled_width,
    open_table,
    show_cells,
    usual_width,
)
from kg2rules.errors import InputError, Kg2RulesWarning


def read_triple_table(file: File, chunks: Iterable[str]) -> Statements:
    """The triples of a table. Every cell is a name; a table has no literals."""
    table = open_table(file, chunks, partial(header_columns, file), columns=3)
    if not table.sample:
        return Statements.of([])
    columns = header_columns(file, table.header[1]) if table.header else None
    if columns and table.header and table.separator == " " and table.header[1][0] == "#":
        table, columns = table._replace(header=None), [i - 1 for i in columns]
    elif columns and not file.columns and _header_is_data(table, columns[1]):
        table, columns = table._replace(header=None), None
    statements = Statements.of(_triples(file, table, columns or unnamed_columns(file, table)))
    if not columns and not file.columns:
        check_guess(file, statements)
    if not table.header or tuple(table.header[1]) != PREDICTIONS_HEADER:
        _unify_spellings(file, statements)
    return statements


def _header_is_data(table: Table, relation: int) -> bool:
    """Whether a row like ``h r t``, or a late ``source type target``, is a triple after all."""
    line, header = table.header or (0, [])
    doubtful = len(header[relation]) == 1 or line > table.sample[0][0]
    others = (cells for _, cells in table.sample if cells != header and len(cells) == len(header))
    return doubtful and any(cells[relation] == header[relation] for cells in others)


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
                f"{show_cells(cells)}. {advice}, or give another --separator."
            )
    if incomplete:
        problem = f"an empty subject, relation or object (the first on line {incomplete[0]})"
        if not kept:
            raise InputError(f"{file}: every row has {problem}. Choose others with --columns.")
        message = f"{file}: left out {len(incomplete):,} row(s) with {problem}."
        warnings.warn(message, Kg2RulesWarning, stacklevel=2)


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
        warnings.warn(
            f"{file}: {alike[0][0]!r} and {alike[0][1]!r} were read as different names. "
            "If they are one, spell them alike.",
            Kg2RulesWarning,
            stacklevel=2,
        )


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
