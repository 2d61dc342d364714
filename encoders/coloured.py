"""Coloured graphs, which is what a layer of the network reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED, CodedGraph
from kg2rules.kernel import kernel


@dataclass(frozen=True, eq=False)
class Edges:
    """Edges into each of ``len(self)`` target vertices, in the order of their colours."""

    starts: Ids  # (T + 1,) int64; target t has the edges starts[t]:starts[t + 1]
    colour: Ids  # (E,) int32
    source: Ids  # (E,) int32
    fact: Ids  # (E,) int32, the row of the graph's facts that the edge stands for

    @classmethod
    def of(cls, size: int, target: Ids, colour: Ids, source: Ids, fact: Ids) -> "Edges":
        """Sort edges that come in any order."""
        target, colour, source, fact = (
            np.ascontiguousarray(column, np.int32) for column in (target, colour, source, fact)
        )
        _, order = _counting_sort(colour, int(colour.max(initial=0)) + 1, np.arange(len(colour)))
        starts, order = _counting_sort(target, size, order)
        return cls(starts, colour[order], source[order], fact[order])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def target(self) -> Ids:
        """(E,) the vertex that each edge enters."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def uphill(self) -> "Edges":
        """The edges whose source has at least their target's degree. A hub has few of those."""
        degree = np.diff(self.starts).astype(np.int32)
        return self.where(degree[self.source] >= degree.repeat(degree))

    @cached_property
    def fans(self) -> "Edges":
        """Only the first edge of each colour at each target."""
        is_first = np.ones(len(self.colour) + 1, bool)
        is_first[1:-1] = self.colour[1:] != self.colour[:-1]
        is_first[self.starts] = True
        return self.where(is_first[:-1])

    def where(self, keep: np.ndarray) -> "Edges":
        """The edges that an (E,) mask keeps."""
        return Edges(*_kept(self.starts, self.colour, self.source, self.fact, keep))

    def into(self, targets: Ids) -> "Edges":
        """The edges of these targets, which are numbered anew. Target -1 has none."""
        counts = np.where(targets < 0, 0, self.starts[targets + 1] - self.starts[targets])
        at = ranges(self.starts[targets], counts)
        return Edges(offsets(counts), self.colour[at], self.source[at], self.fact[at])

    def choose(self, targets: Ids, colours: Ids, choice: Ids) -> "Edges":
        """Target i gets the edges of targets[i] in colours[choice[i], j], with the colour j."""
        given = (np.ascontiguousarray(array, np.int32) for array in (targets, colours, choice))
        starts, firsts, counts, slots = _chosen(self.starts, self.colour, *given)
        at = ranges(firsts, counts)
        return Edges(starts, slots.repeat(counts), self.source[at], self.fact[at])


@dataclass(frozen=True, eq=False)
class ColouredGraph:
    """Vertex i is entity i; any further vertices are pairs."""

    features: Edges  # from one common source, coloured by the features that a vertex has
    edges: Edges
    pairs: Ids  # sorted a * entities + b, for each pair vertex (a, b)

    @property
    def entities(self) -> int:
        """The number of entity vertices."""
        return len(self.edges) - len(self.pairs)

    def linked(self, anchors: Ids) -> tuple[Ids, Ids]:
        """In the ``pairs`` encoding, each anchor's position with each entity linked to it."""
        edges = self.edges.into(anchors)
        keys = edges.target.astype(np.int64) * self.entities + edges.source
        return np.divmod(np.unique(keys[edges.colour == 3]), self.entities)

    def keeping(self, facts: np.ndarray) -> "ColouredGraph":
        """The graph of the facts that a mask keeps. Vertices keep their numbers."""
        features, edges = (part.where(facts[part.fact]) for part in (self.features, self.edges))
        return ColouredGraph(features, edges, self.pairs)


def entity_graph(graph: CodedGraph, relations: int) -> ColouredGraph:
    """The ``entities`` encoding. An entity's features are the colours that enter it."""
    edges = entity_edges(graph, relations)
    features = Edges(edges.starts, edges.colour, np.zeros_like(edges.source), edges.fact)
    return ColouredGraph(features, edges, np.empty(0, np.int64))


