"""Exact outputs of the integer network on one graph."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.anchored import spread
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn.layer import Rows, exact_products, indices
from kg2rules.gnn.mgnn.network import Network, directed, features, history
from kg2rules.gnn.predictor import Scorer

BATCH_WALKS = 400_000  # anchors are batched until about so many walks start from them
_TABLE_CELLS = 500_000


class MGNNScorer(Scorer):
    """``allowed[p]`` says whether p is predicted of two entities, and of one entity with itself."""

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

    def outputs(self, facts: Ids) -> Ids:
        """The larger of each fact's two sides."""
        return _integers(self.sides(facts).amax(1))

    def sides(self, facts: Ids) -> Tensor:
        """(B, 2) logits with the subject as anchor, and with the object; -inf if impossible."""
        logits = self.network.features.bias.new_full((2 * len(facts),), -torch.inf)
        for at, blocks, outputs, of_class in self.read(facts, np.arange(len(logits))):
            readout = self.network.class_readout if of_class else self.network.relation_readout
            logits[indices(at, logits)] = readout.each(features(blocks), outputs)
        return logits.view(-1, 2)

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
        for batch in self._batches(anchors):
            part = at[firsts[batch.start] : firsts[batch.stop]]
            keys = np.searchsorted(anchors[batch], a[part]) * self.graph.size + b[part]
            keys, row = np.unique(keys, return_inverse=True)
            pairs = np.divmod(keys, self.graph.size)
            blocks = self.network.pair_blocks(self.context, anchors[batch], *pairs)
            blocks = [state.at(rows[row]) for state, rows in blocks]
            yield sides[part], blocks, 2 * p[part] + sides[part] % 2, False

    def candidates(self, anchors: Ids, relations: Ids, inverse: Ids) -> Ids:
        """Each query's outputs, from the asking side alone."""
        outputs, readout = 2 * relations + inverse, self.network.relation_readout
        result = np.full((len(anchors), self.graph.size), self.NEVER, np.int32)
        if self.network.shape.encoding == "anchored":
            start, end = self._unjoined(anchors, outputs)
            with exact_products():
                alone = start.diagonal()[:, None] + end @ self.context.vertices.values.T
            result[:] = _integers(alone)
        for batch in self._batches(anchors[: len(anchors) * self.allowed[:, 0].any()]):
            anchor, entity, blocks = self._joined(anchors[batch])
            logits = readout.each(features(blocks), outputs[batch][anchor])
            result[batch.start + anchor, entity] = _integers(logits)
        result[~self.allowed[relations, 0]] = self.NEVER
        irreflexive = np.flatnonzero(~self.allowed[relations, 1])
        result[irreflexive, anchors[irreflexive]] = self.NEVER
        return result

    def reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """The facts that reach the cutoff with one of these entities as anchor."""
        return ((facts, outputs) for facts, _, outputs in self.sides_reaching(cutoff, anchors))

    def sides_reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids, Ids]]:
        """The same, with each fact's side between the facts and the outputs."""
        for a, output, b, logits in self._relations_reaching(cutoff / OUTPUT_UNIT, anchors):
            facts = directed(a, output, b)
            keep = self.allowed[output // 2, (a == b).astype(int)]
            yield facts[keep], output[keep] % 2, _integers(logits)[keep]
        classes = np.flatnonzero(self.allowed[self.network.relations :, 1])
        for rows in _slices(len(anchors), len(classes)):
            states = self.context.vertices.at(anchors[rows]).gather()
            table = self.network.class_readout.table(states, classes)
            row, column, logits = _at_least(table, cutoff / OUTPUT_UNIT)
            a, p = anchors[rows][row], classes[column] + self.network.relations
            yield np.stack([a, p, a], 1), 0 * a, _integers(logits)

    def _relations_reaching(
        self, least: float, anchors: Ids
    ) -> Iterator[tuple[Ids, Ids, Ids, Tensor]]:
        """Batches of anchor, output, other entity and logit."""
        outputs = np.flatnonzero(self.allowed[: self.network.relations, 0].repeat(2))
        if not len(outputs) or not len(anchors):
            return
        for batch in self._batches(anchors):
            anchor, entity, blocks = self._joined(anchors[batch])
            for rows in _slices(len(anchor), len(outputs)):
                inputs = features([state.at(at[rows]) for state, at in blocks])
                table = self.network.relation_readout.table(inputs, outputs)
                row, column, logits = _at_least(table, least)
                yield anchors[batch][anchor[rows][row]], outputs[column], entity[rows][row], logits
        if self.network.shape.encoding != "anchored":
            return
        # Pairs that no walk joins score start(a) + end(b), a lower bound for all others.
        for part in _slices(len(anchors), len(outputs)):
            starts, weights = self._unjoined(anchors[part], outputs)
            hopeful = starts + self._best_ends[indices(outputs, starts)] >= least
            for i in hopeful.any(0).nonzero()[:, 0].tolist():
                ends = (self.context.vertices.values * weights[i]).sum(1)
                firsts = hopeful[:, i].nonzero()[:, 0]
                seconds = (ends + starts[:, i].max() >= least).nonzero()[:, 0]
                for rows in _slices(len(firsts), len(seconds)):
                    table = starts[firsts[rows], i, None] + ends[seconds]
                    row, column, logits = _at_least(table, least)
                    a = anchors[part][firsts[rows].cpu().numpy()[row]]
                    yield a, np.full(len(a), outputs[i]), seconds.cpu().numpy()[column], logits

    @cached_property
    def _best_ends(self) -> Tensor:
        """For each output, the most that any entity adds as the other end."""
        outputs, states = np.arange(2 * self.network.relations), self.context.vertices.values
        weights = self._unjoined(outputs[:0], outputs)[1]
        with exact_products():
            parts = [
                (states[rows] @ weights.T).amax(0) for rows in _slices(len(states), len(outputs))
            ]
        return torch.stack(parts).amax(0)

    def _unjoined(self, anchors: Ids, outputs: Ids) -> tuple[Tensor, Tensor]:
        """(anchors, outputs) what the anchor and the bias add; (outputs, d) the other's weights."""
        readout, width = self.network.relation_readout, self.network.shape.width
        q = indices(outputs, readout.bias)
        with exact_products():
            start = self.context.vertices.at(anchors).gather() @ readout.weight[q, :width].T
        return start + readout.bias[q], readout.weight[q, width : 2 * width]

    def _joined(self, anchors: Ids) -> tuple[Ids, Ids, list[Rows]]:
        """Every pair with a state of its own: its anchor's position, other entity and blocks."""
        network, context = self.network, self.context
        if network.shape.encoding != "anchored":
            anchor, entity = context.graph.linked(anchors)
            return anchor, entity, network.pair_blocks(context, anchors, anchor, entity)
        anchor, entity, state = np.arange(len(anchors)), anchors, network.ones(len(anchors))
        for level, layer in enumerate(network.steps):
            passed = _channels(layer.gate * layer.mix.any(1))
            pairs = spread(context.links, anchor, entity, _channels(state.values), passed)
            anchor, entity = pairs.anchor, pairs.entity
            state = network.step(context, level, state, pairs)
        return (
            anchor,
            entity,
            [*map(context.vertices.at, (anchors[anchor], entity)), *history(state)],
        )

    def _batches(self, anchors: Ids) -> Iterator[slice]:
        groups = np.cumsum(self._walks[anchors]) // self.batch
        bounds = [*np.flatnonzero(np.diff(groups, prepend=-1)), len(anchors)]
        return (slice(first, last) for first, last in pairwise(bounds))

    @cached_property
    def _walks(self) -> np.ndarray:
        """A bound on the messages that a pass from each entity sends in one layer."""
        links = self.context.links
        target, walks = links.target, np.ones(len(links))
        for _ in range(self.network.shape.depth):
            walks = 1 + np.bincount(target, walks[links.source], len(links))
        return np.minimum(walks, len(target) + 1)


def _integers(logits: Tensor) -> Ids:
    return (logits.detach() * OUTPUT_UNIT).clamp(min=Scorer.NEVER).int().cpu().numpy()


def _channels(values: Tensor) -> np.ndarray:
    """A bit set of the channels that are not 0 in each row, folded into 64 bits."""
    width = values.shape[1]
    positive = np.zeros((len(values), width + -width % 64), bool)
    positive[:, :width] = (values > 0).cpu().numpy()
    words = np.packbits(positive).view(np.int64).reshape(len(values), -(-width // 64))
    return np.bitwise_or.reduce(words, axis=1)


def _slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows whose table fits the processor's cache."""
    size = max(1, _TABLE_CELLS // max(columns, 64))
    return (slice(first, first + size) for first in range(0, rows if columns else 0, size))


def _at_least(table: Tensor, least: float) -> tuple[Ids, Ids, Tensor]:
    """The rows, columns and values of the cells that reach a bound."""
    rows = (table.amax(1) >= least).nonzero()[:, 0]
    row, column = (table[rows] >= least).nonzero().T
    return rows[row].cpu().numpy(), column.cpu().numpy(), table[rows[row], column]
