"""A sample of the entities that compete as answers in a training query, with their chances.

The likely rivals are near the anchor, or answer such queries for others. So a query draws the ends
of random walks, the targets of edges of its own colour, and a few entities evenly.
"""

from typing import NamedTuple

import numpy as np

from kg2rules.encoders.anchored import Pairs, cone
from kg2rules.encoders.coloured import ColouredGraph, Edges, offsets
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

Array = np.ndarray

_WALKS, _TYPICAL, _EVEN = 32, 12, 4
_LINKED = 48
_STAY = 0.25  # the chance that a walk rests for a step


class Sample(NamedTuple):
    """K distinct pairs, among them each query's hidden answer."""

    anchor: Ids  # (K,) position among the anchors, never decreasing
    entity: Ids  # (K,)
    answers: Ids  # the row of each hidden answer
    chances: Array  # (K,) of being drawn
    cone: list[Pairs]  # in the anchored encoding


def sample_linked(
    graph: ColouredGraph, anchors: Ids, targets: Ids, rng: np.random.Generator
) -> Sample:
    """In the ``pairs`` encoding, only linked entities compete. They are drawn evenly."""
    anchor, entity = graph.linked(anchors)
    chances = _LINKED / np.bincount(anchor, minlength=len(anchors)).clip(_LINKED)
    drawn = (anchor * graph.entities + entity)[rng.random(len(anchor)) < chances[anchor]]
    anchor, entity, answers = _with_answers(drawn, targets, graph.entities)
    return Sample(anchor, entity, answers, chances[anchor], [])


def _with_answers(keys: Ids, targets: Ids, size: int) -> tuple[Ids, Ids, Ids]:
    """The first three fields of a sample, from anchor * size + entity for each draw."""
    keys, row = np.unique(
        np.append(size * np.arange(len(targets)) + targets, keys), return_inverse=True
    )
    return keys // size, keys % size, row[: len(targets)]


class Candidates:
    """``answers`` is (K, 2): for each known answer, its output and its entity."""

    def __init__(self, size: int, outputs: int, answers: Ids, depth: int) -> None:
        self.size, self.depth = size, depth
        self.counts = np.bincount(answers[:, 0], minlength=outputs)
        self.keys, self.firsts = np.sort(answers @ np.array([size, 1])), offsets(self.counts)

    def sample(
        self, edges: Edges, anchors: Ids, outputs: Ids, targets: Ids, rng: np.random.Generator
    ) -> Sample:
        """Rivals for each anchor and output. The first anchors have the answers ``targets``."""
        keys = self.size * np.arange(len(anchors))[:, None] + self.draw(
            edges, anchors, outputs, rng
        )
        pairs = _with_answers(keys, targets, self.size)
        layers = cone(edges, anchors, *pairs[:2], self.depth)
        return Sample(*pairs, self.chances(edges, anchors, outputs, layers), layers)

    def draw(self, edges: Edges, anchors: Ids, outputs: Ids, rng: np.random.Generator) -> Ids:
        """(anchors, draws) entities, some of them more than once."""
        ends = anchors[:, None].repeat(_WALKS, 1)
        for _ in range(self.depth):
            first, luck = edges.starts[ends], (rng.random(ends.shape) - _STAY) / (1 - _STAY)
            degree = edges.starts[ends + 1] - first
            moves = (luck >= 0) & (degree > 0)
            ends[moves] = edges.source[(first + luck * degree)[moves].astype(int)]
        places = rng.integers(self.counts[outputs, None], size=(len(anchors), _TYPICAL))
        typical = self.keys[self.firsts[outputs, None] + places] % self.size
        return np.c_[ends, typical, rng.integers(self.size, size=(len(anchors), _EVEN))]

    def chances(self, edges: Edges, anchors: Ids, outputs: Ids, layers: list[Pairs]) -> Array:
        """For each of a cone's last pairs, the chance that ``draw`` gives it."""
        walk, entities, degrees = np.ones(len(anchors), np.float32), anchors, np.diff(edges.starts)
        for pairs in layers:
            links = pairs.edges.starts, pairs.edges.source
            walk, entities = _walk_on(walk, degrees[entities], *links, pairs.before), pairs.entity
        asked = outputs[layers[-1].anchor]
        keys = asked * self.size + entities
        typical = np.searchsorted(self.keys, keys, "right") - np.searchsorted(self.keys, keys)
        missed = (1 - walk.astype(float)) ** _WALKS * (1 - 1 / self.size) ** _EVEN
        return 1 - missed * (1 - typical / self.counts[asked]) ** _TYPICAL


@kernel(fastmath=True)
def _walk_on(chances: Array, degrees: Array, starts: Array, source: Array, before: Array) -> Array:
    """The chance of a walk to be at each row, from those of the layer before."""
    after, sent = np.zeros(len(before), np.float32), np.empty_like(chances)
    for row, chance in enumerate(chances):
        sent[row] = chance * (1 - _STAY) / max(degrees[row], 1)
    for t, row in enumerate(before):
        total = 0.0 if row < 0 else chances[row] * (_STAY if degrees[row] else 1)
        for e in range(starts[t], starts[t + 1]):
            total += sent[source[e]]
        after[t] = total
    return after
