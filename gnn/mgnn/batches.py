"""What each training step asks. It depends on the seed and the step alone, not on the weights."""

from typing import NamedTuple

import numpy as np

from kg2rules.encoders.coloured import ColouredGraph, Edges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.mgnn.candidates import Candidates, Sample, sample_linked
from kg2rules.gnn.mgnn.network import Network, asked_from_both_ends, directed
from kg2rules.gnn.task import Task

Array = np.ndarray

BATCH = 32  # relation facts a step, each asked from both ends
MAX_DEGREE = 2000  # a step sees about so many facts of a larger hub
_MAX_REPEATS = 6
_EXTRA_ANCHORS, _EXTRA_OUTPUTS = 12, 48
_CLASS_ENTITIES = 256


class Queries(NamedTuple):
    """K sampled pairs. The first M are of queries, and the rest of random anchors."""

    anchors: Ids
    sample: Sample
    possible: Array  # (K,) whether the encoding has outputs for the pair
    outputs: Ids  # (M,)
    rivals: Array  # (M,) how many wrong answers each stands for
    false: Array  # (M,) the same, shared among a query's answers, and 0 if lessons derive it
    others: Ids  # outputs to ask of all the pairs


class Members(NamedTuple):
    """The entities of hidden class facts, and then some drawn evenly."""

    entities: Ids
    columns: Ids  # of each hidden class among the classes
    false: Array  # (entities, classes)


class Batch(NamedTuple):
    """The graph without the hidden facts, and the questions for those."""

    graph: ColouredGraph
    links: Edges
    queries: Queries | None
    members: Members | None


class Batches:
    """Facts that are ``derived`` by lessons still compete as answers, but do not count as false."""

    def __init__(self, network: Network, task: Task, seed: int, derived: CodedGraph | None) -> None:
        self.network, self.task, self.seed = network, task, seed
        self.graph, self.trusted = network.encode(task.graph), task.known
        if derived is not None:
            self.trusted = CodedGraph(task.graph.size, np.r_[task.known.facts, derived.facts])
        unary = task.positives[:, 1] >= network.relations
        self.asked = _Passes(_asked(task, np.flatnonzero(~unary)), BATCH, seed)
        self.members = _Passes(np.flatnonzero(unary), 4 * BATCH, seed)
        self.outputs = np.flatnonzero(task.allowed[: network.relations, 0].repeat(2))
        self.classes = np.flatnonzero(task.allowed[network.relations :, 1])
        chances = MAX_DEGREE / task.degrees[task.graph.facts[:, ::2]].max(1)
        self._at_hubs, self._chances = np.flatnonzero(chances < 1), chances[chances < 1]
        anchors, outputs, answers = asked_from_both_ends(task.positives[~unary])
        self.answered = np.sort(anchors * 2 * network.relations + outputs)
        typical = np.c_[outputs, answers]
        self._candidates = Candidates(
            task.graph.size, 2 * network.relations, typical, network.shape.depth
        )

    @property
    def colours(self) -> float:
        """The mean number of features of a vertex."""
        return max(1.0, len(self.graph.features.fans.colour) / len(self.graph.features))

    def __call__(self, step: int) -> Batch:
        task, rng = self.task, np.random.default_rng([self.seed, step])
        asked, members = self.asked.at(step), self.members.at(step)
        keep = np.ones(len(task.graph.facts) + 1, bool)  # the last stands for row -1
        keep[self._at_hubs] = rng.random(len(self._at_hubs)) < self._chances
        keep[task.rows[np.r_[asked, members]]] = False
        if task.asks_unlinked:
            keep[task.joining(task.positives[asked])[1]] = False
        links = self.network.links(graph := self.graph.keeping(keep))
        return Batch(
            graph,
            links,
            self._queries(graph, links, task.positives[asked], rng) if len(asked) else None,
            self._members(task.positives[members], rng) if len(members) else None,
        )

    def _queries(
        self, graph: ColouredGraph, links: Edges, facts: Ids, rng: np.random.Generator
    ) -> Queries:
        """One pass serves the batch's queries, whose anchors tend to be hubs, and random ones."""
        size, (anchors, outputs, targets) = graph.entities, asked_from_both_ends(facts)
        asked, anchors = len(anchors), np.r_[anchors, rng.integers(size, size=_EXTRA_ANCHORS)]
        outputs = np.r_[outputs, rng.choice(outputs, _EXTRA_ANCHORS)]
        if self.network.anchored:
            sample = self._candidates.sample(links, anchors, outputs, targets, rng)
        else:
            sample = sample_linked(graph, anchors, targets, rng)
        a, b = anchors[sample.anchor], sample.entity
        possible = self.network.possible(graph, a, b)
        weight, own = possible / sample.chances, slice(np.searchsorted(sample.anchor, asked))
        cells = a[own], outputs[sample.anchor[own]], b[own]
        rivals = weight[own] * self.false(*cells, self.task.known)
        false = weight[own] * self.false(*cells, self.trusted) / self.answers(*cells[:2])
        others = rng.permutation(self.outputs)[:_EXTRA_OUTPUTS]
        return Queries(anchors, sample, possible, cells[1], rivals, false, others)

    def _members(self, facts: Ids, rng: np.random.Generator) -> Members:
        entities = np.r_[facts[:, 0], rng.permutation(self.task.graph.size)[:_CLASS_ENTITIES]]
        classes = self.classes + self.network.relations
        cells = np.broadcast_arrays(entities[:, None], classes, entities[:, None])
        true = self.trusted.holds(np.stack(cells, 2).reshape(-1, 3)).reshape(len(entities), -1)
        return Members(entities, np.searchsorted(classes, facts[:, 1]), ~true)

    def false(self, a: Ids, outputs: Ids, b: Ids, true: CodedGraph) -> Array:
        """Whether each answer could be predicted, and is not among the true facts."""
        allowed = self.task.allowed[outputs // 2, (a == b).astype(int)]
        return allowed & ~true.holds(directed(a, outputs, b))

    def answers(self, anchors: Ids, outputs: Ids) -> Ids:
        """How many positives answer each query."""
        keys = anchors * 2 * self.network.relations + outputs
        return np.searchsorted(self.answered, keys, "right") - np.searchsorted(self.answered, keys)


class _Passes:
    """Batches of at most a sixteenth of the pool. Each pass through it has its own order."""

    def __init__(self, pool: Ids, most: int, seed: int) -> None:
        self.pool, self.size, self.seed = pool, min(most, len(pool) // 16 + 1), seed
        self._shuffled = -1, pool

    def __len__(self) -> int:
        return len(self.pool)

    def at(self, step: int) -> Ids:
        count, at = divmod(step, max(len(self) // self.size, 1))
        if self._shuffled[0] != count:
            rng = np.random.default_rng([self.seed, count, 1])
            self._shuffled = count, rng.permutation(self.pool)
        return self._shuffled[1][at * self.size :][: self.size]


def _asked(task: Task, links: Ids) -> Ids:
    """The positives that one pass asks for.

    Hiding an entity's only edge leaves nothing to go on, so such facts are left out, unless most
    are like that. Rare relations come up several times: a new graph may be full of them.
    """
    if not len(links):
        return links
    lone = (task.degrees[task.positives[links, ::2]].min(1) == 1) & (task.rows[links] >= 0)
    links = links if lone.mean() > 0.5 else links[~lone]
    counts = np.bincount(task.positives[links, 1])[task.positives[links, 1]]
    repeats = np.sqrt(counts.mean() / counts).round().clip(1, _MAX_REPEATS)
    return np.repeat(links, repeats.astype(int))
