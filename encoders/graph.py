"""A knowledge graph as integer arrays."""

import hashlib
import json
import math
from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"

Triple = tuple[str, str, str]
Ids = NDArray[np.integer]


def number_terms(rows: Iterable[Iterable[Hashable]], width: int = 3) -> tuple[list[Any], Ids]:
    """The distinct terms of a stream of rows, and the rows as (N, width) positions among them."""
    ids: dict[Hashable, int] = defaultdict(count().__next__)
    coded = np.fromiter(map(ids.__getitem__, chain.from_iterable(rows)), np.int32)
    return list(ids), coded.reshape(-1, width)


@dataclass(frozen=True, eq=False)
class Statements:
    """The triples of one source, in its order and with its repeats."""

    terms: list[str]
    literal: NDArray[np.bool_]  # (terms,) whether the term is a literal
    rows: Ids  # (N, 3) positions in terms
    prefixes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, triples: Iterable[Triple], literal: bool = False) -> "Statements":
        """Triples whose objects are all names, or all literals."""
        terms, rows = number_terms(triples)
        return cls(terms, np.full(len(terms), literal), rows)

    def triples(self) -> list[Triple]:
        """The rows by name."""
        terms = self.terms
        return [(terms[s], terms[p], terms[o]) for s, p, o in self.rows.tolist()]


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Names are sorted, and rows are sorted and distinct, so the order of input leaves no trace.

    Entities are all subjects, and the objects of edges. Classes are the objects of ``rdf:type``.
    A value is a literal as N-Triples writes it.
    """

    entities: list[str]
    relations: list[str]
    classes: list[str]
    properties: list[str]
    values: list[str]
    edges: Ids  # (E, 3) entity, relation, entity
    types: Ids  # (T, 2) entity, class
    literals: Ids  # (V, 3) entity, property, value
    prefixes: Mapping[str, str] = field(default_factory=dict)  # prefix -> namespace

    @classmethod
    def from_triples(cls, triples: Iterable[Triple], literals: Iterable[Triple] = ()) -> "Graph":
        """The graph of these triples between names, and these triples that end in a literal."""
        return cls.from_statements([Statements.of(triples), Statements.of(literals, literal=True)])

    @classmethod
    def from_statements(cls, parts: Sequence[Statements]) -> "Graph":
        """The union of the parts. Where they give one prefix two meanings, the first counts."""
        terms = list(chain.from_iterable(part.terms for part in parts))
        starts = accumulate((len(part.terms) for part in parts), initial=0)
        shifted = [part.rows + start for part, start in zip(parts, starts, strict=False)]
        rows = np.concatenate([np.empty((0, 3), np.int32), *shifted])
        del shifted
        valued = np.concatenate([np.empty(0, bool), *(p.literal for p in parts)])[rows[:, 2]]
        typed = np.fromiter(map(RDF_TYPE.__eq__, terms), bool)[rows[:, 1]] & ~valued
        edges, types, literals = rows[~(valued | typed)], rows[typed][:, ::2], rows[valued]
        del rows

        entities = _renumber(terms, edges[:, 0], edges[:, 2], types[:, 0], literals[:, 0])
        relations, classes = _renumber(terms, edges[:, 1]), _renumber(terms, types[:, 1])
        properties, values = _renumber(terms, literals[:, 1]), _renumber(terms, literals[:, 2])
        return cls(
            *(entities, relations, classes, properties, values),
            *(_distinct(edges), _distinct(types), _distinct(literals)),
            dict(ChainMap(*(part.prefixes for part in parts))),
        )

    def __len__(self) -> int:
        return len(self.edges) + len(self.types) + len(self.literals)

    def __repr__(self) -> str:
        return f"<Graph of {len(self):,} triples and {len(self.entities):,} entities>"

    @cached_property
    def entity_ids(self) -> dict[str, int]:
        """The position of each name in ``entities``."""
        return {name: i for i, name in enumerate(self.entities)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the triples."""
        names = [self.entities, self.relations, self.classes, self.properties, self.values]
        digest = hashlib.sha256(json.dumps(names).encode())
        for rows in (self.edges, self.types, self.literals):
            digest.update(f"{len(rows)}:".encode() + rows.astype("<i4").tobytes())
        return digest.hexdigest()

    def triples(self) -> Iterator[Triple]:
        """The edges and class memberships by name: the facts of ``triple(S,P,O)``."""
        for s, p, o in self.edges.tolist():
            yield self.entities[s], self.relations[p], self.entities[o]
        for s, c in self.types.tolist():
            yield self.entities[s], RDF_TYPE, self.classes[c]

    def literal_triples(self) -> Iterator[Triple]:
        """The facts of ``literal(S,P,Value)``."""
        for s, p, v in self.literals.tolist():
            yield self.entities[s], self.properties[p], self.values[v]


def _renumber(terms: list[str], *columns: Ids) -> list[str]:
    """The sorted distinct names that the columns use. The columns become positions among them."""
    used = np.zeros(len(terms), bool)
    for column in columns:
        used[column] = True
    order = sorted(np.flatnonzero(used).tolist(), key=terms.__getitem__)
    names, ranks = number_terms([map(terms.__getitem__, order)], width=1)
    position = np.zeros(len(terms), np.int32)
    position[order] = ranks[:, 0]
    for column in columns:
        column[:] = position[column]
    return names


def _distinct(rows: Ids) -> Ids:
    """The rows, sorted and without repeats."""
    shape = (rows.max(axis=0, initial=0) + 1).tolist()
    if math.prod(shape) >= 2**63:
        return np.unique(rows, axis=0)
    keys = np.sort(np.ravel_multi_index(tuple(rows.T), shape))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.stack(np.unravel_index(keys, shape), axis=1, dtype=np.int32)
