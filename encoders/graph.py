"""A knowledge graph as integer arrays."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"

Triple = tuple[str, str, str]
Ids = NDArray[np.integer]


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
        triples, literals = sorted(set(triples)), sorted(set(literals))
        edges = [t for t in triples if t[1] != RDF_TYPE]
        types = [(s, o) for s, p, o in triples if p == RDF_TYPE]
        entities = sorted({t[0] for t in triples + literals} | {t[2] for t in edges})
        relations, classes = sorted({t[1] for t in edges}), sorted({t[1] for t in types})
        properties, values = sorted({t[1] for t in literals}), sorted({t[2] for t in literals})

        def code(rows: list, *columns: list[str]) -> Ids:
            ids = [{name: i for i, name in enumerate(column)} for column in columns]
            coded = [[i[name] for i, name in zip(ids, row, strict=True)] for row in rows]
            return np.array(coded, np.int32).reshape(-1, len(columns))

        return cls(
            *(entities, relations, classes, properties, values),
            code(edges, entities, relations, entities),
            code(types, entities, classes),
            code(literals, entities, properties, values),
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
