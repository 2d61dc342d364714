"""The part of a graph that bears on one link, pruned to the facts that may form a path."""

from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.coloured import entity_edges, ranges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.explain.paths.search import TARGET, cheapest_paths
from kg2rules.explain.paths.settings import PathSettings
from kg2rules.kernel import kernel


@dataclass(frozen=True, eq=False)
class ComputationGraph:
    """Nodes are numbered from 0, the link's subject and object first.

    The first ``masked`` facts may lie on a path. Fact i gives arc 2i, from its subject to its
    object, and arc 2i + 1 back. The other facts are context: the model sees them at weight 1.
    """

    rows: Ids  # (N,) each fact's row in the whole graph
    entities: Ids  # (n,) each node's entity
    facts: Ids  # (N, 3) node, predicate, node
    masked: int
    tails: Ids  # (2 * masked,) the node that each arc leaves
    heads: Ids  # (2 * masked,) and enters
    tolls: np.ndarray  # (2 * masked,) log degree of the head; 0 for the link's ends
    limit: int  # facts per path

    def paths(self, costs: np.ndarray, count: int) -> tuple[list[Ids], np.ndarray]:
        """The arcs and the costs of the cheapest paths, from a cost per arc."""
        return cheapest_paths(self.tails, self.heads, costs, count, self.limit)


