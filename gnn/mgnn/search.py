"""The pairs of the anchored encoding whose outputs can reach a cutoff, found without the rest."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.summary import Summary
from kg2rules.gnn.mgnn import sweep
from kg2rules.gnn.mgnn.network import Context, Network

Part, Result = TypeVar("Part"), TypeVar("Result")

FAN_LIMITS = (8, 64, 512, 4096, 32768)  # tried in turn, and then none
_FOUND = 200_000  # rows in a batch, unless one anchor has more
_SOME = 4096  # anchors in a batch, so that Ctrl-C is soon noticed
_CELLS = 500_000


class Search:
    """Sweeps over one graph, for these outputs of a rounded network."""

    def __init__(self, network: Network, context: Context, outputs: Ids) -> None:
        summary = Summary.of(context.links, 2 * network.relations)
        self.outputs, width, size = outputs, network.shape.width, len(context.links)
        look, examples = _distinct_rows(_array(context.vertices.values))
        sort, member = np.divmod(np.unique(summary.sort[:size] * len(look) + look), len(look))
        firsts = np.searchsorted(sort, np.arange(summary.sorts))

        def by_look(values: Tensor) -> np.ndarray:
            """A sort's look is the maximum of its members'."""
            rows = _array(values)[examples]
            return np.r_[rows, np.maximum.reduceat(rows[member], firsts)]

        vertices = np.zeros((len(summary.firsts), 3), np.int32)
        vertices[:, sweep.FIRST_FAN], vertices[:-1, sweep.SORT] = summary.firsts, summary.sort
        vertices[:-1, sweep.LOOK] = np.r_[look, len(examples) + np.arange(summary.sorts)]
        layers = [
            np.stack([_array(getattr(layer, part)) for layer in network.steps])
            for part in ("gate", "mix", "own", "bias")
        ]
        scale = np.stack([by_look(state.values) for state in context.scales])
        graph = vertices, summary.fans, context.links.source, summary.sorts
        self.wiring = sweep.Wiring(*graph, *layers, scale)

        readout, looks = network.relation_readout, by_look(context.vertices.values)
        self.weights = _array(readout.weight).reshape(len(readout.bias), -1, width)
        start, end, pair = (
            self.weights[outputs, 0],
            self.weights[outputs, 1],
            self.weights[outputs, 2:],
        )
        best_end, step = (
            np.zeros((summary.sorts, len(outputs)), np.float32),
            _CELLS // len(outputs) + 1,
        )
        for t, members in enumerate(np.split(member, firsts[1:])):
            for rows in np.split(members, range(step, len(members), step)):
                best_end[t] = np.maximum(best_end[t], (looks[rows] @ end.T).max(0))
        parts = _array(readout.bias)[outputs], start.T, end, pair.transpose(1, 2, 0), pair.max(0)
        self.readout = sweep.Outputs(looks, *map(np.ascontiguousarray, parts), best_end)
        largest = np.diff(summary.fans[:, 1]).max(initial=0)
        self.limits = np.array(
            [*(limit for limit in FAN_LIMITS if limit < largest), sweep.NO_LIMIT]
        )

    def reaching(
        self, cutoff: int, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, Ids, np.ndarray]]:
        """Batches of anchor, output, other entity, value, and whether that is exact or a bound.

        Every pair comes whose output reaches the cutoff and owes something to the pair's states.
        """
        anchors = anchors.astype(np.int64)
        threads = min(numba.get_num_threads(), len(anchors))
        streams = [self._stream(cutoff, anchors[i::threads]) for i in range(threads)]
        while found := [b for b in _in_threads(lambda s: next(s, None), streams) if b is not None]:
            q, b, values, a, exact = np.concatenate(found).T
            yield a, self.outputs[q], b, values, exact > 0

    def add_lifts(self, anchors: Ids, outputs: Ids, table: Ids) -> None:
        """Add to each query's row of entities what the pairs' states give to its output."""

        def add(rows: slice) -> None:
            weights = np.ascontiguousarray(self.weights[outputs[rows], 2:])
            memory, some = sweep.Table.of(self.wiring), anchors[rows].astype(np.int64)
            sweep.add_lifts(self.wiring, memory, some, weights, table[rows])

        size = len(anchors) // numba.get_num_threads() + 1
        _in_threads(add, [slice(first, first + size) for first in range(0, len(anchors), size)])

    def _stream(self, cutoff: int, anchors: Ids) -> Iterator[Ids]:
        table, room, anchors = sweep.Table.of(self.wiring), _FOUND, np.ascontiguousarray(anchors)
        record = np.zeros((self.wiring.sorts, len(self.limits), 2), np.int64)
        while len(anchors):
            found, least = np.empty((room, 5), np.int32), cutoff / sweep.UNIT**2
            done, count = sweep.search(
                self.wiring, table, self.readout, anchors[:_SOME], least, self.limits, record, found
            )
            anchors, room = anchors[done:], room if done else 4 * room
            yield found[:count]


def _in_threads(function: Callable[[Part], Result], parts: list[Part]) -> list[Result]:
    if len(parts) < 2:
        return list(map(function, parts))
    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(function, parts))


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _distinct_rows(rows: np.ndarray) -> tuple[Ids, Ids]:
    """A number for each row, equal only for equal rows; and a row for each number."""
    keys = np.einsum("ij,j->i", rows, np.random.default_rng(0).random(rows.shape[1]))
    _, examples, number = np.unique(keys, return_index=True, return_inverse=True)
    clashes = np.flatnonzero((rows != rows[examples[number]]).any(1))
    number[clashes] = len(examples) + np.arange(len(clashes))
    return number, np.r_[examples, clashes]
