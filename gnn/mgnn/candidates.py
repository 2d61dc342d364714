"""A weighted sample of the entities that compete as answers in a training query."""

import numba
import numpy as np

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

Array = np.ndarray


def sample_candidates(
    links: Edges, anchors: Ids, prior: Array, depth: int, count: int, rng: np.random.Generator
) -> tuple[Ids, Ids, Array]:
    """About ``count`` entities an anchor: its position, the entity, and 1 / its chance.

    Each distance from the anchor gets an equal share. Within one, half goes by ``prior``
    (anchors, entities) and half by the number of walks, as the likely rivals have much of either.
    """
    offsets = rng.random((len(anchors), depth + 2))
    entity, weight = _sample(links.starts, links.source, anchors, prior, count, offsets)
    anchor, slot = np.nonzero(weight)
    return anchor, entity[anchor, slot], weight[anchor, slot]


@kernel(parallel=True, fastmath=True)
def _sample(
    starts: Array, source: Array, anchors: Array, prior: Array, count: int, offsets: Array
) -> tuple[Array, Array]:
    entity = np.empty((len(anchors), count + offsets.shape[1]), np.int64)
    weight = np.zeros(entity.shape, np.float32)
    for i in numba.prange(len(anchors)):
        _sample_one(starts, source, anchors[i], prior[i], count, offsets[i], entity[i], weight[i])
    return entity, weight


@kernel(fastmath=True)
def _sample_one(
    starts: Array,
    source: Array,
    anchor: int,
    prior: Array,
    count: int,
    offsets: Array,
    entity: Array,
    weight: Array,
) -> None:
    size, far = len(prior), len(offsets) - 1
    ring, walks = np.full(size, far, np.int8), np.zeros(size, np.float32)
    order, ends = np.empty(size + 1, np.int32), np.zeros(far + 2, np.int64)
    ring[anchor], walks[anchor], order[0], ends[1], found = 0, 1, anchor, 1, 1
    for r in range(1, far):
        for u in order[ends[r - 1] : ends[r]]:
            share = walks[u] / np.float32(np.sqrt(starts[u + 1] - starts[u] + 1))
            for v in source[starts[u] : starts[u + 1]]:
                order[found] = v
                found += ring[v] == far
                ring[v] = np.minimum(ring[v], r)
                walks[v] += share * (ring[v] == r)
        ends[r + 1] = found
    for v in range(size):
        if ring[v] == far:
            order[found], walks[v] = v, 1
            found += 1
    ends[far + 1], taken, left = size, 0, float(count)
    for r in range(far + 1):
        members = order[ends[r] : ends[r + 1]]
        quota = min(len(members), left / (far + 1 - r))
        left -= quota
        priors = paths = 1e-30
        for v in members:
            priors, paths = priors + float(prior[v]), paths + float(walks[v])
        position, by_prior, by_walks = offsets[r], quota / 2 / priors, quota / 2 / paths
        for v in members:  # systematic sampling
            chance = (
                1.0 if quota == len(members) else min(1, by_prior * prior[v] + by_walks * walks[v])
            )
            position += chance
            if position >= 1 and taken < len(entity):
                entity[taken], weight[taken] = v, 1 / chance
                position, taken = position - 1, taken + 1
