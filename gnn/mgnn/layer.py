"""The monotonic layer, in floats for training and in fixed point afterwards.

A rounded layer holds multiples of 1/UNIT, and so do its states. Every sum that it forms has terms
that are not negative, but for one small bias, and is then capped. So a sum either stays below
2**24 steps of 1/UNIT**3, where float32 is exact, or is far past the cap however it was rounded:
the result does not depend on the order of additions.
"""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.gnn.mgnn.kernels import Links, Values
from kg2rules.gnn.mgnn.propagation import gather, indices, propagate

_serials = count()


@dataclass(frozen=True, eq=False)
class State:
    """The (V, d) states after a layer, with what they were computed from."""

    values: Tensor
    layer: "Layer | None" = None
    own: "Rows | None" = None
    senders: "State | None" = None
    edges: Edges | None = None
    scale: "Rows | None" = None
    serial: int = field(default_factory=_serials.__next__)  # larger than that of any input

    def at(self, rows: Ids | None = None) -> "Rows":
        """These rows, or all."""
        return Rows(self, np.arange(len(self.values)) if rows is None else rows)


class Rows(NamedTuple):
    """Chosen rows of a state. Row -1 is a vertex whose state is 0."""

    state: State
    rows: Ids

    def gather(self) -> Tensor:
        """(len(rows), d)."""
        return gather(self.state.values, self.rows)


class Layer(nn.Module):
    """h'(v) = act(h(v) A + (sum over colours c of g_c * max{h(u) : u -c-> v}) W + b).

    A (``own``), g (``gate``) and W (``mix``) are not negative, and act clips to [0, MAX_STATE].
    The paper's B_c is W diag(g_c). A layer without colours has no g and no W.
    """

    def __init__(self, width: int, colours: int) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.zeros(width, width))
        self.gate = nn.Parameter(torch.zeros(colours, width))
        self.mix = nn.Parameter(torch.zeros(width if colours else 0, width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.rounded = False

    def forward(
        self,
        own: Rows | None,
        senders: State | None = None,
        edges: Edges | None = None,
        weights: Tensor | None = None,
        scale: Rows | None = None,
    ) -> State:
        """The next states; with ``scale``, act(h' * scale). ``weights`` has one entry per fact."""
        given = self.inputs(own, senders, edges, weights, scale)
        return State(propagate(*given, self.rounded), self, own, senders, edges, scale)

    def inputs(
        self,
        own: Rows | None,
        senders: State | None,
        edges: Edges | None,
        weights: Tensor | None,
        scale: Rows | None,
    ) -> tuple[Values[Tensor], Links]:
        """The same arguments as tensors and indices, with empty ones for what is absent."""
        none, absent = self.bias.new_empty(0, len(self.bias)), np.empty(0, np.int32)
        own, scale = (rows or Rows(State(none), absent) for rows in (own, scale))
        targets = len(own.rows) if edges is None else len(edges)
        if edges is None or not len(self.gate):
            edges = Edges(np.empty(0, np.int64), absent, absent, absent)
        weight = none[:, 0] if weights is None else weights[indices(edges.fact, weights)]
        sent = none if senders is None else senders.values
        values = sent, weight, self.gate, self.mix, own.state.values, self.own, self.bias
        rows = (np.ascontiguousarray(block.rows, np.int32) for block in (own, scale))
        links = Links(targets, edges.starts, edges.colour, edges.source, *rows)
        return Values(*values, scale.state.values), links
