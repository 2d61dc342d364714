"""The layer and its gradients as kernels, for tiles of rows that stay in the processor's cache.

States are never negative, so the maximum of nothing is 0. Of tied maxima, the first edge gets the
gradient. Widths are multiples of LANES, and an input that a layer lacks is an empty array.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from kg2rules.gnn.mgnn.lanes import (
    LANES,
    added_up,
    floor,
    if_less,
    larger,
    load,
    smaller,
    spread,
    store,
)
from kg2rules.kernel import kernel

Array = np.ndarray
Numbers = TypeVar("Numbers")

UNIT = 64  # so an output is a multiple of 1 / OUTPUT_UNIT
MAX_STATE = 4
MAX_MESSAGE = 32
TILE = 32

_kernel = kernel(_nrt=False)  # for what allocates nothing, so need not count references


class Values(NamedTuple, Generic[Numbers]):
    """What a layer's result is differentiable in; or the gradients of those."""

    senders: Numbers  # (U, d)
    weight: Numbers  # (E,)
    gate: Numbers  # (colours, d)
    mix: Numbers  # (d, d)
    kept: Numbers  # (K, d) the states that the targets' own are among
    own: Numbers  # (d, d)
    bias: Numbers  # (d,)
    scales: Numbers  # (S, d)


class Links(NamedTuple):
    """Which rows of those values each of T targets reads."""

    targets: int
    starts: Array  # (T + 1,)
    colour: Array  # (E,)
    source: Array  # (E,)
    kept: Array  # (T,) -1 for the state 0
    scale: Array  # (T,)


@kernel()
def forward(
    values: Values, links: Links, rounded: bool, totals: Array, out: Array, first: int, last: int
) -> None:
    """Fill these rows of ``out`` (T, d) and, unless it is empty, of the sums before activation."""
    width = out.shape[1]
    inputs, total = np.zeros((TILE, width), np.float32), np.empty((TILE, width), np.float32)
    for top in range(first, last, TILE):
        count = min(TILE, last - top)
        for k in range(0, width, LANES):
            for i in range(TILE):
                store(load(values.bias, k), total, i, k)
        if len(links.starts):
            _receive(values, links, top, count, inputs)
            add_product(inputs, values.mix, total)
        if len(links.kept) and _gather(values.kept, links.kept, top, count, inputs):
            add_product(inputs, values.own, total)
        for k in range(0, width, LANES):
            for i in range(count):
                state = load(total, i, k)
                if len(totals):
                    store(state, totals, top + i, k)
                state = activate(state, rounded)
                if len(links.scale):
                    state = activate(state * load(values.scales, links.scale[top + i], k), rounded)
                store(state, out, top + i, k)


@kernel()
def backward(
    values: Values,
    links: Links,
    rounded: bool,
    totals: Array,
    d_out: Array,
    d: Values,
    first: int,
    last: int,
) -> None:
    """Add the gradients of these rows to ``d``. They pass through rounding and the message cap."""
    width, mix, own = d_out.shape[1], values.mix.T.copy(), values.own.T.copy()
    inputs, d_total = np.zeros((TILE, width), np.float32), np.empty((TILE, width), np.float32)
    for top in range(first, last, TILE):
        count = min(TILE, last - top)
        for k in range(0, width, LANES):
            for i in range(count):
                total, slope = load(totals, top + i, k), load(d_out, top + i, k)
                if len(links.scale):
                    row, state = links.scale[top + i], activate(total, rounded)
                    scale = load(values.scales, row, k)
                    slope = _unclipped(state * scale, slope)
                    store(load(d.scales, row, k) + slope * state, d.scales, row, k)
                    slope = slope * scale
                slope = _unclipped(total, slope)
                store(slope, d_total, i, k)
                store(load(d.bias, k) + slope, d.bias, k)
            for i in range(count, TILE):
                store(spread(0), d_total, i, k)
        if len(links.starts):
            _product(d_total, mix, inputs)
            send_back(values, links, top, count, inputs, d)
            add_product(inputs.T, d_total, d.mix)
        if len(links.kept) and _gather(values.kept, links.kept, top, count, inputs):
            add_product(inputs.T, d_total, d.own)
            _product(d_total, own, inputs)
            for k in range(0, width, LANES):
                for i in range(count):
                    row = links.kept[top + i]
                    if row >= 0:
                        store(load(d.kept, row, k) + load(inputs, i, k), d.kept, row, k)


