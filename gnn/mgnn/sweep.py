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

_kernel = kernel(fastmath=True)
_inner = kernel(fastmath=True, _nrt=False)  # allocates nothing, so need not count references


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
    worth: Array  # (L, colours, d) weighs a message against its fan's size; 0 if it is unheard


class Sparse(NamedTuple):
    """Row i adds values[starts[i]:starts[i + 1]] to those outputs."""

    starts: Array
    outputs: Array
    values: Array


class Outputs(NamedTuple):
    """The readout of Q outputs."""

    looks: Array  # (looks, d) the states of vertices
    bias: Array  # (Q,)
    start: Array  # (d, Q) weights of the anchor
    end: Array  # (Q, d) of the other entity
    pair: Array  # (L, d, Q) of the pair after each layer
    strongest: Array  # (L, d) the largest of those
    slot: Array  # (colours,) which of the Q outputs each is, or -1
    pair_peers: Array  # (colours, d)
    marks: Sparse  # by the colour of an edge from the anchor
    peers: Sparse  # by the other entity
    best_end: Array  # (sorts, Q) at least what any member adds as the other entity


class Table(NamedTuple):
    """One thread's memory. Rows are the sorts, the anchor, and then entities as they are reached.

    A chain is a linked list, with -1 at its end.
    """

    row: Array  # (entities,) 0 for none
    vertex: Array  # (rows,)
    states: Array  # (rows, L + 1, d)
    inbox: Array  # (rows, L) a chain of messages, those of one colour next to each other
    messages: Array  # (2E, 3) colour, sending row, next; the first layer's stay in the upper half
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
            np.empty((rows, depth), np.int32),
            np.empty((2 * len(wiring.source), 3), np.int32),
            np.full(colours, -1, np.int32),
            np.empty((len(wiring.fans), 3), np.int32),
            np.empty(colours, np.int32),
            np.zeros((colours, width), np.float32),
            np.zeros(colours, bool),
            np.zeros((3, TILE, width), np.float32),
        )


@_inner
def sweep(wiring: Wiring, table: Table, anchor: int, limit: float) -> tuple[int, int]:
    """Fill the table, holding back fans of over limit * exp(worth) edges, but for the anchor's.

    Return the range of rows in use. It leaves the sorts out if and only if the states are exact.
    """
    sorts, states, vertex = wiring.sorts, table.states, table.vertex
    for row in range(sorts + 1):
        vertex[row] = len(table.row) - sorts + row if row < sorts else anchor
        table.inbox[row, 0] = -1
    for k in range(states.shape[2]):
        states[sorts, 0, k] = 1
    table.row[anchor], first, rows = sorts, sorts, sorts + 1
    for level in range(len(wiring.gate)):
        for c in range(len(table.holds)):
            if table.holds[c]:
                table.holds[c] = False
                for k in range(states.shape[2]):
                    table.held[c, k] = 0
        if limit < NO_LIMIT and _hold(wiring, table, level, first, rows, limit) and first:
            first = 0
            for row in range(sorts):
                for past in range(level + 1):
                    for k in range(states.shape[2]):
                        states[row, past, k] = 0
        rows = _send(wiring, table, level, first, rows)
        _update(wiring, table, level, first, rows)
    for row in range(sorts, rows):
        table.row[vertex[row]] = 0
    return first, rows


@_inner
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


