"""The pairs of the anchored encoding whose outputs can reach a cutoff, found without the rest."""

import time
from collections.abc import Iterator

import numba
import numpy as np
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.summary import Summary
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn import sweep
from kg2rules.gnn.mgnn.lanes import padded
from kg2rules.gnn.mgnn.network import Context, Network
from kg2rules.gnn.threads import in_threads

# These two decide what a sweep holds back, and so its speed, but never the result.
FAN_LIMITS = (0.1, 1.0, 10.0, 100.0)  # tried in turn, and then none
WORTH = 0.4  # a message that may add x to a logit goes along exp(WORTH * x) times as many edges

_FOUND = 200_000  # rows in a batch, unless one anchor has more
_ANCHORS, _SECONDS = 256, 1  # in a call and for a batch, so that Ctrl-C is soon noticed
_CELLS = 500_000


class Search:
    """Sweeps over one graph, for these outputs of a rounded network."""

    def __init__(self, network: Network, context: Context, outputs: Ids) -> None:
        summary = Summary.of(context.links, 2 * network.relations)
        looks = _Looks(_array(context.vertices.values), summary)
        readout, self.outputs = network.relation_readout, outputs
        self.weights = _array(readout.weight.view(len(readout.bias), -1, network.shape.width))
        chosen = self.weights[outputs]
        start, end, pair = chosen[:, 0], chosen[:, 1], chosen[:, 2:]

        states = looks.of(context.vertices.values)
        best_end = np.stack([_best(states[members], end) for members in looks.members])
        parts = states, _array(readout.bias, 0)[outputs], start.T, end, pair.transpose(1, 2, 0)
        self.readout = sweep.Outputs(*map(np.ascontiguousarray, (*parts, pair.max(0), best_end)))

        vertices = np.zeros((len(summary.firsts), 3), np.int32)
        vertices[:, sweep.FIRST_FAN] = summary.firsts
        vertices[:-1, sweep.LOOK], vertices[:-1, sweep.SORT] = looks.look, summary.sort
        gate, mix, own, bias = (
            np.stack([_array(getattr(layer, part), axes) for layer in network.steps])
            for part, axes in [("gate", 1), ("mix", 2), ("own", 2), ("bias", 1)]
        )
        self.wiring = sweep.Wiring(
            *(vertices, summary.fans, context.links.source, summary.sorts, gate, mix, own, bias),
            scale=np.stack([looks.of(state.values) for state in context.scales]),
            worth=_worth(gate, mix, own, pair.max(0)),
        )
        self.limits = np.array([*FAN_LIMITS, sweep.NO_LIMIT], float)
        self.credit = np.full((summary.sorts, len(self.limits)), 2.0)

    def reaching(
        self, cutoff: int, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, Ids, np.ndarray]]:
        """Batches of anchor, output, other entity, value, and whether that is exact or a bound.

        Every pair comes whose output reaches the cutoff and owes something to the pair's states.
        """
        threads = min(numba.get_num_threads(), len(anchors))
        streams = [self._stream(cutoff, anchors[i::threads]) for i in range(threads)]
        while found := [b for b in in_threads(lambda s: next(s, None), streams) if b is not None]:
            q, b, values, a, exact = np.concatenate(found).T
            yield a, self.outputs[q], b, values, exact > 0

    def add_lifts(self, anchors: Ids, outputs: Ids, table: Ids) -> None:
        """Add to each query's row of entities what the pairs' states give to its output."""

        def add(rows: slice) -> None:
            weights = np.ascontiguousarray(self.weights[outputs[rows], 2:])
            memory, some = sweep.Table.of(self.wiring), anchors[rows].astype(np.int64)
            sweep.add_lifts(self.wiring, memory, some, weights, table[rows])

        size = len(anchors) // numba.get_num_threads() + 1
        in_threads(add, [slice(first, first + size) for first in range(0, len(anchors), size)])

    def _stream(self, cutoff: int, anchors: Ids) -> Iterator[Ids]:
        table, room, anchors = sweep.Table.of(self.wiring), _FOUND, anchors.astype(np.int64)
        given = self.wiring, table, self.readout, cutoff / OUTPUT_UNIT, self.limits, self.credit
        while len(anchors):
            found, count, end = np.empty((room, 5), np.int32), 0, time.perf_counter() + _SECONDS
            while len(anchors) and time.perf_counter() < end:
                some = anchors[:_ANCHORS]
                done, more = sweep.search(*given, some, found[count:])
                anchors, count = anchors[done:], count + more
                if done < len(some):
                    room *= 1 if count else 4
                    break
            yield found[:count]


class _Looks:
    """Entities of equal state share a look. A sort has its own: the maximum of its members'."""

    def __init__(self, states: np.ndarray, summary: Summary) -> None:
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


def _best(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(Q,) the most that any of the states gives by each of the (Q, d) weights."""
    parts = np.array_split(states, min(len(states) * len(weights) // _CELLS + 1, len(states)))
    return np.max([(part @ weights.T).max(0) for part in parts], 0)


def _worth(gate: np.ndarray, mix: np.ndarray, own: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """(L, colours, d) about the largest slope of a logit in a state that is sent as a message."""
    worth, slope = np.zeros_like(gate), np.zeros_like(readout[0])
    for level in reversed(range(len(gate))):
        slope = np.maximum(slope, readout[level])
        worth[level] = gate[level] * (mix[level] @ slope + 1e-6)
        slope = np.maximum(worth[level].max(0), own[level] @ slope).clip(max=1e6)
    return WORTH * worth


def _array(values: Tensor, channel_axes: int = 1) -> np.ndarray:
    return padded(values.detach().cpu().numpy(), channel_axes)
