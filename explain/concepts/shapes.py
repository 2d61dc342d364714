"""The shapes of occurrences: their subgraphs, up to isomorphism."""

from collections import defaultdict
from functools import cached_property

import networkx as nx
import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.help.layout import Layout
from kg2rules.gnn.help.network import Pooling

MAX_EXACT = 40  # nodes; larger occurrences are compared by their Weisfeiler-Leman hashes alone


class Occurrences:
    """The occurrences of one level. A shape keeps node labels, relations and directions."""

    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        self.concepts, self.graphs = pooling.upper.labels, pooling.upper.graphs
        self.sizes = np.bincount(pooling.parents)
        inside = pooling.lower.within(pooling.parents)
        hashes, self._totals = inside.hashes(pooling.parents)
        self._order = np.lexsort((hashes, pooling.parents))
        arcs = inside.arcs.copy()
        arcs[::2] = np.argsort(self._order)[arcs[::2]]
        arcs = arcs.take(np.argsort(arcs[0], kind="stable"), axis=1)
        self._apart = Layout(pooling.parents[self._order], hashes[self._order], arcs)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def members(self, occurrence: int) -> Ids:
        """The nodes of the level below, in the order in which ``subgraph`` numbers them."""
        return self._order[self._starts[occurrence] :][: self.sizes[occurrence]]

    def subgraph(self, occurrence: int) -> nx.DiGraph:
        """Nodes have a ``hash``, and each arc has the set of its ``colours``."""
        layout, graph = self._apart.select(np.array([occurrence])), nx.DiGraph()
        graph.add_nodes_from((i, {"hash": value}) for i, value in enumerate(layout.labels.tolist()))
        for node, colour, neighbour in layout.arcs.T.tolist():
            graph.add_edge(node, neighbour)
            graph[node][neighbour].setdefault("colours", set()).add(colour)
        return graph

    @cached_property
    def shapes(self) -> Ids:
        """For each occurrence, one that stands for all of its shape.

        Hashes sort occurrences into groups. Within a group, those that differ as numbered lists
        of arcs are told apart, or not, by an isomorphism test.
        """
        apart = self._apart
        ranks = np.arange(len(apart)) - self._starts[apart.graphs]
        ranks[self.sizes[apart.graphs] > MAX_EXACT] = 0
        listings = Layout(apart.graphs, apart.labels + ranks, apart.arcs).hashes(apart.graphs)[1]
        _, firsts, listing = np.unique(listings, return_index=True, return_inverse=True)
        groups = defaultdict(list)
        for i, total in enumerate(self._totals[firsts].tolist()):
            groups[total].append(i)
        for group in groups.values():
            if len(group) > 1 and self.sizes[firsts[group[0]]] <= MAX_EXACT:
                firsts[group] = self._representatives(firsts[group].tolist())
        return firsts[listing]

    def ranked(self, chosen: np.ndarray) -> tuple[Ids, np.ndarray]:
        """For the occurrences in this mask: one of each shape and its share, commonest first."""
        among = np.flatnonzero(chosen)
        _, firsts, counts = np.unique(self.shapes[among], return_index=True, return_counts=True)
        order = np.lexsort((firsts, -counts))
        return among[firsts[order]], counts[order] / len(among)

    def counts(self, concepts: int, by_nodes: bool = False) -> Ids:
        """(G, concepts) occurrences in each graph, or the nodes that they merge."""
        table = np.zeros((self.graphs[-1] + 1, concepts), np.int64)
        np.add.at(table, (self.graphs, self.concepts), self.sizes if by_nodes else 1)
        return table

    def _representatives(self, occurrences: list[int]) -> list[int]:
        known: dict[int, nx.DiGraph] = {}
        found = []
        for occurrence in occurrences:
            graph = self.subgraph(occurrence)
            same = (o for o in known if nx.is_isomorphic(known[o], graph, dict.__eq__, dict.__eq__))
            found.append(next(same, occurrence))
            known.setdefault(found[-1], graph)
        return found
