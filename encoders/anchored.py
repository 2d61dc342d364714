"""The anchored encoding: pair vertices (a, b), built one layer at a time for a batch of anchors.

The pair (a, u) sends to (a, b) along each edge u -> b. A pair that no message reaches has the
state 0, so leaving it out changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pair vertices of one layer. Before the first layer, row i is (anchor i, anchor i)."""

    anchor: Ids  # (K,) position in the batch, never decreasing
    entity: Ids  # (K,)
    before: Ids  # (K,) the same pair's row in the layer before, or -1
    edges: Edges  # from rows of the layer before


def cone(graph: Edges, anchors: Ids, anchor: Ids, entity: Ids, depth: int) -> list[Pairs]:
    """Only the pairs on walks from each anchor to its wanted entities, first layer first.

    The last layer's rows are the given (``anchor``, ``entity``), which must be distinct.
    """
    arrays = graph.starts, graph.colour, graph.source, graph.fact
    balls = _balls(graph.starts, graph.source, anchors.astype(np.int32), depth - 1)
    anchor, entity = anchor.astype(np.int32), entity.astype(np.int32)
    layers = []
    for radius in reversed(range(depth)):
        before, *edges, anchor_before, entity_before = _pull(
            *arrays, *balls, anchor, entity, radius
        )
        layers.append(Pairs(anchor, entity, before, Edges(*edges)))
        anchor, entity = anchor_before, entity_before
    return layers[::-1]


def spread(graph: Edges, anchor: Ids, entity: Ids, active: Array, passed: Array) -> Pairs:
    """The layer after the rows (``anchor``, ``entity``): they, and all that they send to.

    ``active`` (rows,) and ``passed`` (colours,) are bit sets of channels. A row sends along a
    colour only if the two share a bit.
    """
    anchor, entity = anchor.astype(np.int32), entity.astype(np.int32)
    arrays = graph.starts, graph.colour, graph.source
    anchor, entity, before, target, at, sender = _push(*arrays, anchor, entity, active, passed)
    edges = Edges.of(len(anchor), target, graph.colour[at] ^ 1, sender, graph.fact[at])
    return Pairs(anchor, entity, before, edges)


@kernel()
def _grown(array: Array, size: int) -> Array:
    """The array, or a copy with room for at least ``size`` items."""
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@kernel()
def _balls(starts: Array, source: Array, anchors: Array, radius: int) -> tuple[Array, Array]:
    """Breadth-first search: members[rings[i, 0]:rings[i, r + 1]] are within r of anchor i."""
    seen = np.zeros(len(starts) - 1, np.int32)
    rings = np.empty((len(anchors), radius + 2), np.int64)
    members, count = np.empty(1024, np.int32), 0
    for i in range(len(anchors)):
        members = _grown(members, count + len(seen))
        members[count], seen[anchors[i]] = anchors[i], i + 1
        rings[i, 0], rings[i, 1] = count, count + 1
        count += 1
        for r in range(radius):
            for m in range(rings[i, r], rings[i, r + 1]):
                for e in range(starts[members[m]], starts[members[m] + 1]):
                    if seen[source[e]] != i + 1:
                        members[count], seen[source[e]] = source[e], i + 1
                        count += 1
            rings[i, r + 2] = count
    return rings, members


@kernel()
def _pull(
    starts: Array,
    colour: Array,
    source: Array,
    fact: Array,
    rings: Array,
    members: Array,
    anchor: Array,
    entity: Array,
    radius: int,
) -> tuple[Array, ...]:
    """The edges into these pairs from pairs within ``radius``, and the rows that those need."""
    outside, unused = -2, -1
    row_of = np.full(len(starts) - 1, outside, np.int32)
    most = (rings[:, radius + 1] - rings[:, 0]).sum()
    anchors, entities = np.empty(most, np.int32), np.empty(most, np.int32)
    before, ends = np.empty(len(anchor), np.int32), np.zeros(len(anchor) + 1, np.int64)
    kept, senders = np.empty(1024, np.int32), np.empty(1024, np.int32)
    rows = count = t = 0
    for i in range(len(rings)):
        for m in range(rings[i, 0], rings[i, radius + 1]):
            row_of[members[m]] = unused
        a = members[rings[i, 0]]
        anchors[rows], entities[rows], row_of[a] = i, a, rows
        rows += 1
        room, last = count, t
        while last < len(anchor) and anchor[last] == i:
            room += starts[entity[last] + 1] - starts[entity[last]]
            last += 1
        kept, senders = _grown(kept, room), _grown(senders, room)
        while t < last:
            v = entity[t]
            for e in range(starts[v] - 1, starts[v + 1]):  # first the vertex itself
                u = v if e < starts[v] else source[e]
                if row_of[u] == unused:
                    anchors[rows], entities[rows], row_of[u] = i, u, rows
                    rows += 1
                if e >= starts[v] and row_of[u] != outside:
                    kept[count], senders[count] = e, row_of[u]
                    count += 1
            before[t], ends[t + 1] = max(row_of[v], -1), count
            t += 1
        for m in range(rings[i, 0], rings[i, radius + 1]):
            row_of[members[m]] = outside
    kept = kept[:count]
    return before, ends, colour[kept], senders[:count], fact[kept], anchors[:rows], entities[:rows]


@kernel()
def _push(
    starts: Array,
    colour: Array,
    source: Array,
    anchor: Array,
    entity: Array,
    active: Array,
    passed: Array,
) -> tuple[Array, ...]:
    """The next rows, and for each message its row, the edge that it runs against, and its sender."""
    most = len(entity)
    for i in range(len(entity)):
        most += starts[entity[i] + 1] - starts[entity[i]] if active[i] else 0
    anchors, entities, before = np.empty((3, most), np.int32)
    target, at, sender = np.empty((3, most), np.int32)
    row_of = np.full(len(starts) - 1, -1, np.int32)
    rows = count = first_row = 0
    for i in range(len(entity)):
        if i and anchor[i] != anchor[i - 1]:
            first_row = rows
        u = entity[i]
        for e in range(starts[u] - 1, starts[u + 1] if active[i] else starts[u]):
            if e >= starts[u] and not active[i] & passed[colour[e] ^ 1]:
                continue
            v = u if e < starts[u] else source[e]  # first the vertex itself
            if row_of[v] < first_row:
                anchors[rows], entities[rows], before[rows], row_of[v] = anchor[i], v, -1, rows
                rows += 1
            if e < starts[u]:
                before[row_of[v]] = i
            else:
                target[count], at[count], sender[count] = row_of[v], e, i
                count += 1
    return (
        anchors[:rows],
        entities[:rows],
        before[:rows],
        target[:count],
        at[:count],
        sender[:count],
    )
