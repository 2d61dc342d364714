"""The two generated collections of the HELP paper (Jürß et al. 2023)."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from kg2rules.encoders.graphsets.graphset import GraphSet, Kind, Member
from kg2rules.encoders.objects import UNNAMED_RELATION

Pairs = list[tuple[int, int]]
GRAPHS = 2560


def _cycle(size: int, first: int = 0) -> Pairs:
    return [(first + i, first + (i + 1) % size) for i in range(size)]


_HOUSE = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 4)]
_SKELETONS = {"house": _HOUSE, "4-clique": list(combinations(range(4), 2)), "5-cycle": _cycle(5)}
_MOTIFS = {"house": _HOUSE, "5-clique": list(combinations(range(5), 2)), "triangle": _cycle(3)}


def hierarchical(graphs: int = GRAPHS) -> GraphSet:
    """Motifs at the corners of a skeleton; the class is the skeleton and which motifs occur."""
    random = np.random.default_rng(0)
    members = []
    for number in range(1, graphs + 1):
        skeleton = random.choice(list(_SKELETONS))
        motifs = random.choice(list(_MOTIFS), np.max(_SKELETONS[skeleton]) + 1)
        kinds: list[Kind] = []
        pairs, corners = [], []
        for motif in motifs:
            corners.append(len(kinds))
            pairs += [(len(kinds) + u, len(kinds) + v) for u, v in _MOTIFS[motif]]
            kinds += [()] * (np.max(_MOTIFS[motif]) + 1)
        for ends in _SKELETONS[skeleton]:
            pairs += [(corners[end], len(kinds)) for end in ends]
            kinds.append(("joint",))
        label = f"{skeleton} of {' + '.join(sorted(set(motifs)))}"
        members.append(_member(number, label, kinds, pairs))
    return GraphSet.of(members, directed=False)


def expressivity(graphs: int = GRAPHS) -> GraphSet:
    """One cycle of 2n nodes or two of n, which message passing alone cannot tell apart."""
    random = np.random.default_rng(0)
    members = []
    for number in range(1, graphs + 1):
        n = int(random.integers(3, 21))
        choices = [("two cycles", _cycle(n) + _cycle(n, n)), ("one cycle", _cycle(2 * n))]
        label, pairs = choices[random.integers(2)]
        members.append(_member(number, label, [()] * (2 * n), pairs))
    return GraphSet.of(members, directed=False)


def _member(number: int, label: str, kinds: list[Kind], pairs: Pairs) -> Member:
    names = [f"{number}/{i + 1}" for i in range(len(kinds))]
    edges = [(names[u], UNNAMED_RELATION, names[v]) for u, v in pairs]
    return Member(str(number), label, dict(zip(names, kinds, strict=True)), edges)


BUILT_IN: dict[str, Callable[[], GraphSet]] = {
    "hierarchical": hierarchical,
    "expressivity": expressivity,
}
