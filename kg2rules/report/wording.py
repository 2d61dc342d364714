"""Names and facts in words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

from kg2rules.encoders.names import Prefixes, is_iri, local_name, parse_literal, shorten

MAX_NAME = 200  # characters shown

_VERBS = "is are was were has have had can may born wrote won made led met sold built owns same"
_PREPOSITIONS = "of in on at by to for from with about as under"


def visible(text: str) -> str:
    """The text with control characters spelled out, since XML cannot hold them."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cn", "Cs")
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def clipped(text: str, limit: int = MAX_NAME) -> str:
    """The text, cut to the limit."""
    return text if len(text) <= limit else text[: limit - 1] + "\u2026"


class Wording:
    """Labels for terms. Relations whose names end alike are told apart by an earlier part."""

    def __init__(
        self,
        prefixes: Prefixes,
        labels: Mapping[str, str] | None = None,
        relations: Iterable[str] = (),
    ) -> None:
        self.prefixes, self.labels = prefixes, dict(labels or {})
        alike = defaultdict(list)
        for relation in sorted(set(relations)):
            alike[self._plain(relation)].append(relation)
        self._qualifiers = {
            relation: self._qualifier(relation, group)
            for group in alike.values()
            if len(group) > 1
            for relation in group
        }

    def short(self, term: str) -> str:
        """The term as arguments and queries take it."""
        return clipped(shorten(term, self.prefixes))

    def entity(self, term: str) -> str:
        """The label of an entity, the text of a literal, or else the short form."""
        if literal := parse_literal(term):
            return f"\u201c{clipped(literal[0])}\u201d"
        return clipped(self.labels.get(term, "")) or self.short(term)

    def kind(self, name: str) -> str:
        """The label of a class."""
        return clipped(self.labels.get(name) or local_name(name))

    def relation(self, name: str) -> str:
        """The label of a relation, or else the words of the last part of its name."""
        qualifier = self._qualifiers.get(name)
        return clipped(self._plain(name) + (f" ({qualifier})" if qualifier else ""))

    def verb(self, name: str) -> str:
        """A relation as it reads between subject and object: a noun gets "has" in front."""
        plain = self._plain(name)
        first, last = plain.lower().split(" ")[0], plain.lower().split(" ")[-1]
        is_verb = first in _VERBS.split() or re.search("([^sui]s|ed)$", first)
        is_english = re.fullmatch("[A-Za-z]{3,14}( [A-Za-z]+)*", plain)
        is_noun = is_english and not is_verb and last not in _PREPOSITIONS.split()
        return ("has " if is_noun else "") + self.relation(name)

    def _plain(self, name: str) -> str:
        return self.labels.get(name) or _parts(name)[-1]

    def _qualifier(self, name: str, group: list[str]) -> str:
        """The last part of the name that all the others lack, or else one that each lacks."""
        if is_iri(name) or len(group) > 50:
            return self.short(name)
        parts, others = _parts(name)[::-1], [_parts(other) for other in group if other != name]
        own = next((part for part in parts if not any(part in other for other in others)), None)
        telling = (next((part for part in parts if part not in other), "") for other in others)
        return own or ", ".join(filter(None, dict.fromkeys(telling))) or self.short(name)


def _parts(name: str) -> list[str]:
    """``/film/film/releaseDate`` as film, film, release date."""
    is_path = name.startswith("/") or is_iri(name)
    parts = re.split("[/#:]", name) if is_path else [name]
    words = (re.sub("(?<=[a-z])[A-Z](?=[a-z])", lambda m: f" {m[0].lower()}", p) for p in parts)
    return [part for word in words if (part := word.replace("_", " ").strip(" ."))] or [name]
