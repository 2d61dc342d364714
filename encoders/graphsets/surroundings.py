"""Small subgraphs of a knowledge graph: around an entity, or between the ends of a link."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.graphsets.graphset import Kind, Member, ranges, value_tag
from kg2rules.encoders.graphsets.labels import literal_text

MAX_NODES = 24  # in one subgraph
MAX_HUB = 2000  # arcs; the paths of a link are not sought beyond an entity with more


def entity_kinds(graph: Graph) -> Callable[[int], Kind]:
    """A function that gives an entity's classes and literal values."""
    everyone = np.arange(len(graph.entities) + 1)
    types, literals = (
        np.searchsorted(rows[:, 0], everyone) for rows in (graph.types, graph.literals)
    )

    @cache
    def kind(entity: int) -> Kind:
        classes = graph.types[types[entity] : types[entity + 1], 1].tolist()
        values = graph.literals[literals[entity] : literals[entity + 1], 1:].tolist()
        tags = (value_tag(graph.properties[p], literal_text(graph.values[v])) for p, v in values)
        return (*(graph.classes[c] for c in classes), *tags)

    return kind


class Surroundings:
    """Cuts subgraphs of at most ``MAX_NODES`` entities out of a graph, in a fixed way."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.kind = graph, entity_kinds(graph)
        s, p, o = graph.edges.T.astype(np.int64)
        arcs = np.hstack([[s, 2 * p, o], [o, 2 * p + 1, s]])
        self.degrees = np.bincount(arcs[0], minlength=len(graph.entities))
        order = np.argsort(arcs[0] * 2 * len(graph.relations) + arcs[1], kind="stable")
        self._arcs = arcs.take(order, axis=1)  # node, colour, neighbour
        self._ranges: dict[str, Ids] = {}
        self._starts = np.concatenate([[0], np.cumsum(self.degrees)])

    def neighbours(self, nodes: Ids) -> Ids:
        """The distinct entities that are linked to any of these."""
        return np.unique(self._from(nodes)[2])

    def objects(self, subject: int, relation: str) -> set[int]:
        """The entities that the subject has this relation to."""
        _, colours, neighbours = self._from(np.array([subject]))
        return set(neighbours[colours == 2 * self._number(relation)].tolist())

    def range(self, relation: str) -> Ids:
        """The distinct objects of a relation."""
        if relation not in self._ranges:
            edges = self.graph.edges
            self._ranges[relation] = np.unique(edges[edges[:, 1] == self._number(relation), 2])
        return self._ranges[relation]

    def around(self, entity: int, hops: int = 2) -> Ids:
        """The entity, then the nearest first. Relations take turns, so none crowds out the rest."""
        found = frontier = np.array([entity])
        for _ in range(hops):
            nodes, colours, neighbours = self._from(frontier)
            firsts = np.flatnonzero(np.diff(nodes, prepend=-1) | np.diff(colours, prepend=-1))
            positions = np.arange(len(nodes))
            turns = positions - firsts[np.searchsorted(firsts, positions, side="right") - 1]
            early = np.flatnonzero(turns < MAX_NODES)
            ordered = neighbours[early[np.argsort(turns[early], kind="stable")]]
            known, found = len(found), _first_distinct(found, ordered)
            frontier = found[known:]
        return found

    def between(self, source: int, target: int) -> Ids:
        """The ends, then the entities on paths of two and three edges, those without hubs first."""
        ends = np.array([source, target])
        near, far = (np.setdiff1d(self.neighbours(end[None]), ends) for end in ends)
        shared = np.intersect1d(near, far)
        shared = shared[np.argsort(self.degrees[shared], kind="stable")]
        near, far = sorted([near, far], key=lambda side: self.degrees[side].sum())
        first, _, second = self._from(near[self.degrees[near] <= MAX_HUB])
        pairs = np.stack([first, second], axis=1)[np.isin(second, far)]
        pairs = pairs[np.argsort(self.degrees[pairs].sum(axis=1), kind="stable")]
        return _first_distinct(ends, shared[: MAX_NODES // 2], pairs.ravel(), shared)

    def member(self, name: str, label: str | None, nodes: Ids, kinds: Mapping[int, Kind]) -> Member:
        """The subgraph that these entities induce. ``kinds`` replaces the kinds of some."""
        arcs = self._from(nodes)
        arcs = arcs.compress(arcs[1] % 2 == 0, axis=1)
        inside = arcs.compress(np.isin(arcs[2], nodes), axis=1).T.tolist()
        entities, relations = self.graph.entities, self.graph.relations
        return Member(
            name,
            label,
            {entities[node]: kinds.get(node, self.kind(node)) for node in nodes.tolist()},
            [(entities[s], relations[colour // 2], entities[o]) for s, colour, o in inside],
        )

    def _number(self, relation: str) -> int:
        return self.graph.relations.index(relation) if relation in self.graph.relations else -1

    def _from(self, nodes: Ids) -> Ids:
        return self._arcs.take(ranges(self._starts, nodes)[0], axis=1)


def _first_distinct(*parts: Ids) -> Ids:
    nodes = np.concatenate(parts)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])[:MAX_NODES]]
