"""A summary of a graph: a few sorts of entity, each with every colour that a member has.

Merging entities never lowers a monotonic network's outputs, so a sort bounds all its members.
"""

from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.coloured import Edges, offsets
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

MAX_SORTS = 32

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Summary:
    """A fan is the edges of one colour at one vertex. Sort t is vertex ``entities + t``."""

    sort: Ids  # (entities + sorts,) each vertex's sort
    firsts: Ids  # (entities + sorts + 1,) vertex v has the fans firsts[v]:firsts[v + 1]
    fans: Ids  # (F + 1, 2) colour and first edge; a sort's fans have no edges
    sorts: int

    @classmethod
    def of(cls, edges: Edges, colours: int, most: int = MAX_SORTS) -> "Summary":
        """An entity joins a sort that has all its colours, or starts one, or joins the nearest."""
        begins = np.ones(len(edges.colour) + 1, bool)
        begins[1:-1] = edges.colour[1:] != edges.colour[:-1]
        begins[edges.starts] = True
        first_edge = np.flatnonzero(begins).astype(np.int32)
        firsts, colour = np.searchsorted(first_edge, edges.starts), edges.colour[first_edge[:-1]]
        sort, has = np.zeros(len(edges), np.int32), np.zeros((most, colours), bool)
        sorts = _assign(firsts, colour, np.argsort(-np.diff(firsts), kind="stable"), sort, has)
        fans = np.full((len(colour) + has.sum() + 1, 2), len(edges.colour), np.int32)
        fans[:-1, 0], fans[: len(first_edge), 1] = np.r_[colour, has.nonzero()[1]], first_edge
        firsts = np.r_[firsts[:-1], len(colour) + offsets(has[:sorts].sum(1))]
        return cls(np.r_[sort, np.arange(sorts)], firsts, fans, sorts)


@kernel()
def _assign(firsts: Array, colour: Array, order: Array, sort: Array, has: Array) -> int:
    """Fill in ``sort`` and ``has`` (sorts, colours), and return the number of sorts."""
    sorts = 0
    for v in order:
        fewest = has.shape[1] + 1
        for t in range(sorts):
            missing = 0
            for fan in range(firsts[v], firsts[v + 1]):
                missing += not has[t, colour[fan]]
            if missing < fewest:
                sort[v], fewest = t, missing
        if fewest and sorts < len(has):
            sort[v], sorts = sorts, sorts + 1
        for fan in range(firsts[v], firsts[v + 1]):
            has[sort[v], colour[fan]] = True
    return sorts
