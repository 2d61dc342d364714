"""The kinds of short path that join the two ends of facts."""

import numpy as np

from kg2rules.encoders.coloured import Edges
from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

MAX_LENGTH = 4
_PATHS = 512  # kept for a fact
_FEW_PATHS = 32  # with more than that, the longest are not looked for
_SCANNED = 20_000  # edges looked at for a fact

Array = np.ndarray


def frequent_chains(links: Edges, facts: Ids, rows: Ids) -> tuple[Ids, Ids]:
    """(K, 5) a relation and the colours of a path from subject to object, and (K,) facts with one.

    Short paths are padded with -1. A path repeats no entity, and avoids the fact's own row.
    """
    arrays = links.starts, links.colour, links.source, links.fact
    paths = _paths(*arrays, facts.astype(np.int64), rows.astype(np.int64))
    fact, slot = np.nonzero(paths[:, :, 0] >= 0)
    chains = np.c_[facts[fact, 1], paths[fact, slot]]
    kind = np.zeros(len(chains), np.int64)
    for columns in chains.T[:3] + 1, chains.T[3:] + 1:  # in two goes, or the keys could overflow
        shape = [int(column.max(initial=0)) + 1 for column in (kind, *columns)]
        keys = np.ravel_multi_index((kind, *columns), shape)
        _, example, kind = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(np.unique(kind * len(facts) + fact) // len(facts), minlength=len(example))
    return chains[example].astype(np.int64), counts


@kernel()
def _paths(
    starts: Array, colour: Array, source: Array, fact: Array, facts: Array, rows: Array
) -> Array:
    paths = np.full((len(facts), _PATHS, MAX_LENGTH), -1, np.int32)
    into_end = np.full(len(starts) - 1, -1, np.int64)  # from each entity, an edge into the object
    parallel = np.empty(len(source), np.int64)  # and from that edge, the next one
    walk, turns = np.empty(MAX_LENGTH, np.int64), np.empty(MAX_LENGTH, np.int64)
    colours = np.empty(MAX_LENGTH, np.int32)
    for i in range(len(facts)):
        walk[0], o, found, scanned = facts[i, 0], facts[i, 2], 0, 0
        for e in range(starts[o], starts[o + 1]):
            if fact[e] != rows[i] and source[e] != o:
                parallel[e], into_end[source[e]] = into_end[source[e]], e
        for inner in range(MAX_LENGTH):  # entities between the ends; depth first
            at, turns[0] = 0 if inner < MAX_LENGTH - 1 or found < _FEW_PATHS else -1, 0
            while at >= 0 and scanned < _SCANNED and found < _PATHS:
                u, degree = walk[at], starts[walk[at] + 1] - starts[walk[at]]
                last = into_end[u] if at == inner else -1
                while last >= 0 and found < _PATHS:
                    colours[at] = colour[last]
                    for step in range(at + 1):
                        paths[i, found, step] = colours[step]
                    found, last = found + 1, parallel[last]
                if at == inner or turns[at] == degree:
                    at -= 1
                    continue
                # Start anywhere, or the limits would always cut off the same colours.
                e = starts[u] + ((turns[at] + 7919 * i) % degree if at == 0 else turns[at])
                turns[at], scanned, is_new = turns[at] + 1, scanned + 1, source[e] != o
                for step in range(at + 1):
                    is_new &= source[e] != walk[step]
                if is_new and (at + 1 < inner or into_end[source[e]] >= 0):
                    colours[at], walk[at + 1], turns[at + 1] = colour[e] ^ 1, source[e], 0
                    at += 1
        for e in range(starts[o], starts[o + 1]):
            into_end[source[e]] = -1
    return paths
