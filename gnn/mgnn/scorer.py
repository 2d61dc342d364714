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
from kg2rules.gnn.mgnn.network import Network, directed
from kg2rules.gnn.mgnn.propagation import indices
from kg2rules.gnn.mgnn.readout import Reading, whole
from kg2rules.gnn.mgnn.search import Found, Search, slices
from kg2rules.gnn.predictor import Scorer

BATCH_WALKS = 200_000  # anchors are batched until their work is about so many walks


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

    def read(self, facts: Ids, sides: Ids) -> Iterator[tuple[Ids, Reading, Ids, bool]]:
        """Batches of the possible ones among ``sides`` (2i and 2i + 1 belong to fact i).

        With each comes what its readout reads, its outputs, and whether they are classes.
        """
        s, p, o = facts[sides // 2].T.astype(np.int64)
        a, b = np.where(sides % 2, o, s), np.where(sides % 2, s, o)
        allowed, unary = self.allowed[p, (s == o).astype(int)], p >= self.network.relations
        if (at := np.flatnonzero(allowed & unary)).size:
            reading = self.network.read_entities(self.context, a[at])
            yield sides[at], reading, p[at] - self.network.relations, True
        at = np.flatnonzero(allowed & ~unary & self.network.possible(self.context.graph, a, b))
        at = at[np.argsort(a[at], kind="stable")]
        anchors, firsts = np.unique(a[at], return_index=True)
        firsts = np.append(firsts, len(at))
        for batch in self._batches(self._work(anchors, b[at], firsts)):
            part = at[firsts[batch.start] : firsts[batch.stop]]
            keys = np.searchsorted(anchors[batch], a[part]) * self.graph.size + b[part]
            keys, row = np.unique(keys, return_inverse=True)
            pairs = np.divmod(keys, self.graph.size)
            reading = self.network.read_pairs(self.context, anchors[batch], *pairs).at(row)
            yield sides[part], reading, 2 * p[part] + sides[part] % 2, False

    def candidates(self, anchors: Ids, relations: Ids, inverse: Ids) -> Ids:
        """Each query's outputs, from the asking side. A run of equal anchors shares its work."""
        outputs, readout = 2 * relations + inverse, self.network.relation_readout
        result = np.full((len(anchors), self.graph.size), self.NEVER, np.int32)
        if not len(self._outputs):
            return result
        if self.network.anchored:
            sums = self._search(self.NEVER).sums(anchors, outputs)
            result[:] = readout.integer_outputs(sums, outputs[:, None])
        else:
            for query, entity, reading in self._linked(anchors):
                result[query, entity] = whole(readout.each(reading, outputs[query]))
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
        for at, reading, outputs, of_class in self.read(facts, sides):
            readout = self.network.class_readout if of_class else self.network.relation_readout
            logits[indices(at, logits)] = readout.each(reading, outputs)
        return logits

    def _contenders(
        self, cutoff: int, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, np.ndarray | bool]]:
        """Batches of facts, sides, outputs, and whether those are exact or only upper bounds."""
        network, readout = self.network, self.network.relation_readout
        if readout.can_reach(cutoff)[self._outputs].any() and len(anchors):
            find = self._search(cutoff).reaching if network.anchored else self._linked_reaching
            for a, q, b, sums, exact in find(readout.needed(cutoff), anchors):
                yield directed(a, q, b), q % 2, readout.integer_outputs(sums, q), exact
        readout = network.class_readout
        classes = np.flatnonzero(self.allowed[network.relations :, 1] & readout.can_reach(cutoff))
        for rows in slices(len(anchors), len(classes)):
            table = whole(
                readout.table(network.read_entities(self.context, anchors[rows]), classes)
            )
            row, column = np.nonzero(table >= readout.needed(cutoff)[classes])
            a, q = anchors[rows][row], classes[column]
            facts = np.stack([a, q + network.relations, a], 1)
            yield facts, 0 * a, readout.integer_outputs(table[row, column], q), True

    def _linked_reaching(self, needed: Ids, anchors: Ids) -> Iterator[Found]:
        """As ``Search.reaching``, in the ``pairs`` encoding."""
        for anchor, entity, reading in self._linked(anchors):
            for rows in slices(len(anchor), len(self._outputs)):
                table = whole(self.network.relation_readout.table(reading.at(rows), self._outputs))
                row, column = np.nonzero(table >= needed[self._outputs])
                a, b = anchors[anchor[rows][row]], entity[rows][row]
                yield a, self._outputs[column], b, table[row, column], True

    @cached_property
    def _outputs(self) -> Ids:
        """The relation outputs that can be predicted."""
        predicted = self.allowed[: self.network.relations, 0]
        return np.flatnonzero(predicted.repeat(2) & (self.network.shape.encoding != "entities"))

    def _search(self, cutoff: int) -> Search:
        """A search for the outputs that can reach the cutoff."""
        outputs = self._outputs[self.network.relation_readout.can_reach(cutoff)[self._outputs]]
        if len(outputs) not in self._searches:
            self._searches[len(outputs)] = Search(self.network, self.context, outputs)
        return self._searches[len(outputs)]

    def _linked(self, anchors: Ids) -> Iterator[tuple[Ids, Ids, Reading]]:
        """In the ``pairs`` encoding, batches of anchor's position, linked entity and reading."""
        starts = self.context.graph.edges.starts
        for batch in self._batches(starts[anchors + 1] - starts[anchors]):
            anchor, entity = self.context.graph.linked(anchors[batch])
            reading = self.network.read_pairs(self.context, anchors[batch], anchor, entity)
            yield batch.start + anchor, entity, reading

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
    return whole(logits.clamp(min=Scorer.NEVER / OUTPUT_UNIT))
