"""Gated message passing over an edge list, with its gradients."""

from typing import Any

import numpy as np
import torch

from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel


@kernel()
def _add_products(out: np.ndarray, i: Ids, a: np.ndarray, j: Ids, b: np.ndarray, k: Ids) -> None:
    """out[i[e]] += a[j[e]] * b[k[e]] for each e. The sum and both its gradients have this form."""
    for e in range(len(i)):
        row, left, right = out[i[e]], a[j[e]], b[k[e]]
        for d in range(len(row)):
            row[d] += left[d] * right[d]


def _products(like: torch.Tensor, i: Ids, a: torch.Tensor, j: Ids, b: torch.Tensor, k: Ids) -> Any:
    out = torch.zeros_like(like)
    _add_products(out.numpy(), i, a.contiguous().numpy(), j, b.contiguous().numpy(), k)
    return out


class GatedSum(torch.autograd.Function):
    """out[v] = sum of gates[c] * states[u] over the arcs (v, c, u)."""

    @staticmethod
    def forward(context: Any, states: torch.Tensor, gates: torch.Tensor, arcs: Ids) -> torch.Tensor:
        context.save_for_backward(states, gates)
        context.arcs = nodes, colours, neighbours = arcs
        return _products(states, nodes, states, neighbours, gates, colours)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        states, gates = context.saved_tensors
        nodes, colours, neighbours = context.arcs
        return (
            _products(states, neighbours, gradients[0], nodes, gates, colours),
            _products(gates, colours, gradients[0], nodes, states, neighbours),
            None,
        )
