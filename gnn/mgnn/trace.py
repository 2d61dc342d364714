"""The facts that an output rests on: those behind the winner of each maximum that it reads."""

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.gnn.mgnn.kernels import Values, send_back
from kg2rules.gnn.mgnn.lanes import padded
from kg2rules.gnn.mgnn.layer import Rows, State
from kg2rules.gnn.mgnn.propagation import arrays
from kg2rules.gnn.mgnn.scorer import MGNNScorer


def witnesses(scorer: MGNNScorer, facts: Ids, least: float = 0) -> list[Ids]:
    """For each fact, rows of the graph's facts, those that add most to its output first.

    With ``least`` 0 they give the same output as the whole graph. A larger one saves work by
    leaving out vertices that add less than that to the logit.
    """
    network, trace = scorer.network, _Trace(least)
    sides = 2 * np.arange(len(facts)) + scorer.sides(facts).argmax(1).numpy()
    for at, reading, outputs, of_class in scorer.read(facts, sides):
        blocks = reading.for_outputs(outputs)
        readout = network.class_readout if of_class else network.relation_readout
        weights = readout.weight[outputs].split(network.shape.width, 1)
        for block, weight in zip(blocks, weights, strict=True):
            trace.need(at // 2, block, weight)
        if network.shape.encoding == "pairs" and not of_class:  # a fact that makes the vertex
            edges = scorer.context.graph.edges
            trace.credit(at // 2, edges.fact[edges.starts[blocks[0].rows]], np.ones(len(at)))
        trace.run()
    return trace.ranked(len(facts))


class _Trace:
    """Gradient times input, kept apart for each query, and blind to clipping from above."""

    def __init__(self, least: float) -> None:
        self.least = least
        self.pending: dict[State, list[tuple[Ids, Tensor]]] = {}
        self.credits = [np.empty((3, 0))]

    def need(self, query: Ids, block: Rows, gradient: Tensor) -> None:
        if block.state.layer is not None:
            keep = (block.rows >= 0) & gradient.any(1).numpy()
            keys = query[keep].astype(np.int64) * len(block.state.values) + block.rows[keep]
            self.pending.setdefault(block.state, []).append(
                (keys, gradient[torch.from_numpy(keep)])
            )

    def credit(self, query: Ids, fact: Ids, amount: np.ndarray) -> None:
        self.credits.append(np.stack([query, fact, amount])[:, amount > 0])

    def run(self) -> None:
        while self.pending:
            state = max(self.pending, key=lambda state: state.serial)
            keys, gradients = zip(*self.pending.pop(state), strict=True)
            distinct, index = np.unique(np.concatenate(keys), return_inverse=True)
            query, row = np.divmod(distinct, max(len(state.values), 1))
            values = state.at(row).gather()
            gradient = torch.zeros_like(values).index_add_(
                0, torch.from_numpy(index), torch.cat(gradients)
            )
            gradient *= values > 0
            keep = (gradient * values).sum(1) > self.least
            # Only whether a gradient is 0 decides what is needed, so keep it from underflowing.
            gradient = gradient.where(gradient == 0, gradient.clamp(min=1e-12))
            self._through(state, query[keep.numpy()], row[keep.numpy()], gradient[keep])

    def _through(self, state: State, query: Ids, row: Ids, gradient: Tensor) -> None:
        assert state.layer is not None
        if state.scale is not None:
            scale = state.scale.state.at(state.scale.rows[row])
            factor = scale.gather()
            self.need(query, scale, gradient * state.at(row).gather() / factor.clamp(min=1e-3))
            gradient = gradient * factor
        if state.own is not None:
            self.need(query, state.own.state.at(state.own.rows[row]), gradient @ state.layer.own.T)
        if state.senders is None or state.edges is None or not len(state.layer.gate):
            return
        edges, size = state.edges.into(row), max(len(state.senders.values), 1)
        asker = query[edges.target]
        keys, source = np.unique(asker * size + edges.source, return_inverse=True)
        senders = state.senders.at(keys % size)
        own_copy = Edges(
            edges.starts, edges.colour, source.astype(np.int32), np.arange(len(source))
        )
        inputs = None, State(senders.gather()), own_copy, torch.ones(len(source)), None
        tensors, links = state.layer.inputs(*inputs)
        values, slopes = arrays(tensors), padded((gradient @ state.layer.mix.T).numpy())
        d = Values[np.ndarray]._make(map(np.zeros_like, values))
        send_back(values, links, 0, len(row), slopes, d)
        self.credit(asker, edges.fact, d.weight)
        self.need(keys // size, senders, torch.from_numpy(d.senders[:, : gradient.shape[1]]))

    def ranked(self, queries: int) -> list[Ids]:
        query, fact, amount = np.concatenate(self.credits, 1)
        keys, index = np.unique(
            query.astype(np.int64) << 32 | fact.astype(np.int64), return_inverse=True
        )
        keys = keys[np.lexsort((-np.bincount(index, amount), keys >> 32))]
        bounds = np.searchsorted(keys >> 32, np.arange(queries + 1))
        return [keys[bounds[i] : bounds[i + 1]] & 0xFFFFFFFF for i in range(queries)]
