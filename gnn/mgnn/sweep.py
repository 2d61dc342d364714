"""The rounded pair layers for one anchor at a time, as kernels that skip what is 0.

A sweep may hold back the messages of large fans. It then acts as if they went along every edge of
their colour, and one row for each sort stands for all entities that have no row of their own. So
its states are upper bounds. When it holds back nothing they are exact, as ``layer`` explains.
The width d is a multiple of LANES.
"""

from typing import Any, NamedTuple

import numpy as np

from kg2rules.gnn.mgnn.kernels import MAX_MESSAGE, TILE, UNIT, activate, add_product
from kg2rules.gnn.mgnn.lanes import LANES, added_up, larger, load, smaller, spread, store
from kg2rules.kernel import kernel

Array = np.ndarray

FIRST_FAN, LOOK, SORT = range(3)  # the columns of Wiring.vertices
NO_LIMIT = 2.0**31

_ZERO: Any = np.float32(0)  # a plain number would turn the sums into float64

_kernel = kernel(fastmath=True, nogil=True)


class Wiring(NamedTuple):
    """A graph with its ``Summary``, and L pair layers. Vertices of equal state share a look."""

    vertices: Array  # (entities + sorts + 1, 3)
    fans: Array
    source: Array  # (E,) the other end of each edge
    sorts: int
    gate: Array  # (L, colours, d)
    mix: Array  # (L, d, d)
    own: Array  # (L, d, d)
    bias: Array  # (L, d)
    scale: Array  # (L, looks, d)
    worth: Array  # (L, colours, d) weighs a message against its fan's size; 0 just where gate is


class Outputs(NamedTuple):
    """The readout of Q outputs."""

    looks: Array  # (looks, d) the states of vertices
    bias: Array  # (Q,)
    start: Array  # (d, Q) weights of the anchor
    end: Array  # (Q, d) of the other entity
    pair: Array  # (L, d, Q) of the pair after each layer
    strongest: Array  # (L, d) the largest of those
    best_end: Array  # (sorts, Q) at least what any member adds as the other entity


class Table(NamedTuple):
    """One thread's memory. Rows are the sorts, the anchor, and then entities as they are reached.

    A chain is a linked list, with -1 at its end.
    """

    row: Array  # (entities,) 0 for none
    vertex: Array  # (rows,)
    states: Array  # (rows, L + 1, d)
    inbox: Array  # (rows,) a chain of messages, those of one colour next to each other
    messages: Array  # (E, 3) colour, sending row, next
    outbox: Array  # (colours,) a chain of sends
    sends: Array  # (F, 3) fan, sending row, next
    colours: Array  # (colours,) those whose chain is not empty
    held: Array  # (colours, d) the most that was held back
    holds: Array  # (colours,) whether anything was
    tiles: Array  # (3, TILE, d)

    @classmethod
    def of(cls, wiring: Wiring) -> "Table":
        """Room for the largest sweep. Pages that no sweep needs are never touched."""
        rows, (depth, colours, width) = len(wiring.vertices) - 1, wiring.gate.shape
        return cls(
            np.zeros(rows, np.int32),
            np.empty(rows, np.int32),
            np.empty((rows, depth + 1, width), np.float32),
            np.empty(rows, np.int32),
            np.empty((len(wiring.source), 3), np.int32),
            np.full(colours, -1, np.int32),
            np.empty((len(wiring.fans), 3), np.int32),
            np.empty(colours, np.int32),
            np.zeros((colours, width), np.float32),
            np.zeros(colours, bool),
            np.zeros((3, TILE, width), np.float32),
        )


@_kernel
def sweep(wiring: Wiring, table: Table, anchor: int, limit: float) -> tuple[int, int]:
    """Fill the table, holding back fans of over limit * exp(worth) edges, but for the anchor's.

    Return the range of rows in use. It leaves the sorts out if and only if the states are exact.
    """
    sorts, states, vertex = wiring.sorts, table.states, table.vertex
    for row in range(sorts + 1):
        vertex[row] = len(table.row) - sorts + row if row < sorts else anchor
    for k in range(states.shape[2]):
        states[sorts, 0, k] = 1
    table.row[anchor], first, rows = sorts, sorts, sorts + 1
    for level in range(len(wiring.gate)):
        if limit < NO_LIMIT and _hold(wiring, table, level, first, rows, limit) and first:
            first = 0
            for row in range(sorts):
                for past in range(level + 1):
                    for k in range(states.shape[2]):
                        states[row, past, k] = 0
        rows = _send(wiring, table, level, first, rows)
        _update(wiring, table, level, first, rows)
        for c in range(0 if first else len(table.holds)):
            if table.holds[c]:
                table.holds[c] = False
                for k in range(states.shape[2]):
                    table.held[c, k] = 0
    for row in range(sorts, rows):
        table.row[vertex[row]] = 0
    return first, rows


