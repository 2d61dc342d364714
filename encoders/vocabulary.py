"""The predicates that a model knows, and graphs coded in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids, Triple

LINKED = -1  # in the body of a rule, the predicate "some relation holds, either way"
MIN_VALUE_COUNT = 5  # a literal value is a feature if this many entities have it,
MAX_VALUES = 256  # and it is among this many most frequent ones


@dataclass(frozen=True, eq=False)
class CodedGraph:
    """A graph without names. A unary fact p(s) is the row (s, p, s)."""

    size: int  # entities
    facts: Ids  # (N, 3) int32 subject, predicate, object

    def holds(self, facts: Ids) -> np.ndarray:
        """Whether the graph has each of these (B, 3) facts."""
        predicates, keys = self._index
        known = facts[:, 1] < predicates
        asked = fact_keys(facts, self.size, predicates)
        return known & (keys[places(keys[:-1], asked)] == asked)

    def without(self, other: "CodedGraph") -> "CodedGraph":
        """The facts that the other graph lacks."""
        return CodedGraph(self.size, self.facts[~other.holds(self.facts)])

    @cached_property
    def _index(self) -> tuple[int, Ids]:
        predicates = int(self.facts[:, 1].max(initial=0)) + 1
        return predicates, np.append(np.sort(fact_keys(self.facts, self.size, predicates)), -1)


@dataclass(frozen=True)
class Vocabulary:
    """Predicates are numbered through the four fields in order; all but relations are unary."""

    relations: tuple[str, ...]
    classes: tuple[str, ...] = ()
    properties: tuple[str, ...] = ()  # "has this property"
    values: tuple[tuple[str, str], ...] = ()  # "has this value of this property"

    @classmethod
    def of(cls, graph: Graph, examples: Sequence[Triple] = ()) -> "Vocabulary":
        """The graph's predicates and frequent values, and the predicates of the examples."""
        pairs, counts = np.unique(graph.literals[:, 1:], axis=0, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:MAX_VALUES]
        frequent = pairs[np.sort(top[counts[top] >= MIN_VALUE_COUNT])].tolist()
        values = tuple((graph.properties[p], graph.values[v]) for p, v in frequent)
        relations = sorted({*graph.relations, *(p for _, p, _ in examples if p != RDF_TYPE)})
        classes = sorted({*graph.classes, *(o for _, p, o in examples if p == RDF_TYPE)})
        return cls(tuple(relations), tuple(classes), tuple(graph.properties), values)

    @classmethod
    def from_json(cls, fields: dict[str, list]) -> "Vocabulary":
        """The inverse of ``dataclasses.asdict``. Names must be distinct text, or ValueError."""
        names = {kind: tuple(fields[kind]) for kind in ("relations", "classes", "properties")}
        vocabulary = cls(**names, values=tuple((p, v) for p, v in fields["values"]))
        texts = all(isinstance(name, str) for key in vocabulary.keys for name in key)
        stray = {p for p, _ in vocabulary.values} - set(vocabulary.properties)
        if not texts or stray or len(vocabulary.ids) < len(vocabulary):
            raise ValueError("the vocabulary is malformed")
        return vocabulary

    def __len__(self) -> int:
        return self.heads + len(self.properties) + len(self.values)

    @property
    def heads(self) -> int:
        """The number of predicates that can be predicted: relations, then classes."""
        return len(self.relations) + len(self.classes)

    @cached_property
    def ids(self) -> dict[tuple[str, ...], int]:
        """Numbers by ("relation", r), ("class", c), ("property", p) or ("value", p, v)."""
        return {key: i for i, key in enumerate(self.keys)}

    @cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """The inverse of ``ids``."""
        return [
            *(("relation", name) for name in self.relations),
            *(("class", name) for name in self.classes),
            *(("property", name) for name in self.properties),
            *(("value", *pair) for pair in self.values),
        ]

    @cached_property
    def implied(self) -> Ids:
        """For each predicate, itself; but for a value, its property."""
        return np.array([self.ids[("property", k[1]) if k[0] == "value" else k] for k in self.keys])

    def encode(self, graph: Graph) -> CodedGraph:
        """The graph's facts over known predicates, sorted. Entities keep their numbers."""
        edges, types, literals = graph.edges, graph.types, graph.literals
        pairs, pair_of = np.unique(
            literals[:, 1].astype(np.int64) * len(graph.values) + literals[:, 2],
            return_inverse=True,
        )
        value_ids = [
            self.ids.get(("value", graph.properties[p], graph.values[v]), -1)
            for p, v in (divmod(pair, len(graph.values)) for pair in pairs.tolist())
        ]
        holders = [types[:, 0], literals[:, 0], literals[:, 0]]
        predicates = [
            self._numbers("relation", graph.relations)[edges[:, 1]],
            self._numbers("class", graph.classes)[types[:, 1]],
            self._numbers("property", graph.properties)[literals[:, 1]],
            np.array(value_ids, np.int32)[pair_of],
        ]
        columns = [[edges[:, 0], *holders], predicates, [edges[:, 2], *holders]]
        facts = np.stack([np.concatenate(column) for column in columns], axis=1)
        keys = np.sort(fact_keys(facts[facts[:, 1] >= 0], len(graph.entities), len(self)))
        distinct = keys[np.diff(keys, prepend=-1) != 0]
        shape = (len(graph.entities), len(self), len(graph.entities))
        rows = np.unravel_index(distinct, np.maximum(shape, 1).tolist())
        return CodedGraph(len(graph.entities), np.stack(rows, axis=1, dtype=np.int32))

    def unknown(self, graph: Graph) -> dict[str, int]:
        """The graph's relations, classes and properties that ``encode`` leaves out, with counts."""
        found: dict[str, int] = {}
        for kind, names, rows in [
            ("relation", graph.relations, graph.edges),
            ("class", graph.classes, graph.types),
            ("property", graph.properties, graph.literals),
        ]:
            counts = np.bincount(rows[:, 1], minlength=len(names))
            for i in np.flatnonzero(self._numbers(kind, names) < 0):
                found[names[i]] = found.get(names[i], 0) + int(counts[i])
        return found

    def _numbers(self, kind: str, names: list[str]) -> Ids:
        return np.array([self.ids.get((kind, name), -1) for name in names], np.int32)


def fact_keys(facts: Ids, entities: int, predicates: int) -> Ids:
    """One int64 per row of (N, 3) facts, in the rows' lexicographic order."""
    return (facts[:, 0].astype(np.int64) * predicates + facts[:, 1]) * entities + facts[:, 2]


def places(keys: Ids, asked: Ids) -> Ids:
    """``np.searchsorted``, which on large arrays is several times faster when asked in order."""
    if len(keys) < 100_000:
        return np.searchsorted(keys, asked)
    order, found = np.argsort(asked), np.empty(len(asked), np.int64)
    found[order] = np.searchsorted(keys, asked[order])
    return found


def best_of_each(facts: Ids, outputs: Ids) -> tuple[Ids, Ids]:
    """The distinct facts, each with its largest output: best first, then in order of the facts."""
    keys = fact_keys(facts, *(int(facts[:, c].max(initial=0)) + 1 for c in ([0, 2], 1)))
    order = np.lexsort((-outputs, keys))
    firsts = order[np.diff(keys[order], prepend=-1) != 0]
    firsts = firsts[np.argsort(-outputs[firsts], kind="stable")]
    return facts[firsts], outputs[firsts]
