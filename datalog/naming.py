"""Distinct, readable predicates for the names of a graph."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from anyascii import anyascii

from kg2rules.datalog.tables import TABLES

LEARNED = "new_"  # starts the head of each learned rule
RESERVED = frozenset({"not", "predicted", "entity", "linked", *TABLES})

_MAX_LENGTH = 60
_NOISE = {"http", "https", "urn", "www", "com", "org", "net", "ns"}


def predicate_names(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """One predicate for each name, all distinct even if names repeat or case is ignored.

    A predicate is the last part of its name. Where that is not enough, the earlier word that best
    sets it apart goes in front: ``foaf_name`` and ``schema_name``. Beside the relation ``author``,
    the class ``Author`` is ``is_author``. None is reserved or starts with ``new_``.
    """
    taken = Names({*RESERVED, *reserved})
    parts = {name: _parts(name) for name in names}
    small = {last for _, last in parts.values() if last[0].islower()}
    rivals: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, (context, last) in parts.items():
        lowered = last[0].lower() + last[1:]
        stem = f"is_{lowered}" if last != lowered and lowered in small else last
        rivals[stem.lower() if stem.isupper() else stem[0].lower() + stem[1:]][name] = context
    stems = {}
    for stem, group in rivals.items():
        uses = Counter(word for context in group.values() for word in set(context))
        for name, context in group.items():
            telling = [word for word in context[::-1] if uses[word] < len(group) or stem in taken]
            front = [min(telling, key=uses.__getitem__)] if telling else []
            stems[name] = _identifier("_".join([*front, stem]))
    return [taken.fresh(stems[name]) for name in names]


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


def _parts(name: str) -> tuple[list[str], str]:
    """The words before the last part of the name, and that part."""
    *first, last = [word for part in re.split(r"[/#:]", name) if (word := _ascii(part))] or ["r"]
    words = [word for part in first for word in part.lower().split("_")]
    return [word for word in words if word not in _NOISE and not word.isdigit()], last


def _identifier(word: str) -> str:
    if word[0].isdigit() or f"{word}_".lower().startswith(LEARNED):
        word = f"r_{word}"
    return word[:_MAX_LENGTH].rstrip("_")


def _ascii(text: str) -> str:
    """The text in Latin letters, as words of letters and digits joined by _."""
    return "_".join(re.findall("[A-Za-z0-9]+", anyascii(text)))
