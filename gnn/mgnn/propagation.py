"""One layer as a differentiable function of tensors: by the kernels, or in plain torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.mgnn import kernels
from kg2rules.gnn.mgnn.kernels import MAX_MESSAGE, MAX_STATE, UNIT, Links, Values
from kg2rules.gnn.mgnn.lanes import padded
from kg2rules.gnn.threads import in_threads

# The parts depend on the size alone, so that sums do not vary with the number of threads.
_PART_WORK, _MAX_PARTS = 400_000, 4  # in edges and rows


def propagate(values: Values[Tensor], links: Links, rounded: bool) -> Tensor:
    """(T, d) the states of the targets."""
    if values.bias.device.type != "cpu":
        return plain_propagate(values, links, rounded)
    return _Propagate.apply(links, rounded, *values)


def plain_propagate(values: Values[Tensor], links: Links, rounded: bool) -> Tensor:
    """The same in plain torch: for other devices, and the kernels' oracle."""
    total = values.bias.expand(links.targets, -1)
    with exact_products():
        if len(links.starts):
            message = _plain_messages(values, links)
            total = total + _straight(message.clamp(max=MAX_MESSAGE), message) @ values.mix
        if len(links.kept):
            total = total + gather(values.kept, links.kept) @ values.own
    state = _activate(total, rounded)
    if len(links.scale):
        state = _activate(state * gather(values.scales, links.scale), rounded)
    return state


def _plain_messages(values: Values[Tensor], links: Links) -> Tensor:
    x, gate = values.senders, values.gate
    target = indices(np.repeat(np.arange(links.targets), np.diff(links.starts)), x)
    keys = target * len(gate) + indices(links.colour, x)
    groups, group = torch.unique_consecutive(keys, return_inverse=True)
    sent = gather(x, links.source)
    sent = sent * values.weight[:, None] if len(values.weight) else sent
    with torch.no_grad():
        index, shape = group[:, None].expand_as(sent), (len(groups), x.shape[1])
        largest = x.new_zeros(shape).scatter_reduce(0, index, sent, "amax")
        place = torch.arange(len(sent), device=x.device)[:, None]
        place = place.where(sent == largest[group], len(sent))
        winner = place.new_full(shape, len(sent)).scatter_reduce(0, index, place, "amin")
    out = x.new_zeros(links.targets, x.shape[1])
    return out.index_add(0, groups // len(gate), sent.gather(0, winner) * gate[groups % len(gate)])


def _activate(total: Tensor, rounded: bool) -> Tensor:
    state = torch.nn.functional.hardtanh(total, 0, MAX_STATE)
    return _straight((state * UNIT).floor() / UNIT, state) if rounded else state


def _straight(value: Tensor, slope: Tensor) -> Tensor:
    """The one's value with the other's gradient."""
    return value.detach() + (slope - slope.detach())


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, links: Links, rounded: bool, *tensors: Tensor) -> Tensor:
        values, width = arrays(Values(*tensors)), len(Values(*tensors).bias)
        out = np.empty((links.targets, len(values.bias)), np.float32)
        totals = np.empty_like(out) if any(ctx.needs_input_grad) else out[:0]
        ctx.inputs, ctx.shapes = (values, links, rounded, totals), [t.shape for t in tensors]
        in_threads(lambda part: kernels.forward(*ctx.inputs, out, *part), _parts(links))
        return torch.from_numpy(out[:, :width])

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        values, links, *_ = ctx.inputs
        upstream, needed = padded(d_out.numpy()), ctx.needs_input_grad[2:]

        def of_part(part: tuple[int, int]) -> Values[np.ndarray]:
            d = Values[np.ndarray]._make(np.zeros(array.shape, np.float32) for array in values)
            d = d if needed[0] else d._replace(senders=d.senders[:0])
            kernels.backward(*ctx.inputs, upstream, d, *part)
            return d

        sums = [sum(d[1:], d[0]) for d in zip(*in_threads(of_part, _parts(links)), strict=True)]
        gradients = (
            torch.from_numpy(array[tuple(map(slice, shape))]) if wanted else None
            for array, shape, wanted in zip(sums, ctx.shapes, needed, strict=True)
        )
        return None, None, *gradients


def arrays(values: Values[Tensor]) -> Values[np.ndarray]:
    """As the kernels take them."""
    axes = Values(senders=1, weight=0, gate=1, mix=2, kept=1, own=2, bias=1, scales=1)
    return Values._make(padded(v.detach().numpy(), n) for v, n in zip(values, axes, strict=True))


def _parts(links: Links) -> list[tuple[int, int]]:
    """Runs of targets with about equally much work."""
    count = min((len(links.source) + links.targets) // _PART_WORK + 1, _MAX_PARTS)
    if count == 1:
        return [(0, links.targets)]
    work = np.arange(links.targets + 1) + (links.starts if len(links.starts) else 0)
    return list(pairwise(np.searchsorted(work, np.arange(count + 1) * work[-1] // count).tolist()))


def gather(values: Tensor, rows: Ids) -> Tensor:
    """These rows, where row -1 is 0."""
    at = indices(rows, values)
    if rows.min(initial=0) >= 0:
        return values.index_select(0, at)
    if not len(values):
        return values.new_zeros(len(rows), values.shape[1])
    return values.index_select(0, at.clamp(min=0)) * (at >= 0)[:, None]


def indices(rows: Ids, like: Tensor) -> Tensor:
    """An index tensor on the device of another tensor."""
    return torch.from_numpy(np.asarray(rows, np.int64)).to(like.device)


@contextmanager
def exact_products() -> Iterator[None]:
    """Keep a caller's choice of TF32 or bfloat16 out of matrix products."""
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision
