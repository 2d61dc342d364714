"""A network at work on a collection: the concepts that it finds, each described."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.explain.concepts.names import kind_text, name_concepts
from kg2rules.explain.concepts.shapes import Occurrences
from kg2rules.gnn.help.model import Help

MAX_SHAPES = 4  # listed for a concept
MAX_LISTED = 30  # nodes in a shape whose nodes and edges are listed
MIN_PART = 0.01  # the share of occurrences from which a part is listed


class Shape(NamedTuple):
    """A subgraph. Above level 1, its nodes are concepts of the level below."""

    share: float  # of the concept's occurrences
    example: int  # the id of one of them
    nodes: list[str]  # labels; none if there are too many
    edges: list[tuple[int, str, int]]  # nodes count from 1


class Bearing(NamedTuple):
    """The share of graphs that the network puts in a class, with the concept and without it."""

    label: str
    share: float
    share_without: float


class Concept(NamedTuple):
    """A learned kind of subgraph."""

    id: int
    level: int
    name: str
    occurrences: int
    graphs: int
    shapes: list[Shape]  # commonest first
    parts: dict[int, float]  # concept of the level below -> share of occurrences that hold it
    bearing: list[Bearing]  # the class that it favours most first


class Analysis:
    """Concept ids and occurrence ids count from 1, level after level."""

    def __init__(self, network: Help, graphs: GraphSet) -> None:
        self.network, self.graphs = network, graphs
        self.coded = network.alphabet.encode(graphs)
        self.classes, self.scores, poolings = network.apply(self.coded)
        self.levels = [Occurrences(pooling) for pooling in poolings]
        self.clusters = network.architecture.clusters
        self.first_concepts = [1 + i * self.clusters for i in range(len(poolings))]
        self.first_occurrences = np.cumsum([1, *(len(p.upper) for p in poolings)]).tolist()

    @cached_property
    def counts(self) -> Ids:
        """(G, 1 + concepts) occurrences in each graph, by concept id."""
        unused = np.zeros((len(self.graphs), 1), np.int64)
        return np.hstack([unused, *(level.counts(self.clusters) for level in self.levels)])

    def names(self) -> dict[int, str]:
        """Names by concept id, made from these graphs."""
        named = name_concepts(self.levels, self.coded.kinds, self.network.alphabet)
        return {
            first + concept: name
            for first, names in zip(self.first_concepts, named, strict=True)
            for concept, name in names.items()
        }

    def concepts(self, names: Mapping[int, str]) -> Iterator[Concept]:
        """Those that occur, by id."""
        labels = [kind_text(kind) for kind in self.coded.kinds]
        for depth, (level, first) in enumerate(zip(self.levels, self.first_concepts, strict=True)):
            called = [names.get(i, f"concept {i}") for i in range(first, first + self.clusters)]
            for own in np.unique(level.concepts).tolist():
                chosen, holders = level.concepts == own, self.counts[:, first + own] > 0
                yield Concept(
                    *(first + own, depth + 1, called[own], int(chosen.sum()), int(holders.sum())),
                    list(self._shapes(depth, chosen, labels)),
                    self._parts(depth, chosen) if depth else {},
                    self._bearing(holders),
                )
            labels = called

    def _shapes(self, depth: int, chosen: np.ndarray, labels: list[str]) -> Iterator[Shape]:
        level, alphabet = self.levels[depth], self.network.alphabet
        examples, shares = level.ranked(chosen)
        for one, share in zip(examples[:MAX_SHAPES].tolist(), shares.tolist(), strict=False):
            shape = Shape(share, self.first_occurrences[depth] + one, [], [])
            if level.sizes[one] <= MAX_LISTED:
                shape.nodes.extend(
                    labels[i] for i in level.pooling.lower.labels[level.members(one)]
                )
                shape.edges.extend(
                    (u + 1, alphabet.relation(colour), v + 1)
                    for u, v, colours in level.subgraph(one).edges(data="colours")
                    for colour in sorted(colours)
                    if (colour % 2 == 0 if alphabet.directed else u < v)
                )
            yield shape

    def _parts(self, depth: int, chosen: np.ndarray) -> dict[int, float]:
        pooling = self.levels[depth].pooling
        inside = chosen[pooling.parents]
        pairs = np.unique(pooling.parents[inside] * self.clusters + pooling.lower.labels[inside])
        shares = np.bincount(pairs % self.clusters) / chosen.sum()
        order = [i for i in np.argsort(-shares, kind="stable").tolist() if shares[i] >= MIN_PART]
        return {self.first_concepts[depth - 1] + i: float(shares[i]) for i in order}

    def _bearing(self, holders: np.ndarray) -> list[Bearing]:
        classes, others = self.network.classes, holders if holders.all() else ~holders
        shares = [
            (np.bincount(self.classes[among], minlength=len(classes)) / among.sum()).tolist()
            for among in (holders, others)
        ]
        return sorted(map(Bearing, classes, *shares), key=lambda b: b.share_without - b.share)
