"""The loss of one training step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.mgnn.candidates import sample_candidates
from kg2rules.gnn.mgnn.network import Context, Network, directed, features
from kg2rules.gnn.mgnn.propagation import indices
from kg2rules.gnn.task import Task

BATCH = 32  # relation facts a step, each asked from both ends
MAX_DEGREE = 2000  # a step sees about so many facts of a larger hub
_CANDIDATES = 48
_MAX_REPEATS = 6
_EXTRA_ANCHORS = 12
_EXTRA_OUTPUTS = 96
_EXTRA_CELLS = 4000
_CLASS_ENTITIES = 256
_HARMLESS = -3  # a logit; pushing the countless false facts below it only spoils the ranking
_ENTROPY = 0.25  # weight of the binary cross-entropy beside the ranking loss
_UNANSWERED = 0.06  # and of that on queries without an answer


class _Sample(NamedTuple):
    """K sampled pairs (a, b)."""

    query: Ids  # the position of a among the anchors
    a: Ids
    b: Ids
    weight: np.ndarray  # how many pairs each stands for
    inputs: Tensor  # (K, features) of the readout


class Objective:
    """Softmax loss over each query's answers, plus binary cross-entropy over all facts.

    The first ranks. The second makes a logit mean the share of such facts that the graph has, so
    that one threshold serves all queries. Both are estimated from weighted samples. Facts that are
    ``derived`` by lessons still compete in the ranking, but do not count as false.
    """

    def __init__(self, network: Network, task: Task, seed: int, derived: CodedGraph | None) -> None:
        self.network, self.task, self.seed = network, task, seed
        self.graph, self.trusted = network.encode(task.graph), task.known
        if derived is not None:
            self.trusted = CodedGraph(task.graph.size, np.r_[task.known.facts, derived.facts])
        unary = task.positives[:, 1] >= network.relations
        self.links, self.members = _asked(task, np.flatnonzero(~unary)), np.flatnonzero(unary)
        self.outputs = np.flatnonzero(task.allowed[: network.relations, 0].repeat(2))
        self.classes = np.flatnonzero(task.allowed[network.relations :, 1])
        chances = MAX_DEGREE / task.degrees[task.graph.facts[:, ::2]].max(1)
        self._at_hubs, self._chances = np.flatnonzero(chances < 1), chances[chances < 1]
        anchors, outputs, _ = _queries(task.positives[~unary])
        self._answered = np.sort(anchors * 2 * network.relations + outputs)

    @property
    def colours(self) -> float:
        """The mean number of features of a vertex."""
        features = self.graph.features
        keys = features.target.astype(np.int64) << 32 | features.colour
        return max(1.0, float(np.count_nonzero(np.diff(keys, prepend=-1)) / len(features)))

    def __call__(self, step: int) -> Tensor:
        """The loss on the batch of this step, which depends on the seed and the step alone."""
        task, rng = self.task, np.random.default_rng([self.seed, step])
        links, members = (
            self._batch(self.links, BATCH, step),
            self._batch(self.members, 4 * BATCH, step),
        )
        keep = np.ones(len(task.graph.facts) + 1, bool)  # the last stands for row -1
        if len(self._at_hubs):
            keep[self._at_hubs] = rng.random(len(self._at_hubs)) < self._chances
        keep[task.rows[np.r_[links, members]]] = False
        context = self.network.context(self.graph.keeping(keep))
        parts = [(self._relation_loss, links), (self._class_loss, members)]
        return torch.stack(
            [loss(context, task.positives[at], rng) for loss, at in parts if len(at)]
        ).sum()

    def _batch(self, pool: Ids, most: int, step: int) -> Ids:
        """At most a sixteenth of the pool. Each pass through it has its own order."""
        if not len(pool):
            return pool
        size = min(most, len(pool) // 16 + 1)
        epoch, at = divmod(step, len(pool) // size)
        return np.random.default_rng([self.seed, epoch, 1]).permutation(pool)[at * size :][:size]

    def _relation_loss(self, context: Context, facts: Ids, rng: np.random.Generator) -> Tensor:
        """One pass serves the batch's queries, whose anchors tend to be hubs, and random ones."""
        size, (anchors, outputs, targets) = self.task.graph.size, _queries(facts)
        asked, anchors = len(anchors), np.r_[anchors, rng.integers(size, size=_EXTRA_ANCHORS)]
        query, b, weight = self._candidates(context, anchors, outputs, rng)
        keys = np.r_[np.arange(asked) * size + targets, query * size + b]
        keys, first, row = np.unique(keys, return_index=True, return_inverse=True)
        query, b = np.divmod(keys, size)
        possible = self.network.possible(context, anchors[query], b)
        weight = np.r_[np.zeros(asked), weight][first] * possible
        inputs = features(self.network.pair_blocks(context, anchors, query, b))
        sample = _Sample(query, anchors[query], b, weight, inputs)
        rivals = _Sample._make(column[: np.searchsorted(query, asked)] for column in sample)
        answered = self._answered_loss(rivals, outputs, row[:asked], possible[row[:asked]])
        return answered / asked + _UNANSWERED * self._unanswered_loss(sample, rng) / len(anchors)

    def _answered_loss(
        self, sample: _Sample, outputs: Ids, true: Ids, possible: np.ndarray
    ) -> Tensor:
        """Each query's hidden answer, in the sample's rows ``true``, against its rivals."""
        outputs = outputs[sample.query]
        logits = self.network.relation_readout.each(sample.inputs, outputs)
        answer, query = logits[indices(true, logits)], indices(sample.query, logits)
        rivals = sample.weight * self._false(sample.a, outputs, sample.b, self.task.known)
        odds = _like(rivals, logits) * (logits - answer.index_select(0, query)).clamp(max=40).exp()
        ranking = torch.zeros_like(answer).index_add(0, query, odds).log1p()
        false = sample.weight * self._false(sample.a, outputs, sample.b, self.trusted)
        false /= self._answers(sample.a, outputs)  # a query comes up once for each answer
        right = _like(possible, logits) @ (ranking + _ENTROPY * softplus(-answer))
        return right + _ENTROPY * _like(false, logits) @ softplus(logits)

    def _unanswered_loss(self, sample: _Sample, rng: np.random.Generator) -> Tensor:
        """The cross-entropy of queries that have no answer, for each query that has one."""
        readout, outputs = (
            self.network.relation_readout,
            rng.permutation(self.outputs)[:_EXTRA_OUTPUTS],
        )
        with torch.no_grad():
            cells = np.argwhere((readout.table(sample.inputs, outputs) > _HARMLESS).cpu().numpy())
        stride = len(cells) // _EXTRA_CELLS + 1
        row, column = cells[::stride].T
        a, output, b = sample.a[row], outputs[column], sample.b[row]
        false = self._false(a, output, b, self.trusted) & (self._answers(a, output) == 0)
        share = (
            stride * self.task.graph.size * len(self.outputs) / len(outputs) / len(self._answered)
        )
        logits = readout.each(sample.inputs.index_select(0, indices(row, sample.inputs)), output)
        return _like(sample.weight[row] * false * share, logits) @ softplus(logits)

    def _candidates(
        self, context: Context, anchors: Ids, outputs: Ids, rng: np.random.Generator
    ) -> tuple[Ids, Ids, np.ndarray]:
        shape = self.network.shape
        if shape.encoding == "pairs":
            anchor, entity = context.graph.linked(anchors)
            chance = np.minimum(1, _CANDIDATES / np.bincount(anchor, minlength=1)[anchor])
            keep = rng.random(len(anchor)) < chance
            return anchor[keep], entity[keep], 1 / chance[keep]
        with torch.no_grad():
            weights = self.network.relation_readout.weight[:, shape.width : 2 * shape.width]
            logits = weights[indices(outputs, weights)] @ context.vertices.values.T
            prior = logits.softmax(1)
            prior = torch.cat([prior, prior.mean(0).expand(_EXTRA_ANCHORS, -1)])
        return sample_candidates(
            context.links, anchors, prior.cpu().numpy(), shape.depth, _CANDIDATES, rng
        )

    def _false(self, a: Ids, outputs: Ids, b: Ids, true: CodedGraph) -> np.ndarray:
        """Whether each answer could be predicted, and is not among the true facts."""
        allowed = self.task.allowed[outputs // 2, (a == b).astype(int)]
        return allowed & ~true.holds(directed(a, outputs, b))

    def _answers(self, anchors: Ids, outputs: Ids) -> Ids:
        """How many positives answer each query."""
        keys = anchors * 2 * self.network.relations + outputs
        return np.searchsorted(self._answered, keys, "right") - np.searchsorted(
            self._answered, keys
        )

    def _class_loss(self, context: Context, facts: Ids, rng: np.random.Generator) -> Tensor:
        """Each hidden class against the entity's other classes; and entities drawn evenly."""
        size, asked, relations = self.task.graph.size, len(facts), self.network.relations
        others = rng.permutation(size)[:_CLASS_ENTITIES]
        entities = np.r_[facts[:, 0], others]
        logits = self.network.class_readout.table(
            context.vertices.at(entities).gather(), self.classes
        )
        cells = np.broadcast_arrays(entities[:, None], self.classes + relations, entities[:, None])
        true = self.trusted.holds(np.stack(cells, 2).reshape(-1, 3))
        false = _like(~true, logits).view_as(logits)
        column = indices(np.searchsorted(self.classes, facts[:, 1] - relations), logits)
        answer = logits[:asked].gather(1, column[:, None])
        ranking = (false[:asked] * (logits[:asked] - answer).clamp(max=40).exp()).sum(1).log1p()
        wrong = (false[asked:] * softplus(logits[asked:])).sum() * size / len(others)
        entropy = softplus(-answer).mean() + wrong / len(self.members)
        return _ENTROPY * (ranking.mean() + 2 * entropy)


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
    return np.repeat(
        links, np.sqrt(counts.mean() / counts).round().clip(1, _MAX_REPEATS).astype(int)
    )


def _queries(facts: Ids) -> tuple[Ids, Ids, Ids]:
    """The anchor, output and answer of each fact, asked from either end."""
    s, p, o = facts.T.astype(np.int64)
    return np.r_[s, o], np.r_[2 * p, 2 * p + 1], np.r_[o, s]


def _like(values: np.ndarray, other: Tensor) -> Tensor:
    return torch.from_numpy(values).to(other)
