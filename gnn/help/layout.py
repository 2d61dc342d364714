"""The structure of a batch of graphs at one level, and how it is coarsened."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.graphsets.graphset import distinct_edges, ranges

HASH_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Layout:
    """Nodes, graph after graph, and arcs sorted by their first end. Each edge gives two arcs."""

    graphs: Ids  # (N,) the graph of each node, from 0
    labels: Ids  # (N,) its kind, or above the first level its concept
    arcs: Ids  # (3, A) node, colour, neighbour

    def __len__(self) -> int:
        return len(self.graphs)

    @cached_property
    def degrees(self) -> Ids:
        """(N,) arcs per node."""
        return np.bincount(self.arcs[0], minlength=len(self))

    @cached_property
    def leaves(self) -> tuple[Ids, Ids]:
        """For each node with one arc, whose neighbour has more: that neighbour, and the node."""
        stems, _, leaves = self.arcs
        chosen = (self.degrees[leaves] == 1) & (self.degrees[stems] > 1)
        return stems[chosen], leaves[chosen]

    @cached_property
    def _starts(self) -> tuple[Ids, Ids]:
        nodes = np.concatenate([[0], np.cumsum(np.bincount(self.graphs))])
        return nodes, np.searchsorted(self.arcs[0], nodes)

    def select(self, graphs: Ids) -> "Layout":
        """These graphs, numbered in the order given."""
        node_starts, arc_starts = self._starts
        nodes, owners, shifts = ranges(node_starts, graphs)
        positions, arc_owners, _ = ranges(arc_starts, graphs)
        arcs = self.arcs.take(positions, axis=1)
        arcs[::2] -= shifts[arc_owners]
        return Layout(owners, self.labels[nodes], arcs)

    def induced(self, keep: np.ndarray) -> "Layout":
        """The nodes of this (N,) mask, and the arcs between them."""
        arcs = self.arcs.compress(keep[self.arcs[0]] & keep[self.arcs[2]], axis=1)
        arcs[::2] = (np.cumsum(keep) - 1)[arcs[::2]]
        return Layout(self.graphs[keep], self.labels[keep], arcs)

    def within(self, groups: Ids) -> "Layout":
        """All nodes, and the arcs whose ends differ but are in one of the (N,) groups."""
        nodes, _, neighbours = self.arcs
        inside = (groups[nodes] == groups[neighbours]) & (nodes != neighbours)
        return Layout(self.graphs, self.labels, self.arcs.compress(inside, axis=1))

    def components(self) -> Ids:
        """(N,) connected components, numbered by their first nodes."""
        rows = np.concatenate([[0], np.cumsum(self.degrees)])
        matrix = csr_array((np.ones(rows[-1]), self.arcs[2], rows), (len(self), len(self)))
        return connected_components(matrix, directed=False)[1].astype(np.int64)

    def pooled(self, parents: Ids, concepts: Ids) -> "Layout":
        """One node for each component in ``parents``, labelled by its concept."""
        graphs, labels = of_parents(parents, self.graphs), of_parents(parents, concepts)
        arcs = np.stack([parents[self.arcs[0]], self.arcs[1], parents[self.arcs[2]]], axis=1)
        between = distinct_edges(arcs[arcs[:, 0] != arcs[:, 2]])
        return Layout(graphs, labels, np.ascontiguousarray(between.T))

    def hashes(self, parents: Ids) -> tuple[Ids, Ids]:
        """Weisfeiler-Leman hashes of the nodes, and of the components in ``parents``."""
        nodes, colours, neighbours = self.arcs
        hashes = _mix(self.labels)
        for _ in range(HASH_ROUNDS):
            sums = hashes.copy()
            np.add.at(sums, nodes, _mix(hashes[neighbours] + colours))
            hashes = _mix(sums)
        totals = np.zeros(parents.max() + 1, np.int64)
        np.add.at(totals, parents, hashes)
        return hashes, totals


def of_parents(parents: Ids, values: Ids) -> Ids:
    """For each component, the value that its nodes share."""
    shared = np.zeros(parents.max() + 1, np.int64)
    shared[parents] = values
    return shared


def _mix(values: Ids) -> Ids:
    """Scramble 64-bit integers, so that sums of results rarely collide."""
    values = (values + 1) * 0x2545F4914F6CDD1D
    return (values ^ (values >> 29)) * 0x5851F42D4C957F2D
