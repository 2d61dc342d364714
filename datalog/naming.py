"""Distinct, readable predicates for the names of a graph."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from anyascii import anyascii

from kg2rules.datalog.tables import TABLES

LEARNED = "new_"  # starts the head of each learned rule
RESERVED = frozenset({"not", "predicted", "entity", "linked", *TABLES})

_MAX_LENGTH = 60
_MAX_PARTS = 4
_NOISE = {"http", "https", "urn", "www", "com", "org", "net", "ns"}


def predicate_names(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """One predicate for each name, all distinct even if names repeat or case is ignored.

    A predicate is the last part of its name, with earlier parts where that is not enough:
    ``foaf_name`` and ``schema_name``. Beside the relation ``author``, the class ``Author`` is
    ``is_author``. None is reserved or starts with ``new_``.
    """
    taken = Names({*RESERVED, *reserved})
    parts = {name: _parts(name) for name in names}
    small = {found[-1] for found in parts.values() if found[-1][0].islower()}
    options = {name: _candidates(found, small) for name, found in parts.items()}
    for _ in range(_MAX_PARTS):
        rivals = defaultdict(set)  # those with the same longest form gain nothing by growing
        for candidates in options.values():
            rivals[candidates[0].lower()].add(candidates[-1].lower())
        for candidates in options.values():
            first = candidates[0]
            if len(candidates) > 1 and (len(rivals[first.lower()]) > 1 or first in taken):
                candidates.pop(0)
    return [taken.fresh(options[name][0]) for name in names]


class Names:
    """The names in use, which hands out others. Case is ignored, as SQL ignores it."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}
        self._numbers: dict[str, count[int]] = {}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._taken

    def fresh(self, stem: str) -> str:
        """The stem if it is free, or else the stem with a number."""
        name = stem
        while name in self:
            name = f"{stem}_{next(self._numbers.setdefault(stem, count(2)))}"
        self._taken.add(name.lower())
        return name


def _parts(name: str) -> list[str]:
    return [word for part in re.split(r"[/#:]", name) if (word := _ascii(part))] or ["r"]


def _candidates(parts: list[str], small: set[str]) -> list[str]:
    """The last part of a name, the last two parts, and so on."""
    last = parts[-1]
    if last[0].isupper() and (lowered := last[0].lower() + last[1:]) in small:
        last = f"is_{lowered}"
    context = [word for part in parts[:-1] for word in part.split("_")]
    context = [word for word in context if word not in _NOISE and re.search("[A-Za-z]", word)]
    sizes = range(min(len(context) + 1, _MAX_PARTS))
    return [_identifier("_".join([*context[len(context) - n :], last])) for n in sizes]


def _identifier(word: str) -> str:
    word = word.lower() if word.isupper() else word[0].lower() + word[1:]
    if word[0].isdigit() or f"{word}_".lower().startswith(LEARNED):
        word = f"r_{word}"
    return word[:_MAX_LENGTH].rstrip("_")


def _ascii(text: str) -> str:
    """The text in Latin letters, as words of letters and digits joined by _."""
    return "_".join(re.findall("[A-Za-z0-9]+", anyascii(text)))