@_inner
def _send(wiring: Wiring, table: Table, level: int, first: int, rows: int) -> int:
    """Post each message that exceeds what is held. Return the new number of rows."""
    vertices, fans, worth, source = wiring.vertices, wiring.fans, wiring.worth, wiring.source
    states, held, inbox, outbox = table.states, table.held, table.inbox, table.outbox
    vertex, row_of, sends, messages = table.vertex, table.row, table.sends, table.messages
    width, count, colours = states.shape[2], 0, 0
    for row in range(rows):
        inbox[row, level] = -1
    for row in range(wiring.sorts, rows):
        if not _is_live(states, row, level):
            continue
        for fan in range(vertices[vertex[row], FIRST_FAN], vertices[vertex[row] + 1, FIRST_FAN]):
            c, excess = fans[fan, 0] ^ 1, _ZERO
            for k in range(0, width, LANES):
                over = larger(load(states, row, level, k) - load(held, c, k), 0)
                excess += added_up(load(worth, level, c, k) * over)
            if excess > 0:
                if outbox[c] < 0:
                    table.colours[colours], colours = c, colours + 1
                sends[count, 0], sends[count, 1], sends[count, 2] = fan, row, outbox[c]
                outbox[c], count = count, count + 1
    count = 0 if level else len(source)
    for i in range(colours):
        c = table.colours[i]
        while outbox[c] >= 0:
            send = outbox[c]
            fan, sender, outbox[c] = sends[send, 0], sends[send, 1], sends[send, 2]
            for e in range(fans[fan, 1], fans[fan + 1, 1]):
                if not row_of[source[e]]:
                    row_of[source[e]], vertex[rows] = rows, source[e]
                    inbox[rows, 0] = inbox[rows, level] = -1
                    sort = 0 if first else vertices[source[e], SORT]
                    for past in range(level + 1):
                        for k in range(0, width, LANES):
                            state = spread(0) if first else load(states, sort, past, k)
                            store(state, states, rows, past, k)
                    rows += 1
                row = row_of[source[e]]
                messages[count, 0], messages[count, 1] = c, sender
                messages[count, 2], inbox[row, level] = inbox[row, level], count
                count += 1
    return rows


@_inner
def _is_live(states: Array, row: int, level: int) -> bool:
    total = spread(0)
    for k in range(0, states.shape[2], LANES):
        total += load(states, row, level, k)
    return added_up(total) > 0


@_inner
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


@kernel(_nrt=False, forceinline=True)
def _message(wiring: Wiring, table: Table, level: int, row: int, k: int, holding: bool) -> Array:
    """Lanes of the sum of what a row receives, and of what is held back from it."""
    v, at, total = table.vertex[row], table.inbox[row, level], spread(0)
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


@kernel(_nrt=False, forceinline=True)
def _look_up(
    wiring: Wiring, table: Table, outputs: Outputs, row: int, holding: bool, only: int, lift: Array
) -> float:
    """Add what a row's marks and pair peers give to ``lift`` (Q,), and return the most of that.

    Unless ``only`` is -1, the peers of other outputs are skipped.
    """
    messages, marks, last, most = table.messages, outputs.marks, len(wiring.gate) - 1, _ZERO
    at, v = table.inbox[row, 0], table.vertex[row]
    while at >= 0:
        c, at = messages[at, 0], messages[at, 2]
        for i in range(marks.starts[c], marks.starts[c + 1]):
            lift[marks.outputs[i]] += marks.values[i]
            most = max(most, lift[marks.outputs[i]])
    for k in range(0, table.held.shape[1], LANES):
        if holding:
            for fan in range(wiring.vertices[v, FIRST_FAN], wiring.vertices[v + 1, FIRST_FAN]):
                c = wiring.fans[fan, 0]
                q = outputs.slot[c]
                if table.holds[c] and q >= 0:
                    lift[q] += added_up(load(outputs.pair_peers, c, k) * load(table.held, c, k))
                    most = max(most, lift[q])
        at = table.inbox[row, last]
        while at >= 0:
            c, best = messages[at, 0], spread(0)
            while at >= 0 and messages[at, 0] == c:
                best = larger(best, load(table.states, messages[at, 1], last, k))
                at = messages[at, 2]
            q = outputs.slot[c]
            if q >= 0 and (only < 0 or q == only):
                over = larger(best - load(table.held, c, k), 0)
                lift[q] += added_up(load(outputs.pair_peers, c, k) * over)
                most = max(most, lift[q])
    return most


