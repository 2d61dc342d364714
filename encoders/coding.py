"""Facts by name, to and from facts in a model's numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids, Triple
from kg2rules.encoders.names import expand, resolve
from kg2rules.encoders.vocabulary import Vocabulary

UNKNOWN = -1


class Coding:
    """The graph numbers the entities, and the vocabulary the predicates."""

    def __init__(self, vocabulary: Vocabulary, graph: Graph) -> None:
        self.vocabulary, self.graph = vocabulary, graph

    def code(self, triples: Iterable[Triple]) -> Ids:
        """(N, 3), with UNKNOWN for each name that is not known in full or by its prefix."""
        entities, predicates = self.graph.entity_ids, self.vocabulary.ids

        def number(known: dict, *key: str) -> int:
            *kind, name = key
            for form in (name, expand(name, self.graph.prefixes)):
                if (full := (*kind, form) if kind else form) in known:
                    return known[full]
            return UNKNOWN

        rows = [
            (number(entities, s), number(predicates, "class", o), number(entities, s))
            if self._is_type(p)
            else (number(entities, s), number(predicates, "relation", p), number(entities, o))
            for s, p, o in triples
        ]
        return np.array(rows, np.int32).reshape(-1, 3)

    def with_entities_of(self, triples: Sequence[Triple]) -> "Coding":
        """The graph gains, without any facts, the entities that these triples need."""
        names = {
            name
            for triple, row in zip(triples, self.code(triples).tolist(), strict=True)
            for name, number in zip(triple[::2], row[::2], strict=True)
            if number == UNKNOWN
            and row[1] != UNKNOWN
            and (name == triple[0] or not self._is_type(triple[1]))
        }
        if not names:
            return self
        return Coding(
            self.vocabulary, replace(self.graph, entities=self.graph.entities + sorted(names))
        )

    def entity(self, name: str) -> int:
        """The entity that a user means. An error suggests the nearest name."""
        known = self.graph.entity_ids
        return known[resolve(name, known, self.graph.prefixes, "entity")]

    def predicates(self, relation: str, value: str | None = None) -> list[int]:
        """The relation that a user means; for ``rdf:type``, the class ``value`` or else all."""
        vocabulary, prefixes = self.vocabulary, self.graph.prefixes
        relations = (*vocabulary.relations, *[RDF_TYPE][: len(vocabulary.classes)])
        relation = resolve(relation, relations, prefixes, "relation")
        if relation != RDF_TYPE:
            return [vocabulary.ids["relation", relation]]
        if value is None:
            return list(range(len(vocabulary.relations), vocabulary.heads))
        return [vocabulary.ids["class", resolve(value, vocabulary.classes, prefixes, "class")]]

    def fact(self, s: str, p: str, o: str) -> Ids:
        """(3,) the fact that a user means."""
        subject, (predicate,) = self.entity(s), self.predicates(p, o)
        binary = predicate < len(self.vocabulary.relations)
        return np.array([subject, predicate, self.entity(o) if binary else subject])

    def names(self, facts: Ids) -> Iterator[Triple]:
        """The facts as triples. "Has this property" gets one of the entity's values as object."""
        for first in range(0, len(facts), 65536):
            yield from zip(*self.columns(facts[first : first + 65536]), strict=True)

    def columns(self, facts: Ids) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same as three arrays of names."""
        s, p, o = facts.T
        relations, objects = self._predicates[p].T
        linked = p < len(self.vocabulary.relations)
        objects[linked] = self._entities[o[linked]]
        first = self.vocabulary.heads
        for i in np.flatnonzero((first <= p) & (p < first + len(self.vocabulary.properties))):
            objects[i] = self._value(int(s[i]), relations[i])
        return self._entities[s], relations, objects

    def _is_type(self, relation: str) -> bool:
        return expand(relation, self.graph.prefixes) == RDF_TYPE

    def _value(self, entity: int, name: str) -> str:
        wanted = entity * len(self.graph.properties) + self.graph.properties.index(name)
        return self.graph.values[self.graph.literals[np.searchsorted(self._holders, wanted), 2]]

    @cached_property
    def _holders(self) -> Ids:
        literals = self.graph.literals
        return literals[:, 0].astype(np.int64) * len(self.graph.properties) + literals[:, 1]

    @cached_property
    def _entities(self) -> np.ndarray:
        return np.array(self.graph.entities, object)

    @cached_property
    def _predicates(self) -> np.ndarray:
        """(predicates, 2) each one's relation in a triple, and its object where that is fixed."""
        rows = [
            (RDF_TYPE, name) if kind == "class" else (name, value[0] if value else None)
            for kind, name, *value in self.vocabulary.keys
        ]
        return np.array(rows, object).reshape(-1, 2)
