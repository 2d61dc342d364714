"""Exact outputs of the integer network on one graph."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.coloured import offsets
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn.layer import Rows
from kg2rules.gnn.mgnn.network import Network, directed, features
from kg2rules.gnn.mgnn.propagation import exact_products, indices
from kg2rules.gnn.mgnn.search import Search
from kg2rules.gnn.predictor import Scorer

BATCH_WALKS = 200_000  # anchors are batched until their work is about so many walks
_TABLE_CELLS = 500_000


class MGNNScorer(Scorer):
    """``allowed[p]`` says whether p is predicted of two entities, and of one entity with itself.

    Only ``sides`` and ``read`` serve a network that is not rounded, or weighted facts.
    """

    def __init__(
        self,
        network: Network,
        allowed: np.ndarray,
        graph: CodedGraph,
        weights: Tensor | None = None,
        batch: int = BATCH_WALKS,
    ) -> None:
        self.network, self.allowed, self.graph, self.batch = network, allowed, graph, batch
        self.context = network.context(network.encode(graph), weights)
        self._searches: dict[int, Search] = {}

    def __reduce__(self) -> tuple:
        """A pickle holds the inputs alone, since the states are far larger."""
        return type(self), (
            self.network,
            self.allowed,
            self.graph,
            self.context.weights,
            self.batch,
        )

    def outputs(self, facts: Ids) -> Ids:
        """The larger of each fact's two sides."""
        return _integers(self.sides(facts).amax(1))

    def sides(self, facts: Ids) -> Tensor:
        """(B, 2) logits with the subject as anchor, and with the object; -inf if impossible."""
        return self._logits(facts, np.arange(2 * len(facts))).view(-1, 2)

    def read(self, facts: Ids, sides: Ids) -> Iterator[tuple[Ids, list[Rows], Ids, bool]]:
        """Batches of the possible ones among ``sides`` (2i and 2i + 1 belong to fact i).

        With each come the blocks that its readout reads, its outputs, and whether they are classes.
        """
        s, p, o = facts[sides // 2].T.astype(np.int64)
        a, b = np.where(sides % 2, o, s), np.where(sides % 2, s, o)
        allowed, unary = self.allowed[p, (s == o).astype(int)], p >= self.network.relations
        if (at := np.flatnonzero(allowed & unary)).size:
            yield sides[at], [self.context.vertices.at(a[at])], p[at] - self.network.relations, True
        at = np.flatnonzero(allowed & ~unary & self.network.possible(self.context, a, b))
        at = at[np.argsort(a[at], kind="stable")]
        anchors, firsts = np.unique(a[at], return_index=True)
        firsts = np.append(firsts, len(at))
        for batch in self._batches(self._work(anchors, b[at], firsts)):
            part = at[firsts[batch.start] : firsts[batch.stop]]
            keys = np.searchsorted(anchors[batch], a[part]) * self.graph.size + b[part]
            keys, row = np.unique(keys, return_inverse=True)
            pairs = np.divmod(keys, self.graph.size)
            blocks = self.network.pair_blocks(self.context, anchors[batch], *pairs)
            blocks = [state.at(rows[row]) for state, rows in blocks]
            yield sides[part], blocks, 2 * p[part] + sides[part] % 2, False

    def candidates(self, anchors: Ids, relations: Ids, inverse: Ids) -> Ids:
        """Each query's outputs, from the asking side. A run of equal anchors shares its work."""
        outputs, readout = 2 * relations + inverse, self.network.relation_readout
        result = np.full((len(anchors), self.graph.size), self.NEVER, np.int32)
        if not len(self._outputs):
            return result
        if self.network.shape.encoding == "anchored":
            start, end = self._unjoined(anchors, outputs)
            with exact_products():
                alone = start.diagonal()[:, None] + end @ self.context.vertices.values.T
            result[:] = _integers(alone)
            self._search(self.NEVER).add_lifts(anchors, outputs, result)
            np.minimum(result, readout.ceilings[outputs, None], out=result, casting="unsafe")
        else:
            for query, entity, blocks in self._linked(anchors):
                result[query, entity] = _integers(readout.each(features(blocks), outputs[query]))
        result[~self.allowed[relations, 0]] = self.NEVER
        irreflexive = np.flatnonzero(~self.allowed[relations, 1])
        result[irreflexive, anchors[irreflexive]] = self.NEVER
        return result

    def reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """The facts that reach the cutoff with one of these entities as anchor."""
        return ((facts, outputs) for facts, _, outputs in self.sides_reaching(cutoff, anchors))

    def new_reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """Those that the graph lacks, without working out the outputs of the others."""
        found = self.sides_reaching(cutoff, anchors, own=False)
        return ((facts, outputs) for facts, _, outputs in found)

    def sides_reaching(
        self, cutoff: int, anchors: Ids, own: bool = True
    ) -> Iterator[tuple[Ids, Ids, Ids]]:
        """Facts, their sides and their outputs; the graph's ``own`` facts too, or not."""
        for facts, side, outputs, exact in self._contenders(cutoff, anchors):
            keep = self.allowed[facts[:, 1], (facts[:, 0] == facts[:, 2]).astype(int)]
            keep &= own or ~self.graph.holds(facts)
            if (at := np.flatnonzero(keep & np.logical_not(exact))).size:
                outputs[at] = _integers(self._logits(facts, 2 * at + side[at])[2 * at + side[at]])
            keep &= outputs >= cutoff
            yield facts[keep], side[keep], outputs[keep]

    def _logits(self, facts: Ids, sides: Ids) -> Tensor:
        """(2B,) the logits of these sides, and -inf for the rest."""
        logits = self.network.features.bias.new_full((2 * len(facts),), -torch.inf)
        for at, blocks, outputs, of_class in self.read(facts, sides):
            readout = self.network.class_readout if of_class else self.network.relation_readout
            logits[indices(at, logits)] = readout.each(features(blocks), outputs)
        return logits

    def _contenders(
        self, cutoff: int, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, np.ndarray | bool]]:
        """Batches of facts, sides, outputs, and whether those are exact or only upper bounds."""
        least, anchored = cutoff / OUTPUT_UNIT, self.network.shape.encoding == "anchored"
        ceilings = self.network.relation_readout.ceilings
        if (ceilings[self._outputs] >= cutoff).any() and len(anchors):
            for a, q, b, outputs, exact in (
                self._search(cutoff).reaching(cutoff, anchors) if anchored else ()
            ):
                yield directed(a, q, b), q % 2, np.minimum(outputs, ceilings[q]), exact
            others = self._unjoined_reaching if anchored else self._linked_reaching
            for a, q, b, logits in others(least, anchors):
                yield directed(a, q, b), q % 2, np.minimum(_integers(logits), ceilings[q]), True
        classes = np.flatnonzero(self.allowed[self.network.relations :, 1])
        for rows in _slices(len(anchors), len(classes)):
            states = self.context.vertices.at(anchors[rows]).gather()
            row, column, logits = _at_least(
                self.network.class_readout.table(states, classes), least
            )
            a, p = anchors[rows][row], classes[column] + self.network.relations
            yield np.stack([a, p, a], 1), 0 * a, _integers(logits), True

    def _linked_reaching(
        self, least: float, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, Tensor]]:
        """In the ``pairs`` encoding, batches of anchor, output, other entity and logit."""
        for anchor, entity, blocks in self._linked(anchors):
            for rows in _slices(len(anchor), len(self._outputs)):
                inputs = features([state.at(at[rows]) for state, at in blocks])
                table = self.network.relation_readout.table(inputs, self._outputs)
                row, column, logits = _at_least(table, least)
                yield anchors[anchor[rows][row]], self._outputs[column], entity[rows][row], logits

    def _unjoined_reaching(
        self, least: float, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, Tensor]]:
        """The same for start(a) + end(b): the logit if no walk joins a and b, else less."""
        search, states = self._search(round(least * OUTPUT_UNIT)), self.context.vertices.values
        outputs = search.outputs
        best_ends = torch.from_numpy(search.readout.best_end.max(0)).to(states.device)
        for part in _slices(len(anchors), len(outputs)):
            starts, weights = self._unjoined(anchors[part], outputs)
            hopeful = starts + best_ends >= least
            for i in hopeful.any(0).nonzero()[:, 0].tolist():
                with exact_products():
                    ends = states @ weights[i]
                firsts = hopeful[:, i].nonzero()[:, 0]
                seconds = (ends + starts[:, i].max() >= least).nonzero()[:, 0]
                for rows in _slices(len(firsts), len(seconds)):
                    table = starts[firsts[rows], i, None] + ends[seconds]
                    row, column, logits = _at_least(table, least)
                    a = anchors[part][firsts[rows].cpu().numpy()[row]]
                    yield a, np.full(len(a), outputs[i]), seconds.cpu().numpy()[column], logits

    @cached_property
    def _outputs(self) -> Ids:
        """The relation outputs that can be predicted."""
        predicted = self.allowed[: self.network.relations, 0]
        return np.flatnonzero(predicted.repeat(2) & (self.network.shape.encoding != "entities"))

    def _search(self, cutoff: int) -> Search:
        """A search for the outputs whose ceiling lets them reach the cutoff."""
        outputs = self._outputs[self.network.relation_readout.ceilings[self._outputs] >= cutoff]
        if len(outputs) not in self._searches:
            self._searches[len(outputs)] = Search(self.network, self.context, outputs)
        return self._searches[len(outputs)]

    def _unjoined(self, anchors: Ids, outputs: Ids) -> tuple[Tensor, Tensor]:
        """(anchors, outputs) what the anchor and the bias add; (outputs, d) the other's weights."""
        readout, width = self.network.relation_readout, self.network.shape.width
        q = indices(outputs, readout.bias)
        with exact_products():
            start = self.context.vertices.at(anchors).gather() @ readout.weight[q, :width].T
        return start + readout.bias[q], readout.weight[q, width : 2 * width]

    def _linked(self, anchors: Ids) -> Iterator[tuple[Ids, Ids, list[Rows]]]:
        """In the ``pairs`` encoding, batches of anchor's position, linked entity and blocks."""
        starts = self.context.graph.edges.starts
        for batch in self._batches(starts[anchors + 1] - starts[anchors]):
            anchor, entity = self.context.graph.linked(anchors[batch])
            blocks = self.network.pair_blocks(self.context, anchors[batch], anchor, entity)
            yield batch.start + anchor, entity, blocks

    def _batches(self, work: np.ndarray) -> Iterator[slice]:
        groups = np.cumsum(work) // max(self.batch, self.graph.size // 4)  # each clears its marks
        bounds = [*np.flatnonzero(np.diff(groups, prepend=-1)), len(work)]
        return (slice(first, last) for first, last in pairwise(bounds))

    def _work(self, anchors: Ids, ends: Ids, firsts: Ids) -> np.ndarray:
        """About the size of the cone from anchor i to ends[firsts[i]:firsts[i + 1]]."""
        depth, most = self.network.shape.depth, len(self.context.links.source) + 1
        if not depth or len(anchors) * most < self.batch:
            return np.diff(firsts)
        splits = [
            ahead[anchors] + np.diff(offsets(behind[ends])[firsts])
            for ahead, behind in zip(self._walks, self._walks[::-1], strict=True)
        ]
        return np.minimum(np.min(splits, 0), most)

    @cached_property
    def _walks(self) -> list[Ids]:
        """For each r below the depth, the number of walks of at most r steps from each entity."""
        links = self.context.links
        walks: list[Ids] = [np.ones(len(links), np.int64)]
        for _ in range(self.network.shape.depth - 1):
            longer = np.diff(offsets(walks[-1][links.source])[links.starts])
            walks.append(np.minimum(1 + longer, len(links.source)))
        return walks


def _integers(logits: Tensor) -> Ids:
    return (logits.detach() * OUTPUT_UNIT).clamp(min=Scorer.NEVER).int().cpu().numpy()


def _slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows whose table fits the processor's cache."""
    size = max(1, _TABLE_CELLS // max(columns, 64))
    return (slice(first, first + size) for first in range(0, rows if columns else 0, size))


def _at_least(table: Tensor, least: float) -> tuple[Ids, Ids, Tensor]:
    """The rows, columns and values of the cells that reach a bound."""
    rows = (table.amax(1) >= least).nonzero()[:, 0]
    row, column = (table[rows] >= least).nonzero().T
    return rows[row].cpu().numpy(), column.cpu().numpy(), table[rows[row], column]
