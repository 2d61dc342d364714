"""The kinds of short path that join the two ends of facts."""

import numpy as np

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

MAX_LENGTH = 3
_PATHS = 512  # kept for a fact
_SCANNED = 20_000  # edges looked at for a fact's paths of three steps

Array = np.ndarray


def frequent_chains(links: Edges, facts: Ids, rows: Ids) -> tuple[Ids, Ids]:
    """(K, 4) a relation and the colours of a path from subject to object, and (K,) facts with one.

    Short paths are padded with -1. A path repeats no entity, and avoids the fact's own row.
    """
    arrays = links.starts, links.colour, links.source, links.fact
    paths = _paths(*arrays, facts.astype(np.int64), rows.astype(np.int64)).astype(np.int64) + 1
    fact, slot = np.nonzero(paths[:, :, 0])
    columns = [facts[fact, 1] + 1, *paths[fact, slot].T]
    shape = [int(column.max(initial=0)) + 1 for column in columns]
    kinds, kind = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
    counts = np.bincount(np.unique(kind * len(facts) + fact) // len(facts), minlength=len(kinds))
    return np.stack(np.unravel_index(kinds, shape), 1) - 1, counts


@kernel()
def _paths(
    starts: Array, colour: Array, source: Array, fact: Array, facts: Array, rows: Array
) -> Array:
    paths = np.full((len(facts), _PATHS, MAX_LENGTH), -1, np.int32)
    into_end = np.full(len(starts) - 1, -1, np.int64)  # from each entity, an edge into the object
    parallel = np.empty(len(source), np.int64)  # and from that edge, the next one
    for i in range(len(facts)):
        s, o, found, scanned = facts[i, 0], facts[i, 2], 0, 0
        for e in range(starts[o], starts[o + 1]):
            if fact[e] != rows[i] and source[e] != o:
                parallel[e], into_end[source[e]] = into_end[source[e]], e
        for length in range(1, MAX_LENGTH + 1):
            degree = starts[s + 1] - starts[s]
            for turn in range(degree if length > 1 else 1):
                # Start anywhere, or the limits would always cut off the same colours.
                first = starts[s] + (turn + 7919 * i) % max(degree, 1)
                u = source[first] if length > 1 else s
                if length > 1 and (u in (s, o) or scanned > _SCANNED or found == _PATHS):
                    continue
                for second in range(starts[u], starts[u + 1] if length > 2 else starts[u] + 1):
                    v = source[second] if length > 2 else u
                    scanned += length > 2
                    last = into_end[v] if length < 3 or (v != s and v != u) else -1
                    while last >= 0 and found < _PATHS:
                        paths[i, found, 0] = colour[first] ^ 1 if length > 1 else -1
                        paths[i, found, 1] = colour[second] ^ 1 if length > 2 else -1
                        paths[i, found, length - 1] = colour[last]
                        found, last = found + 1, parallel[last]
        for e in range(starts[o], starts[o + 1]):
            into_end[source[e]] = -1
    return paths
