"""Names for blank nodes that are the same from run to run."""

import re
import zlib
from collections.abc import Sequence
from itertools import count

import numpy as np

from kg2rules.encoders.graph import Ids, Statements

_RANDOM_LABEL = re.compile("_:[0-9a-f]{20,32}")  # what the parser makes of [] and of lists
_ROUNDS = 8


def name_anonymous(terms: list[str], rows: Ids) -> None:
    """Rename, in place, the nodes that the file leaves unlabelled to _:b1, _:b2 and so on.

    They are numbered by a hash of their surroundings (colour refinement), so that the order of
    statements does not matter. Nodes that look alike for several steps stay in file order.
    """
    nodes = [i for i, term in enumerate(terms) if term[:1] == "_" and _RANDOM_LABEL.fullmatch(term)]
    if not nodes:
        return
    colour = np.array([zlib.crc32(term.encode()) for term in terms], np.uint64)
    colour[nodes] = 0
    rows = np.unique(rows[np.isin(rows, nodes).any(axis=1)], axis=0)
    for _ in range(_ROUNDS):
        statement: Ids = np.zeros(len(rows), np.uint64)
        for column in rows.T:
            statement = _mix(statement + colour[column])
        total = colour.copy()
        for place, column in enumerate(rows.T):
            np.add.at(total, column, _mix(statement + np.uint64(place)))
        colour[nodes] = total[nodes]
    taken = set(terms)
    labels = (label for n in count(1) if (label := f"_:b{n}") not in taken)
    for i in np.argsort(colour[nodes], kind="stable"):
        terms[nodes[i]] = next(labels)


def _mix(values: Ids) -> Ids:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))


def keep_apart(files: Sequence[Statements]) -> None:
    """Rename, in place, each blank node whose label an earlier file used: _:x becomes _:x-2."""
    if len(files) < 2:
        return
    blanks = [[i for i, term in enumerate(file.terms) if term[:2] == "_:"] for file in files]
    taken = {file.terms[i] for file, nodes in zip(files, blanks, strict=True) for i in nodes}
    seen: set[str] = set()
    for number, (file, nodes) in enumerate(zip(files, blanks, strict=True), 1):
        for i in nodes:
            if (label := file.terms[i]) in seen:
                while label in taken:
                    label += f"-{number}"
                taken.add(label)
                file.terms[i] = label
            seen.add(label)
