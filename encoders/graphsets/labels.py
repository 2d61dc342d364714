"""Which column or property gives the graphs' classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kg2rules.encoders.graph import Graph
from kg2rules.encoders.names import Prefixes, local_name, parse_literal, resolve, shorten
from kg2rules.errors import InputError

MIN_GRAPHS = 10  # with a label, to learn from
MAX_CLASSES = 100

_WORDS = ("label", "class", "y", "target")

Column = Sequence[str | None]


@dataclass(frozen=True)
class Labelling:
    """What the user says about classes."""

    label: str | None = None  # the column, property or attribute that holds them
    classes: tuple[str, ...] = ()  # if given, graphs of other classes count as unlabelled
    optional: bool = False  # for a saved model, whose classes these are; it needs no labels

    def choose(
        self, columns: Mapping[str, Column], size: int, prefixes: Prefixes | None = None
    ) -> tuple[str | None, list[str | None]]:
        """The column that is named, has a usual name, or alone could be classes; and its values."""
        prefixes = prefixes or {}
        if self.label is not None:
            names = [self.name_in(columns, prefixes)]
        else:
            few = [name for name, values in columns.items() if self._fits(values)]
            usual = [name for name in columns if name.lower() in _WORDS]
            names = usual[:1] or [name for name in few if local_name(name) in _WORDS] or few
        if len(names) == 1:
            return names[0], self.keep(columns[names[0]], prefixes)
        if self.optional:
            return None, [None] * size
        options = ", ".join(shorten(name, prefixes) for name in (names or list(columns))[:12])
        problem = "Several things could be" if names else "Nothing looks like"
        advice = f"Say which with --label: {options}." if options else "Give each graph a label."
        raise InputError(f"{problem} the class of the graphs. {advice}")

    def name_in(self, names: Mapping[str, object], prefixes: Prefixes) -> str:
        """The name that ``label`` means."""
        folded = {name.lower(): name for name in names} | {name: name for name in names}
        label = self.label or ""
        meant = folded.get(label) or folded.get(label.lower())
        return meant or resolve(label, names, prefixes, "label")

    def keep(self, values: Column, prefixes: Prefixes) -> list[str | None]:
        """The values, less those outside ``classes``."""
        if not self.classes or self.optional:
            return list(values)
        wanted = self.wanted({value for value in values if value is not None}, prefixes)
        return [value if value in wanted else None for value in values]

    def wanted(self, known: set[str], prefixes: Prefixes) -> set[str]:
        """Those of the known classes that count."""
        if self.optional:
            return known.intersection(self.classes or known)
        return {resolve(name, known, prefixes, "class") for name in self.classes} or known

    def _fits(self, values: Column) -> bool:
        given = [value for value in values if value is not None]
        if self.optional:
            return bool(given) and set(given) <= set(self.classes)
        return 1 < len(set(given)) <= min(MAX_CLASSES, len(given) // 2)


def values_by_property(graph: Graph) -> dict[str, dict[str, list[str]]]:
    """For each predicate and subject, the objects; a literal as its text."""
    found: dict[str, dict[str, list[str]]] = {}
    texts = ((s, p, literal_text(value)) for s, p, value in graph.literal_triples())
    for s, p, o in (*graph.triples(), *texts):
        found.setdefault(p, {}).setdefault(s, []).append(o)
    return found


def literal_text(value: str) -> str:
    """A literal without its quotes, language and datatype."""
    return (parse_literal(value) or (value,))[0]
