"""From node embeddings to concepts: k-means centroids, and which of them belong together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.help.layout import Layout, of_parents

REGULAR = 4  # with at most this many distinct points for each concept allowed,
SPARE = 2  # this many centroids for each are tried first
TOLERANCE = 0.01  # closer centroids differ by rounding only; embeddings are about 5 long


@dataclass(frozen=True, eq=False)
class Codebook:
    """A node has the concept of its nearest centroid, unless it is a leaf that gets taken."""

    centroids: np.ndarray  # (k, D)
    concepts: Ids  # (k,) the concept of each centroid, below k
    takes_leaves: np.ndarray  # (k,) by concept: whether its nodes pass it on to their leaves

    def assign(self, points: np.ndarray, layout: Layout) -> Ids:
        """(N,) concepts of nodes with these (N, D) embeddings."""
        concepts = self.concepts[_nearest(points, self.centroids)]
        return _with_leaves(layout, concepts, self.takes_leaves)

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        layout: Layout,
        clusters: int,
        purity: float,
        starts: int,
        random: np.random.Generator,
    ) -> "Codebook":
        """At most ``clusters`` concepts, from the best of so many ``starts`` of k-means.

        Equal points count as the root of their number, so that rare groups get centroids too.
        """
        from sklearn.cluster import KMeans

        keys = np.round(points * 256) @ random.integers(2**30, size=points.shape[1])
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)

        def grown(size: int) -> Codebook:
            centroids = points[firsts]
            if len(firsts) > size:
                seed = random.integers(2**31)
                search = KMeans(size, n_init=starts, max_iter=20, random_state=seed)
                centroids = search.fit(centroids, sample_weight=np.sqrt(counts)).cluster_centers_
            return cls._grow(points, layout, centroids, purity)

        # In very regular graphs, many clusters join. Finer ones are then free, and mix no motifs.
        if clusters < len(firsts) <= REGULAR * clusters:
            fine = grown(SPARE * clusters)
            used, concepts = np.unique(fine.concepts, return_inverse=True)
            if len(used) <= clusters:
                takes_leaves = np.pad(fine.takes_leaves[used], (0, len(concepts) - len(used)))
                return cls(fine.centroids, concepts, takes_leaves)
        return grown(clusters)

    @classmethod
    def _grow(
        cls, points: np.ndarray, layout: Layout, centroids: np.ndarray, purity: float
    ) -> "Codebook":
        """Let concepts grow from clusters, wherever one shape then has ``purity`` of the nodes."""
        size = len(centroids)
        groups = connected_components(cdist(centroids, centroids) < TOLERANCE)[1].astype(np.int64)
        nearest = _nearest(points, centroids)
        concepts = groups[nearest]
        nodes = np.bincount(concepts, minlength=size)

        greedy = _with_leaves(layout, concepts, np.ones(size, bool))
        gains = np.bincount(greedy[greedy != concepts], minlength=size)
        takes_leaves = (2 * gains > nodes) & (_purities(layout, greedy, size) >= purity)
        taken = _with_leaves(layout, concepts, takes_leaves) != concepts
        # A concept grows in one way at a level, which leaves the next step to the level above.
        settled = takes_leaves | (2 * np.bincount(concepts[taken], minlength=size) > nodes)

        tried: set[bytes] = set()
        while (joined := _join(layout, nearest, groups, settled, tried, purity)) is not None:
            groups = joined
        return cls(centroids, groups, takes_leaves)


def _nearest(points: np.ndarray, centroids: np.ndarray) -> Ids:
    return (points @ (-2 * centroids.T) + (centroids**2).sum(axis=1)).argmin(axis=1)


def _with_leaves(layout: Layout, concepts: Ids, takes_leaves: np.ndarray) -> Ids:
    stems, leaves = layout.leaves
    changed = concepts.copy()
    changed[leaves] = concepts[np.where(takes_leaves[concepts[stems]], stems, leaves)]
    return changed


def _occurrences(layout: Layout, concepts: Ids) -> tuple[Layout, Ids, Ids]:
    """The arcs within concepts, the occurrence of each node, and the concept of each occurrence."""
    inside = layout.within(concepts)
    parents = inside.components()
    return inside, parents, of_parents(parents, concepts)


def _purities(layout: Layout, concepts: Ids, size: int) -> np.ndarray:
    """For each concept, the share of its nodes in occurrences of its commonest shape."""
    inside, parents, _ = _occurrences(layout, concepts)
    keys = inside.hashes(parents)[1][parents] + concepts
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    largest = np.zeros(size, np.int64)
    np.maximum.at(largest, concepts[firsts], counts)
    return largest / np.bincount(concepts, minlength=size).clip(1)


def _join(
    layout: Layout, nearest: Ids, groups: Ids, settled: np.ndarray, tried: set[bytes], purity: float
) -> Ids | None:
    """The centroids' concepts after one pass of joining; None if there is nothing to join."""
    busy, joined = settled.copy(), None
    for partners in _partners(layout, groups[nearest], len(groups), purity):
        centroids = np.isin(groups, partners)
        if busy[partners].any() or centroids.tobytes() in tried:
            continue
        tried.add(centroids.tobytes())
        union = layout.induced(centroids[nearest])
        if _purities(union, np.zeros(len(union), np.int64), 1)[0] >= purity:
            joined = np.where(centroids, partners[0], groups if joined is None else joined)
            busy[partners] = True
    return joined


def _partners(layout: Layout, concepts: Ids, size: int, purity: float) -> Iterator[list[int]]:
    """A concept and others that are rarely found without it, nor it without them; surest first."""
    _, parents, owners = _occurrences(layout, concepts)
    touches = np.zeros((len(owners), size), bool)
    touches[parents[layout.arcs[0]], concepts[layout.arcs[2]]] = True
    rows, columns = touches.nonzero()
    counts = np.bincount(owners[rows] * size + columns, minlength=size**2).reshape(size, size)
    shares = counts / np.bincount(owners, minlength=size).clip(1)[:, None]  # of a, next to b
    np.fill_diagonal(shares, 0)
    found = []
    for core in range(size):
        followers = np.flatnonzero(shares[:, core] >= purity).tolist()
        for others in [*([one] for one in followers), followers]:
            bond = min(shares[others, core].min(initial=1), shares[core, others].sum())
            if bond >= purity:
                found.append((-bond, len(others), [core, *others]))
    return (partners for *_, partners in sorted(found))
