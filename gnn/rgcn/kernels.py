"""Relational messages with basis decomposition, without a tensor of one vector per edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg2rules.kernel import kernel

Array = np.ndarray


def messages(x: Tensor, mix: Tensor, scale: Tensor, arcs: Array) -> Tensor:
    """out[v] = sum over arcs e = (u, c, v), and bases b, of scale[e] * mix[c, b] * x[u, b].

    Shapes: x is (n, B, d), mix (colours, B), scale (E,) and arcs (E, 3); out is (n, d).
    """
    return _Messages.apply(x.contiguous(), mix.contiguous(), scale.contiguous(), arcs)


class _Messages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mix: Tensor, scale: Tensor, arcs: Array) -> Tensor:
        ctx.inputs = x.detach().numpy(), mix.detach().numpy(), scale.detach().numpy(), arcs
        return torch.from_numpy(_forward(*ctx.inputs))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, mix, scale, arcs = ctx.inputs
        gradients = _backward(x, mix, scale, arcs, d_out.contiguous().numpy())
        return *map(torch.from_numpy, gradients), None


@kernel(fastmath=True)
def _forward(x: Array, mix: Array, scale: Array, arcs: Array) -> Array:
    nodes, bases, width = x.shape
    out = np.zeros((nodes, width), x.dtype)
    for e in range(len(arcs)):
        u, c, v = np.uint32(arcs[e, 0]), np.uint32(arcs[e, 1]), np.uint32(arcs[e, 2])
        for b in range(bases):
            factor = scale[e] * mix[c, b]
            for k in range(width):
                out[v, k] += factor * x[u, b, k]
    return out


@kernel(fastmath=True)
def _backward(
    x: Array, mix: Array, scale: Array, arcs: Array, d_out: Array
) -> tuple[Array, Array, Array]:
    d_x, d_mix, d_scale = np.zeros_like(x), np.zeros_like(mix), np.zeros_like(scale)
    for e in range(len(arcs)):
        u, c, v = np.uint32(arcs[e, 0]), np.uint32(arcs[e, 1]), np.uint32(arcs[e, 2])
        for b in range(x.shape[1]):
            factor, product = scale[e] * mix[c, b], np.float32(0)
            for k in range(x.shape[2]):
                product += d_out[v, k] * x[u, b, k]
            for k in range(x.shape[2]):
                d_x[u, b, k] += factor * d_out[v, k]
            d_mix[c, b] += scale[e] * product
            d_scale[e] += mix[c, b] * product
    return d_x, d_mix, d_scale