@_inner
def read_out(
    wiring: Wiring,
    table: Table,
    outputs: Outputs,
    first: int,
    rows: int,
    least: Array,
    room: Array,
    found: Array,
) -> int:
    """Write the output, entity and sum of each row that walks lift to ``least`` (Q,).

    Return how many there are, which may be more than ``found`` holds; or -1 if a sort is one.
    """
    states, vertices, looks, sorts = table.states, wiring.vertices, outputs.looks, wiring.sorts
    pair, strongest, best_end, end = outputs.pair, outputs.strongest, outputs.best_end, outputs.end
    (depth, width, size), peers, count = pair.shape, outputs.peers, 0
    start, lift, lack = room[0], room[1], room[2]  # start is counted from least
    look = vertices[table.vertex[sorts], LOOK]
    for q in range(size):
        start[q], lift[q] = outputs.bias[q] - least[q], 0
    for k in range(width):
        for q in range(size if looks[look, k] else 0):
            start[q] += looks[look, k] * outputs.start[k, q]
    for sort in range(sorts):
        best = start[0] + best_end[sort, 0]
        for q in range(size):
            best = max(best, start[q] + best_end[sort, q])
        lack[sort] = max(-best, 1e-9)
    for row in range(first, rows):
        v, most = table.vertex[row], spread(0)
        for level in range(depth):
            for k in range(0, width, LANES):
                most += load(states, row, level + 1, k) * load(strongest, level, k)
        sort, look = vertices[v, SORT], vertices[v, LOOK]
        looked_up = _look_up(wiring, table, outputs, row, first == 0, -1, lift)
        hopeful = (added_up(most) + looked_up) * 1.001 >= lack[sort]  # this may be rounded
        for level in range(depth if hopeful else 0):
            for k in range(width):
                for q in range(size if states[row, level + 1, k] else 0):
                    lift[q] += states[row, level + 1, k] * pair[level, k, q]
        for q in range(size if hopeful else 0):
            if start[q] + lift[q] + best_end[sort, q] >= 0 and lift[q] > 0:
                if row < sorts:
                    return -1
                excess = start[q] + lift[q]
                for k in range(width):
                    excess += looks[look, k] * end[q, k]
                for i in range(peers.starts[v], peers.starts[v + 1]):
                    excess += peers.values[i] * (peers.outputs[i] == q)
                if excess >= 0 and count < len(found):
                    found[count, 0], found[count, 1] = q, v
                    found[count, 2] = (np.float64(excess) + least[q]) * UNIT**2
                count += excess >= 0
        for q in range(size if hopeful or looked_up else 0):
            lift[q] = 0
    return count


@_kernel
def search(
    wiring: Wiring,
    table: Table,
    outputs: Outputs,
    least: Array,
    limits: Array,
    credit: Array,
    anchors: Array,
    found: Array,
) -> tuple[int, int]:
    """Sweep from each anchor with rising limits, until no sort reaches ``least``.

    ``found`` gets rows of output, entity, whole sum, anchor, and whether the sum is exact.
    A limit that fails anchors of a sort uses up its ``credit`` (sorts, limits), and then rests.
    Return how many anchors and rows are done, which stops short when ``found`` is full.
    """
    count, room = 0, np.empty((3, max(len(least), wiring.sorts)), np.float32)
    for i, anchor in enumerate(anchors):
        sort, more, first = wiring.vertices[anchor, SORT], 0, 0
        for j, limit in enumerate(limits):
            if limit < NO_LIMIT and credit[sort, j] < 1:
                credit[sort, j] += 1 / 64
                continue
            first, rows = sweep(wiring, table, anchor, limit)
            more = read_out(wiring, table, outputs, first, rows, least, room, found[count:])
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
def add_lifts(
    wiring: Wiring, table: Table, outputs: Outputs, anchors: Array, slots: Array, result: Array
) -> None:
    """Add to ``result`` (B, entities) what the walks from each anchor give to its output."""
    first, rows, lift = 0, 0, np.zeros(len(outputs.bias), np.float32)
    for i, anchor in enumerate(anchors):
        if i == 0 or anchor != anchors[i - 1]:
            first, rows = sweep(wiring, table, anchor, np.float64(NO_LIMIT))
        weights = outputs.pair[:, :, slots[i]].copy()
        _add_lift(wiring, table, outputs, first, rows, slots[i], weights, lift, result[i])


@_inner
def _add_lift(
    wiring: Wiring,
    table: Table,
    outputs: Outputs,
    first: int,
    rows: int,
    q: int,
    weights: Array,
    lift: Array,
    result: Array,
) -> None:
    for row in range(first, rows):
        lift[q], total = 0, spread(0)
        _look_up(wiring, table, outputs, row, False, q, lift)
        for level in range(len(weights)):
            for k in range(0, weights.shape[1], LANES):
                total += load(table.states, row, level + 1, k) * load(weights, level, k)
        result[table.vertex[row]] += np.int32((added_up(total) + lift[q]) * UNIT**2)
