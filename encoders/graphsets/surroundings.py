"""Small subgraphs of a knowledge graph: around an entity, or between the ends of a link."""

from collections.abc import Mapping

import numpy as np

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.graphsets.graphset import Kind, Member, ranges, value_tag
from kg2rules.encoders.graphsets.labels import literal_text

MAX_NODES = 24  # in one subgraph
MAX_HUB = 2000  # arcs; the paths of a link are not sought beyond an entity with more


def entity_kinds(graph: Graph) -> list[Kind]:
    """For each entity, its classes and its literal values."""
    kinds: list[Kind] = [()] * len(graph.entities)
    for entity, c in graph.types.tolist():
        kinds[entity] += (graph.classes[c],)
    for entity, p, v in graph.literals.tolist():
        kinds[entity] += (value_tag(graph.properties[p], literal_text(graph.values[v])),)
    return kinds


class Surroundings:
    """Cuts subgraphs of at most ``MAX_NODES`` entities out of a graph, in a fixed way."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.kinds = graph, entity_kinds(graph)
        s, p, o = graph.edges.T.astype(np.int64)
        arcs = np.hstack([[s, 2 * p, o], [o, 2 * p + 1, s]])
        self.degrees = np.bincount(arcs[0], minlength=len(graph.entities))
        self._arcs = arcs.take(np.lexsort(arcs[::-1]), axis=1)  # node, colour, neighbour
        self._starts = np.concatenate([[0], np.cumsum(self.degrees)])

    def neighbours(self, nodes: Ids) -> Ids:
        """The distinct entities that are linked to any of these."""
        return np.unique(self._from(nodes)[2])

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
            {entities[node]: kinds.get(node, self.kinds[node]) for node in nodes.tolist()},
            [(entities[s], relations[colour // 2], entities[o]) for s, colour, o in inside],
        )

    def _from(self, nodes: Ids) -> Ids:
        return self._arcs.take(ranges(self._starts, nodes)[0], axis=1)


def _first_distinct(*parts: Ids) -> Ids:
    nodes = np.concatenate(parts)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])[:MAX_NODES]]
