"""Parts of a readout that depend on the output: it hears only the edges of its own colours.

They mean the same for every relation, so what common relations teach also serves the rare ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.gnn.mgnn.kernels import MAX_STATE
from kg2rules.gnn.mgnn.layer import Layer, Rows, State

_CHUNK = 10_000  # rows whose maxima are in memory at a time


class Peers(NamedTuple):
    """Output q reads max{ h(u) : u -q-> b }: the states of those whose question b answers."""

    senders: State
    edges: Edges
    rows: Ids  # (K,) targets of the edges, or -1

    def block(self, outputs: Ids, weights: Tensor | None) -> Rows:
        """(K, d) for one output a row. ``weights`` has one entry per fact."""
        rows, back = self.rows, None
        if not self.senders.values.requires_grad:  # many predictions may share a giant hub
            keys = (rows.astype(np.int64) << 32) + outputs
            _, firsts, back = np.unique(keys, return_index=True, return_inverse=True)
            rows, outputs = rows[firsts], outputs[firsts]
        edges = self.edges.choose(rows, outputs[:, None], np.arange(len(outputs)))
        return _fixed(self.senders, marking=False)(None, self.senders, edges, weights).at(back)

    def table(self, weight: np.ndarray) -> sparse.csr_array:
        """(K, outputs) what each output gets by its (outputs, d) weights."""
        heard, parts = np.flatnonzero(weight.any(1)), []
        for rows in np.array_split(self.rows, len(self.rows) // _CHUNK + 1):
            fans = self.edges.into(rows).fans
            fans = fans.where(np.isin(fans.colour, heard))
            maxima = self._replace(rows=rows[fans.target]).block(fans.colour, None).gather()
            sums = np.einsum("ij,ij->i", maxima.cpu().numpy(), weight[fans.colour])
            cells = sums, fans.colour, fans.starts.astype(np.int32)
            parts.append(sparse.csr_array(cells, (len(rows), len(weight))))
        return sparse.vstack(parts, "csr")


class Marks(NamedTuple):
    """Channel j of output q is MAX_STATE where an edge has the colour ``colours[q, j]``."""

    senders: State  # all 1
    edges: Edges
    rows: Ids
    colours: Ids  # (outputs, d), -1 for none

    def block(self, outputs: Ids, weights: Tensor | None) -> Rows:
        """As for peers."""
        edges = self.edges.choose(self.rows, self.colours, outputs)
        return _fixed(self.senders, marking=True)(None, self.senders, edges, weights).at()

    def table(self, weight: np.ndarray) -> sparse.csr_array:
        """As for peers."""
        fans = self.edges.fans.into(self.rows)
        colours = max(fans.colour.max(initial=0), self.colours.max(initial=0)) + 1
        cells = np.ones(len(fans.colour), np.float32), fans.colour, fans.starts
        has = sparse.csr_array(cells, (len(self.rows), colours))
        return has @ by_colour(self.colours, weight, colours)


def by_colour(marks: Ids, weight: np.ndarray, colours: int) -> sparse.csr_array:
    """(colours, outputs) what an edge of each colour adds to each output through its marks."""
    output, slot = np.nonzero((marks >= 0) & (weight[:, : marks.shape[1]] > 0))
    cells = MAX_STATE * weight[output, slot], (marks[output, slot], output)
    return sparse.csr_array(cells, (colours, len(marks)))


def _fixed(senders: State, marking: bool) -> Layer:
    return _fixed_layer(senders.values.shape[1], marking, senders.values.device)


@cache
def _fixed_layer(width: int, marking: bool, device: torch.device) -> Layer:
    """It passes on the maximum of colour 0; or, marking, sends colour j to channel j."""
    layer = Layer(width, width if marking else 1).requires_grad_(False)
    layer.gate.add_(MAX_STATE * torch.eye(width) if marking else 1)
    layer.mix.add_(torch.eye(width))
    return layer.to(device)
