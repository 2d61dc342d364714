"""Each row's states times the weights of its own output, without copying either."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.mgnn.propagation import gather
from kg2rules.kernel import kernel

Array = np.ndarray


def weighted_sums(
    weight: Tensor, outputs: Ids, states: Sequence[Tensor], rows: Sequence[Ids]
) -> Tensor:
    """(K,) weight[outputs[i]] . [states[0][rows[0][i]], states[1][rows[1][i]], ...]."""
    if weight.device.type != "cpu":
        return plain_weighted_sums(weight, outputs, states, rows)
    return _WeightedSums.apply(np.array([outputs, *rows], np.int32), weight, *states)


def plain_weighted_sums(
    weight: Tensor, outputs: Ids, states: Sequence[Tensor], rows: Sequence[Ids]
) -> Tensor:
    """The same in plain torch."""
    return (torch.cat(list(map(gather, states, rows)), 1) * gather(weight, outputs)).sum(1)


class _WeightedSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Array, *tensors: Tensor) -> Tensor:
        weight, *states = ctx.arrays = [np.ascontiguousarray(t.detach()) for t in tensors]
        ctx.rows, sums = rows, np.zeros(rows.shape[1], np.float32)
        for block, state in enumerate(states):
            _add_products(weight, state, rows, block, sums)
        return torch.from_numpy(sums)

    @staticmethod
    def backward(ctx: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        (weight, *states), slopes = ctx.arrays, d_sums.contiguous().numpy()
        d_weight, *d_states = gradients = [np.zeros(a.shape, np.float32) for a in ctx.arrays]
        for block, (state, d_state) in enumerate(zip(states, d_states, strict=True)):
            _add_gradients(weight, state, ctx.rows, block, slopes, d_weight, d_state)
        return None, *map(torch.from_numpy, gradients)


@kernel(fastmath=True)
def _add_products(weight: Array, state: Array, rows: Array, block: int, sums: Array) -> None:
    width = np.uint64(state.shape[1])
    first = np.uint64(block) * width
    for i in range(len(sums)):
        if rows[block + 1, i] >= 0:
            q, row, total = np.uint32(rows[0, i]), np.uint32(rows[block + 1, i]), np.float32(0)
            for k in range(width):
                total += weight[q, first + k] * state[row, k]
            sums[i] += total


@kernel(fastmath=True)
def _add_gradients(
    weight: Array,
    state: Array,
    rows: Array,
    block: int,
    slopes: Array,
    d_weight: Array,
    d_state: Array,
) -> None:
    width = np.uint64(state.shape[1])
    first = np.uint64(block) * width
    for i, slope in enumerate(slopes):
        if rows[block + 1, i] >= 0:
            q, row = np.uint32(rows[0, i]), np.uint32(rows[block + 1, i])
            for k in range(width):
                d_weight[q, first + k] += slope * state[row, k]
            for k in range(width):
                d_state[row, k] += slope * weight[q, first + k]
