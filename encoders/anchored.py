"""The anchored encoding: pair vertices (a, b), built one layer at a time for a batch of anchors.

The pair (a, u) sends to (a, b) along each edge u -> b. A pair that no message reaches has the
state 0, so leaving it out changes nothing. Each edge has a twin that runs the other way, whose
colour differs in the last bit.
"""

from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

Array = np.ndarray
Arrays = tuple[Array, ...]  # the four fields of Edges

_OUTSIDE, _UNUSED = -2, -1
_SMALL = 512  # so many edges are read without looking for a cheaper way


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pair vertices of one layer. Before the first layer, row i is (anchor i, anchor i)."""

    anchor: Ids  # (K,) position in the batch, never decreasing
    entity: Ids  # (K,)
    before: Ids  # (K,) the same pair's row in the layer before, or -1
    edges: Edges  # from rows of the layer before


def cone(graph: Edges, anchors: Ids, anchor: Ids, entity: Ids, depth: int) -> list[Pairs]:
    """Only the pairs on walks from each anchor to its wanted entities, first layer first.

    The last layer's rows are the given (``anchor``, ``entity``), which must be distinct. The search
    starts from both ends, and reads all of a hub's edges only where nothing cheaper will do.
    """
    arrays = [(e.starts, e.colour, e.source, e.fact) for e in (graph, graph.uphill)]
    anchor, entity = anchor.astype(np.int32), entity.astype(np.int32)
    bounds = np.searchsorted(anchor, np.arange(len(anchors) + 1))
    balls = _balls(*arrays, anchors.astype(np.int32), bounds, entity, depth - 1)
    layers = []
    for radius in reversed(range(depth)):
        bounds = np.searchsorted(anchor, np.arange(len(anchors) + 1))
        before, ordered, found, *rows = _pull(*arrays, *balls, bounds, entity, radius)
        if ordered:
            starts = np.searchsorted(found[:, 0], np.arange(len(entity) + 1, dtype=np.int32))
            edges = Edges(starts, *np.ascontiguousarray(found[:, 1:].T))
        else:
            edges = Edges.of(len(entity), *found.T)
        layers.append(Pairs(anchor, entity, before, edges))
        anchor, entity = rows
    return layers[::-1]


@kernel()
def _grown(array: Array, size: int) -> Array:
    """The flat array, or a copy with room for at least ``size`` items."""
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@kernel()
def _degrees(starts: Array, vertices: Array) -> int:
    total = 0
    for v in vertices:
        total += starts[v + 1] - starts[v]
    return total


@kernel()
def _widen(graph: Arrays, ring: Array, seen: Array, mark: int, members: Array, count: int) -> int:
    """Append the ring's neighbours that lack the mark, and return the new count."""
    starts, _, source, _ = graph
    for v in ring:
        for e in range(starts[v], starts[v + 1]):
            if seen[source[e]] != mark:
                members[count], seen[source[e]] = source[e], mark
                count += 1
    return count


@kernel()
def _between(
    graph: Arrays,
    uphill: Arrays,
    senders: Array,
    is_sender: Array,
    targets: Array,
    place: Array,
    found: Array,
    count: int,
) -> tuple[Array, int, bool]:
    """Append (target's position, colour, sender, fact) for each edge from a sender to a target.

    ``is_sender`` is _OUTSIDE for the other vertices, and ``place`` is scratch space, all 0. Return
    the flat array, its count, and whether the edges came in the graph's order.
    """
    most = _degrees(graph[0], targets)
    ordered = most <= _SMALL + 2 * len(senders)
    if not ordered:
        cheaper = _degrees(uphill[0], targets) + _degrees(uphill[0], senders)
        ordered, most = (True, most) if most <= 3 * cheaper else (False, cheaper)
    found = _grown(found, count + 4 * most)
    starts, colour, source, fact = graph if ordered else uphill
    for t, v in enumerate(targets):
        for e in range(starts[v], starts[v + 1]):
            u = source[e]  # each edge is written, and then perhaps written over, to spare a branch
            found[count], found[count + 1] = t, colour[e]
            found[count + 2], found[count + 3] = u, fact[e]
            count += 4 * (is_sender[u] != _OUTSIDE)
    if not ordered:  # the edges from senders of a lower degree, through their twins
        for t, v in enumerate(targets):
            place[v] = t + 1
        for u in senders:
            degree = graph[0][u + 1] - graph[0][u]
            for e in range(starts[u], starts[u + 1]):
                v = source[e]
                found[count], found[count + 1] = place[v] - 1, colour[e] ^ 1
                found[count + 2], found[count + 3] = u, fact[e]
                count += 4 * ((place[v] > 0) & (graph[0][v + 1] - graph[0][v] > degree))
        for v in targets:
            place[v] = 0
    return found, count, ordered


@kernel()
def _balls(
    graph: Arrays, uphill: Arrays, anchors: Array, bounds: Array, wanted: Array, radius: int
) -> tuple[Array, Array]:
    """members[rings[i, 0]:rings[i, r + 1]] are within r of anchor i.

    Of those, they hold all that are within radius + 1 - r of wanted[bounds[i]:bounds[i + 1]].
    """
    size = len(graph[0]) - 1
    near, far, place = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.int32)
    behind, ends = np.empty(size, np.int32), np.zeros(radius + 2, np.int64)
    rings, inside = (
        np.empty((len(anchors), radius + 2), np.int64),
        np.full(size, _OUTSIDE, np.int32),
    )
    members, found, count = np.empty(1024, np.int32), np.empty(1024, np.int32), 0
    for i in range(len(anchors)):
        members, ring = _grown(members, count + size), rings[i]
        members[count], near[anchors[i]], ring[0], ring[1] = anchors[i], i + 1, count, count + 1
        ends[1] = bounds[i + 1] - bounds[i]
        for t in range(ends[1]):
            behind[t], far[wanted[bounds[i] + t]] = wanted[bounds[i] + t], i + 1
        back = 0
        for step in range(radius):
            r = step - back
            front, rear = members[ring[r] : ring[r + 1]], behind[ends[back] : ends[back + 1]]
            cost = _degrees(graph[0], front)
            if cost <= _SMALL or cost <= 4 * _degrees(graph[0], rear):
                ring[r + 2] = _widen(graph, front, near, i + 1, members, ring[r + 1])
            else:
                ends[back + 2] = _widen(graph, rear, far, i + 1, behind, ends[back + 1])
                back += 1
        for r in range(radius - back, radius):  # go on only into what is behind the wanted
            front, rear = members[ring[r] : ring[r + 1]], behind[: ends[radius - r + 1]]
            for u in front:
                inside[u] = _UNUSED
            found, last, _ = _between(graph, uphill, front, inside, rear, place, found, np.int64(0))
            for u in front:
                inside[u] = _OUTSIDE
            ring[r + 2] = ring[r + 1]
            for at in range(0, last, 4):
                v = rear[found[at]]
                if near[v] != i + 1:
                    members[ring[r + 2]], near[v] = v, i + 1
                    ring[r + 2] += 1
        count = ring[radius + 1]
    return rings, members


@kernel()
def _pull(
    graph: Arrays,
    uphill: Arrays,
    rings: Array,
    members: Array,
    bounds: Array,
    entity: Array,
    radius: int,
) -> tuple[Array, bool, Array, Array, Array]:
    """The edges into these pairs from pairs within ``radius``, and the rows that those need."""
    size, most = len(graph[0]) - 1, 0
    for ring in rings:
        most += ring[radius + 1] - ring[0]
    row_of, place = np.full(size, _OUTSIDE, np.int32), np.zeros(size, np.int32)
    anchors, entities = np.empty(most, np.int32), np.empty(most, np.int32)
    before, found = np.empty(len(entity), np.int32), np.empty(1024, np.int32)
    rows, count, all_ordered = 0, np.int64(0), True
    for i in range(len(rings)):
        ball, targets = (
            members[rings[i, 0] : rings[i, radius + 1]],
            entity[bounds[i] : bounds[i + 1]],
        )
        for u in ball:
            row_of[u] = _UNUSED
        if radius == 0:
            anchors[rows], entities[rows], row_of[ball[0]] = i, ball[0], rows
            rows += 1
        first = count
        found, count, ordered = _between(graph, uphill, ball, row_of, targets, place, found, count)
        all_ordered &= ordered
        for t, v in enumerate(targets):
            if row_of[v] == _UNUSED:
                anchors[rows], entities[rows], row_of[v] = i, v, rows
                rows += 1
            before[bounds[i] + t] = max(row_of[v], -1)
        for at in range(first, count, 4):
            u = found[at + 2]
            if row_of[u] == _UNUSED:
                anchors[rows], entities[rows], row_of[u] = i, u, rows
                rows += 1
            found[at], found[at + 2] = bounds[i] + found[at], row_of[u]
        for u in ball:
            row_of[u] = _OUTSIDE
    return before, all_ordered, found[:count].reshape(-1, 4), anchors[:rows], entities[:rows]
