"""How much concepts say about the class (completeness), and how uniform they are (conformity)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from kg2rules.encoders.graph import Ids
from kg2rules.explain.concepts.shapes import Occurrences

COMMON = 0.1  # a shape conforms if it has more than this share of its concept's occurrences


class Level(NamedTuple):
    """The quality of one level on held-out graphs. Pooling nothing would maximise conformity."""

    level: int
    concepts: int
    completeness: float | None  # from the number of occurrences of each concept
    completeness_by_nodes: float | None  # from the number of nodes in them, as in the paper
    conformity: float
    mean_size: float  # nodes of the level below in an occurrence
    pooled: float  # the share of those nodes that were merged with others


def completeness(counts: Ids, targets: Ids, train: Ids, test: Ids) -> float | None:
    """The test accuracy of an unpruned decision tree over (G, concepts) counts."""
    if not len(train) or not len(test):
        return None
    tree = DecisionTreeClassifier(random_state=0).fit(counts[train], targets[train])
    return float(tree.score(counts[test], targets[test]))


def conformities(occurrences: Occurrences, graphs: Ids) -> list[float]:
    """For each concept in these graphs, the share of its occurrences that have a common shape."""
    chosen = np.isin(occurrences.graphs, graphs)
    found = []
    for concept in np.unique(occurrences.concepts[chosen]):
        shares = occurrences.ranked(chosen & (occurrences.concepts == concept))[1]
        found.append(float(shares[shares > COMMON].sum()))
    return found


def measure(
    levels: Sequence[Occurrences], clusters: int, targets: Ids, train: Ids, test: Ids, shown: Ids
) -> list[Level]:
    """Completeness of trees that learn from ``train``, on ``test``; the rest on ``shown``."""
    measured = []
    for number, level in enumerate(levels, 1):
        sizes, each = level.sizes[np.isin(level.graphs, shown)], conformities(level, shown)
        counts = (level.counts(clusters, by_nodes) for by_nodes in (False, True))
        by_occurrences, by_nodes = (completeness(c, targets, train, test) for c in counts)
        pooled = float(sizes[sizes > 1].sum() / sizes.sum())
        figures = float(np.mean(each)), float(sizes.mean()), pooled
        measured.append(Level(number, len(each), by_occurrences, by_nodes, *figures))
    return measured