def pair_graph(graph: CodedGraph, relations: int) -> ColouredGraph:
    """The ``pairs`` encoding: vertices (a, b) and (b, a) wherever a fact links a and b.

    A vertex's features are the predicates that hold of it. The colours are symmetric:
    0 joins a and (a, b); 1 joins b and (a, b); 2 joins (a, b) and (b, a); 3 joins a and b.
    Each fact of a link adds these edges again, which changes no maximum.
    """
    links = np.flatnonzero(graph.facts[:, 1] < relations)
    a, b = graph.facts[links, 0].astype(np.int64), graph.facts[links, 2].astype(np.int64)
    pairs, vertex = np.unique([a * graph.size + b, b * graph.size + a], return_inverse=True)
    ab, ba = vertex.reshape(2, -1) + graph.size
    size, holder = graph.size + len(pairs), graph.facts[:, 0].copy()
    holder[links] = ab
    rows = np.flatnonzero(graph.facts[:, 1] != LINKED)
    one, other = np.concatenate([a, b, b, a, ab, a]), np.concatenate([ab, ba, ab, ba, ba, b])
    colour = np.tile(np.repeat([0, 0, 1, 1, 2, 3], len(links)), 2)
    return ColouredGraph(
        Edges.of(size, holder[rows], graph.facts[rows, 1], np.zeros_like(rows), rows),
        Edges.of(size, np.r_[one, other], colour, np.r_[other, one], np.tile(links, 12)),
        pairs,
    )


def entity_edges(graph: CodedGraph, relations: int) -> Edges:
    """One vertex per entity.

    The fact r(s,o) is an edge s -> o of colour 2r and an edge o -> s of colour 2r + 1.
    The unary fact p(s) is a loop of colour ``relations`` + p.
    """
    s, p, o = graph.facts.T
    rows = np.arange(len(p), dtype=np.int32)
    binary = p < relations
    return Edges.of(
        graph.size,
        np.concatenate([o, s[binary]]),
        np.concatenate([np.where(binary, 2 * p, relations + p), 2 * p[binary] + 1]),
        np.concatenate([s, o[binary]]),
        np.concatenate([rows, rows[binary]]),
    )


def offsets(counts: np.ndarray) -> Ids:
    """0 and the running sums."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def ranges(firsts: Ids, counts: Ids) -> Ids:
    """The ranges ``first:first + count``, joined."""
    starts = offsets(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


@kernel()
def _counting_sort(keys: np.ndarray, size: int, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key starts, and ``order`` stably sorted by ``keys[order]``."""
    starts, result = np.zeros(size + 2, np.int64), np.empty_like(order)
    for key in keys:
        starts[key + 2] += 1
    for key in range(size):
        starts[key + 2] += starts[key + 1]
    for i in order:
        result[starts[keys[i] + 1]] = i
        starts[keys[i] + 1] += 1
    return starts[:-1], result


@kernel()
def _kept(starts: Ids, colour: Ids, source: Ids, fact: Ids, keep: np.ndarray) -> tuple[Ids, ...]:
    places, kept = np.zeros(len(keep) + 1, np.int64), np.empty((3, len(keep)), np.int32)
    count = np.uint64(0)
    for e in range(len(keep)):
        kept[0, count], kept[1, count], kept[2, count] = colour[e], source[e], fact[e]
        count += np.uint64(keep[e])
        places[e + 1] = count
    return places[starts], kept[0, :count], kept[1, :count], kept[2, :count]


@kernel()
def _chosen(starts: Ids, colour: Ids, targets: Ids, colours: Ids, choice: Ids) -> tuple[Ids, ...]:
    """The new starts; and the first edge, the number of edges and the slot of each run."""
    runs, count = np.empty((3, len(targets) * colours.shape[1]), np.int32), 0
    new_starts = np.zeros(len(targets) + 1, np.int64)
    for i, t in enumerate(targets):
        new_starts[i + 1] = new_starts[i]
        for j in range(colours.shape[1] if t >= 0 and starts[t] < starts[t + 1] else 0):
            wanted, first, last = colours[choice[i], j], starts[t], starts[t + 1]
            while first < last:  # bisection
                middle = (first + last) // 2
                first, last = (middle + 1, last) if colour[middle] < wanted else (first, middle)
            while last < starts[t + 1] and colour[last] == wanted:
                last += 1
            runs[0, count], runs[1, count], runs[2, count] = first, last - first, j
            new_starts[i + 1] += last - first
            count += last > first
    return new_starts, runs[0, :count], runs[1, :count], runs[2, :count]