class Neighbours:
    """A graph indexed by entity, once for all links."""

    def __init__(self, graph: CodedGraph) -> None:
        self.graph = graph
        self.loops = np.flatnonzero(graph.facts[:, 0] == graph.facts[:, 2])  # unary facts too
        edges = entity_edges(graph, relations=int(graph.facts[:, 1].max(initial=0)) + 1)
        edges = edges.where(edges.source != edges.target)
        self.starts, self.degrees = edges.starts, np.diff(edges.starts)
        # By arc, in the order of tails: its fact, its head, and the number of earlier arcs with
        # the same tail, relation and direction.
        self.rows, self.heads = edges.fact, edges.source
        arcs = np.arange(len(self.rows))
        is_first = np.diff([edges.target, edges.colour], prepend=-1).any(axis=0)
        self.repeats = arcs - np.maximum.accumulate(arcs * is_first)
        self.tolls = np.log(np.maximum(self.degrees, 1))

    def row(self, fact: Ids) -> Ids:
        """The fact's row, in an array that is empty if the graph lacks it."""
        rows = self.loops if fact[0] == fact[2] else self.rows[self._arcs(fact[:1])]
        return rows[(self.graph.facts[rows] == fact).all(axis=1)]

    def part(self, link: Ids, rows: Ids) -> tuple[Ids, Ids, Ids]:
        """The graph of some edges, with their entities' classes, literals and self-loops.

        Returns its rows, its entities with the link's two ends first, and its facts over those.
        """
        facts, ends = self.graph.facts, link[[0, 2]]
        numbers = np.zeros(self.graph.size, np.int32)
        numbers[facts[rows, 0]] = numbers[facts[rows, 2]] = numbers[ends] = 1
        rows = np.concatenate([rows, self.loops[numbers[facts[self.loops, 0]] > 0]])
        numbers[ends] = 0
        entities = np.concatenate([ends, np.flatnonzero(numbers)])
        numbers[entities] = np.arange(len(entities))
        subjects, predicates, objects = facts[rows].T
        return rows, entities, np.stack([numbers[subjects], predicates, numbers[objects]], axis=1)

    def distance(self, link: Ids) -> int | None:
        """The fewest facts, other than the link itself, that join its ends."""
        seen, frontier, own = np.zeros(self.graph.size, bool), link[:1], self.row(link)
        for length in range(1, self.graph.size):
            seen[frontier] = True
            arcs = self._arcs(frontier)
            heads = self.heads[arcs[~np.isin(self.rows[arcs], own)]]
            frontier = np.unique(heads[~seen[heads]])
            if link[2] in frontier or not len(frontier):
                return length if len(frontier) else None
        return None

    def around(self, link: Ids, settings: PathSettings, hops: int, reach: int) -> ComputationGraph:
        """The facts on short paths between a link's ends, and what else a model sees of the graph.

        That is ``hops`` steps around the ends and ``reach`` steps around every entity on a path.
        """
        ends, own, facts = link[[0, 2]], self.row(link), self.graph.facts
        limit = settings.max_length or 2 * hops
        tolls = np.where(self.degrees > (settings.max_degree or np.inf), np.inf, self.tolls)
        tolls[ends] = 0
        costs, least = np.full(len(facts), np.inf), np.full((2, limit, self.graph.size), np.inf)
        _walk_costs(self.starts, self.heads, self.rows, tolls, ends, least, costs)
        costs[own] = np.inf
        on_walks = np.flatnonzero(costs < np.inf)
        if len(on_walks) > settings.max_facts:
            # Thousands of walks may tie, so first make sure of whole paths.
            whole = self.over(link, on_walks, on_walks[:0], limit)
            for rank, path in enumerate(whole.paths(whole.tolls, settings.top)[0][::-1], 1):
                costs[on_walks[path // 2]] = -rank
            cheapest = np.argsort(costs[on_walks], kind="stable")[: settings.max_facts]
            on_walks = np.sort(on_walks[cheapest])
        core = on_walks[_k_core(facts[on_walks], self.graph.size, ends, settings.core)]
        masked = core if len(core) else on_walks

        radius = np.zeros(self.graph.size, np.int64)
        radius[facts[masked][:, [0, 2]]] = reach
        radius[ends] = max(hops, reach)
        context = self._context(radius, masked, own, settings.max_facts if settings.context else 0)
        return self.over(link, masked, context, limit)

    def over(self, link: Ids, masked: Ids, context: Ids, limit: int) -> ComputationGraph:
        """The computation graph of these rows."""
        rows, entities, local = self.part(link, np.concatenate([masked, context]))
        tails, heads = local[: len(masked), [0, 2]].ravel(), local[: len(masked), [2, 0]].ravel()
        tolls = self.tolls[entities[heads]] * (heads > TARGET)
        return ComputationGraph(rows, entities, local, len(masked), tails, heads, tolls, limit)

    def _context(self, radius: Ids, masked: Ids, own: Ids, budget: int) -> Ids:
        """Further facts within each entity's radius, the nearest first.

        Where they are too many, every kind of edge at an entity comes before a second of a kind.
        """
        taken = np.zeros(len(self.graph.facts), bool)
        taken[masked] = taken[own] = True
        found, on_paths = [masked[:0]], self.graph.facts[masked][:, [0, 2]]
        for level in range(radius.max(), 0, -1):
            arcs = self._arcs(np.flatnonzero(radius == level))
            arcs = arcs[~taken[self.rows[arcs]]]
            if len(arcs) > budget:
                arcs = arcs[np.argsort(self.repeats[arcs], kind="stable")[:budget]]
            found.append(np.unique(self.rows[arcs]))
            taken[found[-1]] = True
            budget -= len(found[-1])
            reached = on_paths[(radius[on_paths] == level).any(axis=1)].ravel()
            reached = np.concatenate([reached, self.heads[arcs]])
            radius[reached] = np.maximum(radius[reached], level - 1)
        return np.concatenate(found)

    def _arcs(self, entities: Ids) -> Ids:
        return ranges(self.starts[entities], self.degrees[entities])


@kernel()
def _walk_costs(
    starts: Ids,
    heads: Ids,
    rows: Ids,
    tolls: np.ndarray,
    ends: Ids,
    least: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Lower each fact's cost to the least tolls of a walk through it from end to end.

    ``least[side, k, v]``, infinite at first, becomes the least tolls from an end to v in k steps.
    """
    limit, size = least.shape[1], least.shape[2]
    for side in range(2):
        least[side, 0, ends[side]] = 0
        for k in range(1, limit):
            before, after = least[side, k - 1], least[side, k]
            for tail in range(size):
                if before[tail] < np.inf:
                    after[tail] = min(after[tail], before[tail])
                    for arc in range(starts[tail], starts[tail + 1]):
                        head = heads[arc]
                        if head != ends[1 - side]:
                            after[head] = min(after[head], before[tail] + tolls[head])
    for side in range(2):  # each end finds the facts in its own half of a walk
        for k in range((limit + 1 - side) // 2):
            near, far = least[side, k], least[1 - side, limit - 1 - k]
            for tail in range(size):
                if near[tail] < np.inf:
                    for arc in range(starts[tail], starts[tail + 1]):
                        costs[rows[arc]] = min(costs[rows[arc]], near[tail] + far[heads[arc]])


def _k_core(facts: Ids, size: int, ends: Ids, k: int) -> Ids:
    """The positions of the facts that are left when entities with fewer than k are peeled off."""
    kept = np.arange(len(facts))
    while True:
        pairs = facts[kept][:, [0, 2]]
        degrees = np.bincount(pairs.ravel(), minlength=size)
        degrees[ends] = k
        stay = (degrees[pairs] >= k).all(axis=1)
        if stay.all():
            return kept
        kept = kept[stay]