@_kernel
def activate(total: Array, rounded: bool) -> Array:
    """Lanes clipped to [0, MAX_STATE], and perhaps rounded down to a multiple of 1 / UNIT."""
    state = smaller(larger(total, 0), MAX_STATE)
    return floor(state * UNIT) * (1 / UNIT) if rounded else state


@_kernel
def _unclipped(total: Array, slope: Array) -> Array:
    return if_less(0, total, if_less(total, MAX_STATE, slope))


@_kernel
def _receive(values: Values, links: Links, top: int, count: int, message: Array) -> None:
    """message[i] = sum over colours c of gate[c] * max{ weight[e] senders[u] : e = u -c-> t }."""
    senders, weight, gate = values.senders, values.weight, values.gate
    starts, colour, source = links.starts, links.colour, links.source
    for k in range(0, message.shape[1], LANES):
        for i in range(count):
            total, best, before = spread(0), spread(0), -1
            for e in range(np.uint64(starts[top + i]), np.uint64(starts[top + i + 1])):
                sent = load(senders, source[e], k) * (weight[e] if len(weight) else np.float32(1))
                rival = best * (colour[e] == before)  # no branch, which could not be foreseen
                best, before = larger(rival, sent), colour[e]
                total += load(gate, before, k) * (best - rival)
            store(smaller(total, MAX_MESSAGE), message, i, k)


@_kernel
def send_back(values: Values, links: Links, top: int, count: int, rows: Array, d: Values) -> None:
    """Add to ``d`` what the messages' gradients in ``rows`` give, and put the messages there."""
    senders, weight, gate, one = values.senders, values.weight, values.gate, np.float32(1)
    starts, colour, source = links.starts, links.colour, links.source
    for k in range(0, rows.shape[1], LANES):
        for i in range(count):
            total, slope = spread(0), load(rows, i, k)
            end, stop = np.uint64(starts[top + i]), np.uint64(starts[top + i + 1])
            while end < stop:
                first, c, best = end, colour[end], spread(0)
                while end < stop and colour[end] == c:
                    sent = load(senders, source[end], k) * (weight[end] if len(weight) else one)
                    best, end = larger(best, sent), end + np.uint64(1)
                total += load(gate, c, k) * best
                store(load(d.gate, c, k) + slope * best, d.gate, c, k)
                left = slope * load(gate, c, k)
                for e in range(first, end if len(d.senders) or len(weight) else first):
                    u, w = source[e], weight[e] if len(weight) else one
                    later = if_less(load(senders, u, k) * w, best, left)
                    won, left = left - later, later
                    if len(d.senders):
                        store(load(d.senders, u, k) + won * w, d.senders, u, k)
                    if len(weight):
                        d.weight[e] += added_up(won * load(senders, u, k))
            store(smaller(total, MAX_MESSAGE), rows, i, k)


@_kernel
def _gather(states: Array, rows: Array, top: int, count: int, tile: Array) -> bool:
    """Copy the chosen rows, and return whether there is any."""
    some = False
    for k in range(0, tile.shape[1], LANES):
        for i in range(count):
            row = rows[top + i]
            store(load(states, row, k) if row >= 0 else spread(0), tile, i, k)
            some |= row >= 0
    return some


@_kernel
def _product(left: Array, right: Array, out: Array) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(spread(0), out, i, k)
    add_product(left, right, out)


@_kernel
def add_product(left: Array, right: Array, out: Array) -> None:
    """out += left @ right, four rows at a time, so that no addition waits for the one before."""
    for k in range(0, out.shape[1], LANES):
        for i in range(0, len(out), 4):
            a, b = load(out, i, k), load(out, i + 1, k)
            c, d = load(out, i + 2, k), load(out, i + 3, k)
            for j in range(len(right)):
                row = load(right, j, k)
                a, b = a + row * left[i, j], b + row * left[i + 1, j]
                c, d = c + row * left[i + 2, j], d + row * left[i + 3, j]
            store(a, out, i, k)
            store(b, out, i + 1, k)
            store(c, out, i + 2, k)
            store(d, out, i + 3, k)
