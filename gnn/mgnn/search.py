"""The pairs of the anchored encoding whose outputs can reach a cutoff, found without the rest."""

import time
from collections.abc import Iterator
from functools import cached_property

import numba
import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.summary import Summary
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn import sweep
from kg2rules.gnn.mgnn.network import MAX_WEIGHT, Context, Network
from kg2rules.gnn.mgnn.sweep_inputs import Looks, readout_of, wiring_of
from kg2rules.gnn.threads import in_threads

# Anchors, outputs, other entities, whole sums, and whether those are exact or upper bounds.
Found = tuple[Ids, Ids, Ids, Ids, np.ndarray | bool]

# These decide what a sweep holds back, and so its speed, but never the result.
FAN_LIMITS = (0.1, 1.0, 10.0, 100.0)  # tried in turn, and then none

_FOUND = 200_000  # rows in a batch, unless one anchor has more
_ANCHORS, _SECONDS = 256, 1  # in a call and for a batch, so that Ctrl-C is soon noticed
_CELLS = 500_000


class Search:
    """Sweeps over one graph, for these outputs of a rounded network."""

    def __init__(self, network: Network, context: Context, outputs: Ids) -> None:
        self.outputs = outputs
        self.summary = Summary.of(context.links, 2 * network.relations)
        self.looks = looks = Looks(context.vertices.values, self.summary)
        self.readout, self.peers = readout_of(network, context, outputs, looks)
        self.wiring = wiring_of(network, context, self.summary, looks, self.readout)
        self.limits = np.array([*FAN_LIMITS, sweep.NO_LIMIT], float)
        self.credit = np.full((self.summary.sorts, len(self.limits)), 2.0)

    def sums(self, anchors: Ids, outputs: Ids) -> Ids:
        """(B, entities) the whole sums of each query. Those of other outputs mean nothing."""
        slots = self.readout.slot[outputs].clip(0)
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
        slots = np.arange(len(self.outputs))
        best = np.zeros((self.summary.sorts, len(slots)), np.float32)
        for sort in range(len(best)):
            members = np.flatnonzero(self.summary.sort[: self.peers.shape[0]] == sort)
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
                ends = self._ends(slice(None), np.array([i]))[:, 0]
                firsts = np.flatnonzero(hopeful[:, i])
                seconds = np.flatnonzero(ends + starts[:, i].max() >= least[i])
                for rows in slices(len(firsts), len(seconds)):
                    table = starts[firsts[rows], i, None] + ends[seconds]
                    row, column = np.nonzero(table >= least[i])
                    a, q = anchors[part][firsts[rows][row]], np.full(len(row), self.outputs[i])
                    yield a, q, seconds[column], _whole(table[row, column]), True

    def _starts(self, anchors: Ids, slots: Ids) -> np.ndarray:
        """(anchors, slots) what the anchor and the bias add."""
        states = self.readout.looks[self.looks.look[anchors]]
        return states @ self.readout.start[:, slots] + self.readout.bias[slots]

    def _ends(self, entities: Ids | slice, slots: Ids) -> np.ndarray:
        """(entities, slots) what the other entity adds, whatever the anchor."""
        peers = self.peers[entities][:, slots].toarray()
        states = self.readout.looks[self.looks.look[: self.peers.shape[0]][entities]]
        return states @ self.readout.end[slots].T + peers


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows whose table fits the processor's cache."""
    size = max(1, _CELLS // max(columns, 64))
    return (slice(first, first + size) for first in range(0, rows if columns else 0, size))


def _whole(logits: np.ndarray) -> Ids:
    return (logits * OUTPUT_UNIT).astype(np.int32, "C")
