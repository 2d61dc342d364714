"""A rounded network and a graph, as the arrays that a sweep reads."""

import numpy as np
from scipy import sparse
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.summary import Summary
from kg2rules.gnn.mgnn import sweep
from kg2rules.gnn.mgnn.lanes import padded
from kg2rules.gnn.mgnn.lookups import Peers, by_colour
from kg2rules.gnn.mgnn.network import END, MARKS, PAIR_PEERS, PAIRS, PEERS, START, Context, Network

# A message that may add x to a logit goes along exp(WORTH * x) times as many edges before it is
# held back. That decides a sweep's speed, but never the result.
WORTH = 0.4


class Looks:
    """Entities of equal state share a look. A sort has its own: the maximum of its members'."""

    def __init__(self, values: Tensor, summary: Summary) -> None:
        states = _array(values)
        keys = np.einsum("ij,j->i", states, np.random.default_rng(0).random(states.shape[1]))
        _, examples, look = np.unique(keys, return_index=True, return_inverse=True)
        clashes = np.flatnonzero((states != states[examples[look]]).any(1))
        look[clashes] = len(examples) + np.arange(len(clashes))
        self.examples, size = np.r_[examples, clashes], len(look)
        self.look = np.r_[look, len(self.examples) + np.arange(summary.sorts)]
        sort, member = np.divmod(np.unique(summary.sort[:size] * size + look), size)
        self.members = np.split(member, np.searchsorted(sort, np.arange(1, summary.sorts)))

    def of(self, values: Tensor) -> np.ndarray:
        """(looks, d) from (entities, d) values that depend on the states alone."""
        rows = _array(values)[self.examples]
        return np.r_[rows, np.stack([rows[members].max(0) for members in self.members])]


def readout_of(
    network: Network, context: Context, outputs: Ids, looks: Looks
) -> tuple[sweep.Outputs, sparse.csr_array]:
    """The readout of these outputs, without bounds yet; and (entities, outputs) what peers add."""
    readout, states = network.relation_readout, context.vertices
    slot = np.full(len(readout.bias), -1, np.int32)
    slot[outputs] = np.arange(len(outputs))
    weights = readout.weights * (slot >= 0)[:, None]
    everyone = Peers(states, context.graph.edges, np.arange(len(states.values)))
    peers, weights = everyone.table(weights[PEERS])[:, outputs], padded(weights)
    marks = by_colour(readout.marks.cpu().numpy(), weights[MARKS], len(slot))[:, outputs]
    return sweep.Outputs(
        looks=looks.of(states.values),
        bias=_array(readout.bias, 0)[outputs],
        start=np.ascontiguousarray(weights[START, outputs].T),
        end=np.ascontiguousarray(weights[END, outputs]),
        pair=np.ascontiguousarray(weights[PAIRS, outputs].transpose(0, 2, 1)),
        strongest=np.ascontiguousarray(weights[PAIRS].max(1)),
        slot=slot,
        pair_peers=weights[PAIR_PEERS],
        marks=_sparse(marks),
        peers=_sparse(peers),
        best_end=np.empty((0, len(outputs)), np.float32),
    ), peers


def wiring_of(
    network: Network, context: Context, summary: Summary, looks: Looks, readout: sweep.Outputs
) -> sweep.Wiring:
    """The graph and the pair layers. Messages are weighed by what they can add to this readout."""
    vertices = np.zeros((len(summary.firsts), 3), np.int32)
    vertices[:, sweep.FIRST_FAN] = summary.firsts
    vertices[:-1, sweep.LOOK], vertices[:-1, sweep.SORT] = looks.look, summary.sort
    gate, mix, own, bias = (
        np.stack([_array(getattr(layer, part), axes) for layer in network.steps])
        for part, axes in [("gate", 1), ("mix", 2), ("own", 2), ("bias", 1)]
    )
    worth = _worth(gate, mix, own, readout.strongest, readout.pair_peers)
    worth[0] += np.diff(readout.marks.starts)[:, None]
    return sweep.Wiring(
        *(vertices, summary.fans, context.links.source, summary.sorts, gate, mix, own, bias),
        scale=np.stack([looks.of(state.values) for state in context.scales]),
        worth=WORTH * worth,
    )


def _worth(
    gate: np.ndarray, mix: np.ndarray, own: np.ndarray, pair: np.ndarray, peers: np.ndarray
) -> np.ndarray:
    """(L, colours, d) about the largest slope of a logit in a state that is sent as a message."""
    worth, slope = np.zeros_like(gate), np.zeros_like(pair[0])
    worth[-1] = peers
    for level in reversed(range(len(gate))):
        slope = np.maximum(slope, pair[level])
        worth[level] += gate[level] * (mix[level] @ slope)
        slope = np.maximum(worth[level].max(0), own[level] @ slope)
        slope = np.where(slope > 0, slope.clip(1e-6, 1e6), 0)
    return worth


def _sparse(table: sparse.csr_array) -> sweep.Sparse:
    return sweep.Sparse(table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data)


def _array(values: Tensor, channel_axes: int = 1) -> np.ndarray:
    return padded(values.detach().cpu().numpy(), channel_axes)
