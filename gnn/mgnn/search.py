"""The pairs of the anchored encoding whose outputs can reach a cutoff, found without the rest."""

import time
from collections.abc import Iterator
from functools import cached_property

import numba
import numpy as np
from scipy import sparse
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.summary import Summary
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn import sweep
from kg2rules.gnn.mgnn.lanes import padded
from kg2rules.gnn.mgnn.lookups import Peers, by_colour
from kg2rules.gnn.mgnn.network import (
    END,
    MARKS,
    MAX_WEIGHT,
    PAIR_PEERS,
    PAIRS,
    PEERS,
    START,
    Context,
    Network,
)
from kg2rules.gnn.threads import in_threads

# Anchors, outputs, other entities, whole sums, and whether those are exact or upper bounds.
Found = tuple[Ids, Ids, Ids, Ids, np.ndarray | bool]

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
        readout, self.outputs = network.relation_readout, outputs
        self.states, looks = (
            _array(context.vertices.values),
            _Looks(context.vertices.values, summary),
        )
        self.slot = np.full(len(readout.bias), -1, np.int32)
        self.slot[outputs] = np.arange(len(outputs))
        weights = padded(readout.weights * (self.slot >= 0)[:, None])
        start, end, pair = weights[START, outputs], weights[END, outputs], weights[PAIRS, outputs]
        marks = by_colour(readout.marks.cpu().numpy(), weights[MARKS], len(self.slot))[:, outputs]
        everyone = Peers(context.vertices, context.graph.edges, np.arange(len(self.states)))
        self.peers = everyone.table(weights[PEERS, :, : network.shape.width])[:, outputs]
        self.readout = sweep.Outputs(
            looks.of(context.vertices.values),
            _array(readout.bias, 0)[outputs],
            *map(np.ascontiguousarray, (start.T, end, pair.transpose(0, 2, 1), pair.max(1))),
            *(self.slot, weights[PAIR_PEERS], _sparse(marks), _sparse(self.peers)),
            best_end=np.zeros((summary.sorts, len(outputs)), np.float32),
        )
        self._sort = summary.sort

        vertices = np.zeros((len(summary.firsts), 3), np.int32)
        vertices[:, sweep.FIRST_FAN] = summary.firsts
        vertices[:-1, sweep.LOOK], vertices[:-1, sweep.SORT] = looks.look, summary.sort
        gate, mix, own, bias = (
            np.stack([_array(getattr(layer, part), axes) for layer in network.steps])
            for part, axes in [("gate", 1), ("mix", 2), ("own", 2), ("bias", 1)]
        )
        worth = _worth(gate, mix, own, pair.max(1), weights[PAIR_PEERS])
        worth[0] += marks.sum(1)[:, None]
        self.wiring = sweep.Wiring(
            *(vertices, summary.fans, context.links.source, summary.sorts, gate, mix, own, bias),
            scale=np.stack([looks.of(state.values) for state in context.scales]),
            worth=WORTH * worth,
        )
        self.limits = np.array([*FAN_LIMITS, sweep.NO_LIMIT], float)
        self.credit = np.full((summary.sorts, len(self.limits)), 2.0)

    def sums(self, anchors: Ids, outputs: Ids) -> Ids:
        """(B, entities) the whole sums of each query. Those of other outputs mean nothing."""
        slots = self.slot[outputs].clip(0)
        starts = self._starts(anchors, slots).diagonal()[:, None]
        table = _whole(starts + self._ends(slice(None), slots).T)

        def add(rows: slice) -> None:
            memory, some = sweep.Table.of(self.wiring), anchors[rows].astype(np.int64)
            sweep.add_lifts(self.wiring, memory, self.readout, some, slots[rows], table[rows])

        size = len(anchors) // numba.get_num_threads() + 1
        in_threads(add, [slice(first, first + size) for first in range(0, len(anchors), size)])
        return table

    def reaching(self, needed: Ids, anchors: Ids) -> Iterator[Found]:
        """Every pair whose whole sum for an output q reaches needed[q], at least once."""
        least = (needed[self.outputs] / OUTPUT_UNIT).clip(-MAX_WEIGHT).astype(np.float32)
        threads, readout = min(numba.get_num_threads(), len(anchors)), self._bounded
        streams = [self._stream(readout, least, anchors[i::threads]) for i in range(threads)]
        while found := [b for b in in_threads(lambda s: next(s, None), streams) if b is not None]:
            q, b, values, a, exact = np.concatenate(found).T
            yield a, self.outputs[q], b, values, exact > 0
        yield from self._unjoined(least, anchors)

    @cached_property
    def _bounded(self) -> sweep.Outputs:
        """The readout, with the most that a member of each sort adds as the other entity."""
        best, slots = self.readout.best_end.copy(), np.arange(len(self.outputs))
        for sort in range(len(best)):
            members = np.flatnonzero(self._sort[: len(self.states)] == sort)
            for part in slices(len(members), len(slots)):
                best[sort] = np.maximum(best[sort], self._ends(members[part], slots).max(0))
        return self.readout._replace(best_end=best)

    def _stream(self, readout: sweep.Outputs, least: np.ndarray, anchors: Ids) -> Iterator[Ids]:
        """What owes something to the walks between a pair."""
        table, room, anchors = sweep.Table.of(self.wiring), _FOUND, anchors.astype(np.int64)
        given = self.wiring, table, readout, least, self.limits, self.credit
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

    def _unjoined(self, least: np.ndarray, anchors: Ids) -> Iterator[Found]:
        """By start(a) + end(b) alone: the sum if no walk joins a and b, and else less."""
        best_ends = self._bounded.best_end.max(0)
        for part in slices(len(anchors), len(least)):
            starts = self._starts(anchors[part], np.arange(len(least)))
            hopeful = starts + best_ends >= least
            for i in np.flatnonzero(hopeful.any(0)):
                ends, firsts = self._ends(slice(None), i[None])[:, 0], np.flatnonzero(hopeful[:, i])
                seconds = np.flatnonzero(ends + starts[:, i].max() >= least[i])
                for rows in slices(len(firsts), len(seconds)):
                    table = starts[firsts[rows], i, None] + ends[seconds]
                    row, column = np.nonzero(table >= least[i])
                    a, q = anchors[part][firsts[rows][row]], np.full(len(row), self.outputs[i])
                    yield a, q, seconds[column], _whole(table[row, column]), True

    def _starts(self, anchors: Ids, slots: Ids) -> np.ndarray:
        """(anchors, slots) what the anchor and the bias add."""
        return self.states[anchors] @ self.readout.start[:, slots] + self.readout.bias[slots]

    def _ends(self, entities: Ids | slice, slots: Ids) -> np.ndarray:
        """(entities, slots) what the other entity adds, whatever the anchor."""
        peers = self.peers[entities][:, slots].toarray()
        return self.states[entities] @ self.readout.end[slots].T + peers


class _Looks:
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


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows whose table fits the processor's cache."""
    size = max(1, _CELLS // max(columns, 64))
    return (slice(first, first + size) for first in range(0, rows if columns else 0, size))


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


def _whole(logits: np.ndarray) -> Ids:
    return (logits * OUTPUT_UNIT).astype(np.int32, "C")


def _array(values: Tensor, channel_axes: int = 1) -> np.ndarray:
    return padded(values.detach().cpu().numpy(), channel_axes)
