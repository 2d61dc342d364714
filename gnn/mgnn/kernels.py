"""Message passing: out[t] = sum over colours c of gate[c] * max{ w(e) x[u] : e = u -c-> t }.

States x are never negative, so the maximum of nothing is 0. Of tied maxima, the first edge
gets the gradient.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.coloured import Edges
from kg2rules.kernel import kernel

# The backward pass adds up this many private buffers, whatever the number of threads.
_PARTS = 4

Array = np.ndarray


def messages(x: Tensor, gate: Tensor, edges: Edges, weights: Tensor | None = None) -> Tensor:
    """(T, d) from states (V, d), gates (colours, d) and, optionally, a weight per fact."""
    if x.device.type != "cpu":
        return plain_messages(x, gate, edges, weights)
    per_edge = torch.empty(0) if weights is None else weights[torch.from_numpy(edges.fact)]
    return _Messages.apply(x.contiguous(), gate.contiguous(), per_edge, edges)


def plain_messages(x: Tensor, gate: Tensor, edges: Edges, weights: Tensor | None = None) -> Tensor:
    """The same in plain torch: for other devices, and the kernel's oracle."""
    target, colour, source, fact = (
        torch.from_numpy(column).to(x.device, torch.int64)
        for column in (edges.target, edges.colour, edges.source, edges.fact)
    )
    groups, group = torch.unique_consecutive(target * len(gate) + colour, return_inverse=True)
    sent = x[source] if weights is None else x[source] * weights[fact, None]
    with torch.no_grad():
        index, shape = group[:, None].expand_as(sent), (len(groups), x.shape[1])
        largest = x.new_zeros(shape).scatter_reduce(0, index, sent, "amax")
        place = torch.arange(len(sent), device=x.device)[:, None]
        place = place.where(sent == largest[group], len(sent))
        winner = place.new_full(shape, len(sent)).scatter_reduce(0, index, place, "amin")
    maxima = sent.gather(0, winner)
    out = x.new_zeros(len(edges), x.shape[1])
    return out.index_add(0, groups // len(gate), maxima * gate[groups % len(gate)])


class _Messages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        ctx.save_for_backward(x, gate, weight)
        ctx.graph = edges.starts, edges.colour, edges.source
        out = torch.empty(len(edges), x.shape[1])
        parts = _split(edges.starts, 4 * numba.get_num_threads())
        _forward(*_arrays(x, gate, weight, out), *ctx.graph, parts)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, gate, weight = ctx.saved_tensors
        starts, _, source = ctx.graph
        parts = _split(starts, _PARTS)
        spans = [source[a:b] for a, b in zip(starts[parts[:-1]], starts[parts[1:]], strict=True)]
        lows = np.array([span.min() if len(span) else 0 for span in spans], np.int64)
        sizes = np.array([span.max(initial=-1) + 1 for span in spans]) - lows
        d_parts, d_gates = torch.zeros(sizes.sum(), x.shape[1]), torch.zeros(_PARTS, *gate.shape)
        d_x, d_weight = torch.zeros_like(x), torch.zeros_like(weight)
        arrays = _arrays(x, gate, weight, d_out.contiguous(), d_parts, d_gates, d_weight)
        _backward(*arrays, *ctx.graph, parts, np.cumsum(sizes) - sizes - lows)
        for low, part in zip(lows, d_parts.split(sizes.tolist()), strict=True):
            d_x[low : low + len(part)] += part
        return d_x, d_gates.sum(0), d_weight, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


def _split(starts: np.ndarray, count: int) -> np.ndarray:
    """Bounds of ``count`` runs of targets with about equally many edges."""
    bounds = np.searchsorted(starts, np.arange(count + 1) * starts[-1] // count)
    bounds[-1] = len(starts) - 1
    return bounds


@kernel(parallel=True, fastmath=True)
def _forward(
    x: Array,
    gate: Array,
    weight: Array,
    out: Array,
    starts: Array,
    colour: Array,
    source: Array,
    parts: Array,
) -> None:
    for part in numba.prange(len(parts) - 1):
        _forward_part(x, gate, weight, out, starts, colour, source, parts[part], parts[part + 1])


@kernel(fastmath=True)
def _forward_part(
    x: Array,
    gate: Array,
    weight: Array,
    out: Array,
    starts: Array,
    colour: Array,
    source: Array,
    first: int,
    last: int,
) -> None:
    width, zero = x.shape[1], np.float32(0)
    best = np.zeros(width, np.float32)
    for t in range(first, last):
        for k in range(width):
            out[t, k] = zero
        for e in range(starts[t], starts[t + 1]):
            c, u = np.uint32(colour[e]), np.uint32(source[e])
            w = weight[e] if len(weight) else np.float32(1)
            if e + 1 < starts[t + 1] and colour[e + 1] == c:
                for k in range(width):
                    best[k] = max(best[k], w * x[u, k])
            else:
                for k in range(width):
                    out[t, k] += gate[c, k] * max(best[k], w * x[u, k])
                    best[k] = zero


@kernel(parallel=True, fastmath=True)
def _backward(
    x: Array,
    gate: Array,
    weight: Array,
    d_out: Array,
    d_x: Array,
    d_gates: Array,
    d_weight: Array,
    starts: Array,
    colour: Array,
    source: Array,
    parts: Array,
    shifts: Array,
) -> None:
    """Part i adds the gradient of x[u] to d_x[u + shifts[i]], and the gates' to d_gates[i]."""
    width, one = x.shape[1], np.float32(1)
    for part in numba.prange(len(parts) - 1):
        d_gate, shift = d_gates[part], shifts[part]
        best, winner = np.empty(width, np.float32), np.zeros(width, np.int32)
        for t in range(parts[part], parts[part + 1]):
            end = starts[t]
            while end < starts[t + 1]:
                first, c = end, np.uint32(colour[end])
                while end < starts[t + 1] and colour[end] == c:
                    end += 1
                if end == first + 1 and not len(weight):
                    u, row = np.uint32(source[first]), np.uint32(source[first] + shift)
                    for k in range(width):
                        d_gate[c, k] += d_out[t, k] * x[u, k]
                    for k in range(width):
                        d_x[row, k] += d_out[t, k] * gate[c, k]
                    continue
                for k in range(width):
                    best[k] = -one
                for e in range(first, end):
                    u, w = np.uint32(source[e]), weight[e] if len(weight) else one
                    for k in range(width):
                        winner[k] = np.int32(e) if w * x[u, k] > best[k] else winner[k]
                        best[k] = max(best[k], w * x[u, k])
                for k in range(width):
                    d_gate[c, k] += d_out[t, k] * best[k]
                for k in range(width):
                    won, d_sent = np.uint32(winner[k]), d_out[t, k] * gate[c, k]
                    if len(weight):
                        d_weight[won] += d_sent * x[source[won], k]
                        d_sent *= weight[won]
                    d_x[np.uint32(source[won] + shift), k] += d_sent