@_kernel
def _hold(wiring: Wiring, table: Table, level: int, first: int, rows: int, limit: float) -> bool:
    """Gather what the sorts and the large fans send. Return whether there is any."""
    vertices, fans, worth, sorts = wiring.vertices, wiring.fans, wiring.worth, wiring.sorts
    states, held, some = table.states, table.held, False
    for row in range(first, rows):
        v = table.vertex[row]
        for fan in range(vertices[v, FIRST_FAN], vertices[v + 1, FIRST_FAN]):
            c, size, promise = fans[fan, 0] ^ 1, fans[fan + 1, 1] - fans[fan, 1], _ZERO
            if row < sorts or (row > sorts and size > limit):
                for k in range(0, states.shape[2], LANES):
                    promise += added_up(load(worth, level, c, k) * load(states, row, level, k))
                if promise > 0 and (row < sorts or size > limit * np.exp(min(promise, 30))):
                    table.holds[c] = some = True
                    for k in range(0, states.shape[2], LANES):
                        store(larger(load(held, c, k), load(states, row, level, k)), held, c, k)
    return some


@_kernel
def _send(wiring: Wiring, table: Table, level: int, first: int, rows: int) -> int:
    """Post each message that exceeds what is held. Return the new number of rows."""
    vertices, fans, gate, source = wiring.vertices, wiring.fans, wiring.gate, wiring.source
    states, held, inbox, outbox = table.states, table.held, table.inbox, table.outbox
    vertex, row_of, sends, messages = table.vertex, table.row, table.sends, table.messages
    width, count, colours = states.shape[2], 0, 0
    for row in range(rows):
        inbox[row] = -1
    for row in range(wiring.sorts, rows):
        if not _is_live(states, row, level):
            continue
        for fan in range(vertices[vertex[row], FIRST_FAN], vertices[vertex[row] + 1, FIRST_FAN]):
            c, excess = fans[fan, 0] ^ 1, _ZERO
            for k in range(0, width, LANES):
                over = larger(load(states, row, level, k) - load(held, c, k), 0)
                excess += added_up(load(gate, level, c, k) * over)
            if excess > 0:
                if outbox[c] < 0:
                    table.colours[colours], colours = c, colours + 1
                sends[count, 0], sends[count, 1], sends[count, 2] = fan, row, outbox[c]
                outbox[c], count = count, count + 1
    count = 0
    for i in range(colours):
        c = table.colours[i]
        while outbox[c] >= 0:
            send = outbox[c]
            fan, sender, outbox[c] = sends[send, 0], sends[send, 1], sends[send, 2]
            for e in range(fans[fan, 1], fans[fan + 1, 1]):
                if not row_of[source[e]]:
                    row_of[source[e]], vertex[rows], inbox[rows] = rows, source[e], -1
                    sort = 0 if first else vertices[source[e], SORT]
                    for past in range(level + 1):
                        for k in range(0, width, LANES):
                            state = spread(0) if first else load(states, sort, past, k)
                            store(state, states, rows, past, k)
                    rows += 1
                row = row_of[source[e]]
                messages[count, 0], messages[count, 1], messages[count, 2] = c, sender, inbox[row]
                inbox[row], count = count, count + 1
    return rows


@_kernel
def _is_live(states: Array, row: int, level: int) -> bool:
    total = spread(0)
    for k in range(0, states.shape[2], LANES):
        total += load(states, row, level, k)
    return added_up(total) > 0


@_kernel
def _update(wiring: Wiring, table: Table, level: int, first: int, rows: int) -> None:
    """The layer, for each row."""
    states, width = table.states, table.states.shape[2]
    message, kept, total = table.tiles[0], table.tiles[1], table.tiles[2]
    for top in range(first, rows, TILE):
        count, some = min(TILE, rows - top), spread(0)
        for k in range(0, width, LANES):
            for i in range(count):
                store(_message(wiring, table, level, top + i, k, first == 0), message, i, k)
                store(load(states, top + i, level, k), kept, i, k)
                store(load(wiring.bias, level, k), total, i, k)
                some += load(kept, i, k)
        used = total[: (count + 3) // 4 * 4]
        add_product(message, wiring.mix[level], used)
        if added_up(some) > 0:
            add_product(kept, wiring.own[level], used)
        for k in range(0, width, LANES):
            for i in range(count):
                scale = load(wiring.scale, level, wiring.vertices[table.vertex[top + i], LOOK], k)
                state = activate(activate(load(total, i, k), True) * scale, True)
                store(state, states, top + i, level + 1, k)


@kernel(nogil=True, inline="always")
def _message(wiring: Wiring, table: Table, level: int, row: int, k: int, holding: bool) -> Array:
    """Lanes of the sum of what a row receives, and of what is held back from it."""
    v, at, total = table.vertex[row], table.inbox[row], spread(0)
    if holding:
        for fan in range(wiring.vertices[v, FIRST_FAN], wiring.vertices[v + 1, FIRST_FAN]):
            c = wiring.fans[fan, 0]
            total += load(wiring.gate, level, c, k) * load(table.held, c, k)
    best, before = spread(0), -1
    while at >= 0:
        c, sender, at = table.messages[at, 0], table.messages[at, 1], table.messages[at, 2]
        rival = larger(load(table.held, c, k), best * (c == before))
        best, before = larger(rival, load(table.states, sender, level, k)), c
        total += load(wiring.gate, level, c, k) * (best - rival)
    return smaller(total, MAX_MESSAGE)


@_kernel
def read_out(
    wiring: Wiring,
    table: Table,
    outputs: Outputs,
    first: int,
    rows: int,
    least: float,
    found: Array,
) -> int:
    """Write the output, entity and logit of each row that the pair's states lift to ``least``.

    Return how many there are, which may be more than ``found`` holds; or -1 if a sort is one.
    """
    states, vertices, looks, sorts = table.states, wiring.vertices, outputs.looks, wiring.sorts
    pair, strongest, best_end, end = outputs.pair, outputs.strongest, outputs.best_end, outputs.end
    (depth, width, size), count = pair.shape, 0
    start, lift, lack = outputs.bias.copy(), np.empty(size, np.float32), np.empty(sorts)
    look = vertices[table.vertex[sorts], LOOK]
    for k in range(width):
        for q in range(size if looks[look, k] else 0):
            start[q] += looks[look, k] * outputs.start[k, q]
    for sort in range(sorts):
        best = start[0] + best_end[sort, 0]
        for q in range(size):
            best = max(best, start[q] + best_end[sort, q])
        lack[sort] = max(least - best, 1e-9)
    for row in range(first, rows):
        v, most = table.vertex[row], _ZERO
        for level in range(depth):
            for k in range(0, width, LANES):
                most += added_up(load(states, row, level + 1, k) * load(strongest, level, k))
        sort, look = vertices[v, SORT], vertices[v, LOOK]
        if most * 1.001 < lack[sort]:  # this sum alone may be rounded
            continue
        for q in range(size):
            lift[q] = 0
        for level in range(depth):
            for k in range(width):
                for q in range(size if states[row, level + 1, k] else 0):
                    lift[q] += states[row, level + 1, k] * pair[level, k, q]
        for q in range(size):
            if start[q] + lift[q] + best_end[sort, q] >= least and lift[q] > 0:
                if row < sorts:
                    return -1
                logit = start[q] + lift[q]
                for k in range(width):
                    logit += looks[look, k] * end[q, k]
                if logit >= least and count < len(found):
                    found[count, 0], found[count, 1], found[count, 2] = q, v, logit * UNIT**2
                count += logit >= least
    return count


@_kernel
def search(
    wiring: Wiring,
    table: Table,
    outputs: Outputs,
    least: float,
    limits: Array,
    credit: Array,
    anchors: Array,
    found: Array,
) -> tuple[int, int]:
    """Sweep from each anchor with rising limits, until no sort reaches ``least``.

    ``found`` gets rows of output, entity, integer value, anchor, and whether the value is exact.
    A limit that fails anchors of a sort uses up its ``credit`` (sorts, limits), and then rests.
    Return how many anchors and rows are done, which stops short when ``found`` is full.
    """
    count = 0
    for i, anchor in enumerate(anchors):
        sort, more, first = wiring.vertices[anchor, SORT], 0, 0
        for j, limit in enumerate(limits):
            if limit < NO_LIMIT and credit[sort, j] < 1:
                credit[sort, j] += 1 / 64
                continue
            first, rows = sweep(wiring, table, anchor, limit)
            more = read_out(wiring, table, outputs, first, rows, least, found[count:])
            credit[sort, j] = min(credit[sort, j] + (1 if more >= 0 else -1), 16)
            if more >= 0:
                break
        if count + more > len(found):
            return i, count
        for at in range(count, count + more):
            found[at, 3], found[at, 4] = anchor, first > 0
        count += more
    return len(anchors), count


@_kernel
def add_lifts(wiring: Wiring, table: Table, anchors: Array, weights: Array, result: Array) -> None:
    """Add to ``result`` (B, entities) what each anchor's pairs give by ``weights`` (B, L, d)."""
    first, rows, states = 0, 0, table.states
    for i, anchor in enumerate(anchors):
        if i == 0 or anchor != anchors[i - 1]:
            first, rows = sweep(wiring, table, anchor, np.float64(NO_LIMIT))
        for row in range(first, rows):
            lift = spread(0)
            for level in range(weights.shape[1]):
                for k in range(0, weights.shape[2], LANES):
                    lift += load(states, row, level + 1, k) * load(weights, i, level, k)
            result[i, table.vertex[row]] += np.int32(added_up(lift) * UNIT**2)
