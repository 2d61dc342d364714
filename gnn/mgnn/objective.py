"""The loss of one training step."""

import os
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.mgnn.candidates import sample_candidates
from kg2rules.gnn.mgnn.layer import indices
from kg2rules.gnn.mgnn.network import Context, Network, directed, features
from kg2rules.gnn.task import Task

X = eval(os.environ.get("X", "{}"))

BATCH = 32  # relation facts a step, each asked from both ends
_CANDIDATES = 48
_EXTRA_ANCHORS = 12
_EXTRA_OUTPUTS = 96
_CLASS_ENTITIES = 256
_HARMLESS = -3  # a logit; pushing the countless false facts below it only spoils the ranking
_ENTROPY = 0.25  # weight of the binary cross-entropy beside the ranking loss


class Objective:
    """Softmax loss over each query's answers, plus binary cross-entropy over all facts.

    The first ranks. The second makes a logit mean the share of such facts that the graph has, so
    that one threshold serves all queries. Both are estimated from weighted samples.
    """

    def __init__(self, network: Network, task: Task, seed: int, derived: CodedGraph | None) -> None:
        self.network, self.task, self.seed = network, task, seed
        self.graph, self.trusted = network.encode(task.graph), task.known
        if derived is not None:  # what the lessons derive does not count as false
            self.trusted = CodedGraph(task.graph.size, np.r_[task.known.facts, derived.facts])
        unary = task.positives[:, 1] >= network.relations
        self.links, self.members = np.flatnonzero(~unary), np.flatnonzero(unary)
        # Hiding an entity's only edge leaves nothing to go on, so such facts are not asked for.
        degrees = np.bincount(task.graph.facts[:, ::2].ravel(), minlength=task.graph.size)
        lone = (degrees[task.positives[:, ::2]].min(1) == 1) & (task.rows >= 0)
        self.asked = self.links[
            ~lone[self.links] | (lone[self.links].mean() > 0.5 if len(self.links) else False)
        ]
        self.outputs = np.flatnonzero(task.allowed[: network.relations, 0].repeat(2))
        self.classes = np.flatnonzero(task.allowed[network.relations :, 1])

    @property
    def colours(self) -> float:
        """The mean number of features of a vertex."""
        features = self.graph.features
        keys = features.target.astype(np.int64) << 32 | features.colour
        return max(1, np.count_nonzero(np.diff(keys, prepend=-1)) / len(features))

    def __call__(self, step: int) -> Tensor:
        """The loss on the batch of this step, which depends on the seed and the step alone."""
        task, rng = self.task, np.random.default_rng([self.seed, step])
        links = self._batch(self.asked, min(BATCH, len(self.asked) // 16 + 1), step)
        members = self._batch(self.members, min(4 * BATCH, len(self.members) // 16 + 1), step)
        keep = np.ones(len(task.graph.facts) + 1, bool)
        keep[task.rows[np.r_[links, members]]] = False
        context = self.network.context(self.graph.keeping(keep))
        loss = 0 * context.vertices.values[:1].sum()
        if len(links):
            loss = loss + self._relation_loss(context, task.positives[links], rng)
        if len(members):
            loss = loss + self._class_loss(context, task.positives[members], rng)
        return loss

    def _batch(self, pool: Ids, size: int, step: int) -> Ids:
        """Each pass through the pool has its own order."""
        if not len(pool):
            return pool
        epoch, at = divmod(step, len(pool) // size)
        return np.random.default_rng([self.seed, epoch, 1]).permutation(pool)[at * size :][:size]

    def _relation_loss(self, context: Context, facts: Ids, rng: np.random.Generator) -> Tensor:
        network, size = self.network, self.task.graph.size
        s, p, o = facts.T.astype(np.int64)
        outputs, targets, asked = np.r_[2 * p, 2 * p + 1], np.r_[o, s], 2 * len(facts)
        anchors = np.r_[s, o, rng.integers(size, size=_EXTRA_ANCHORS)]
        anchor, entity, weight = self._candidates(context, anchors, outputs, rng)
        keys = np.r_[np.arange(asked) * size + targets, anchor * size + entity]
        keys, first, row = np.unique(keys, return_index=True, return_inverse=True)
        weight, true = np.r_[np.zeros(asked, np.float32), weight][first], row[:asked]
        anchor, entity = np.divmod(keys, size)
        inputs = features(network.pair_blocks(context, anchors, anchor, entity))
        possible = network.possible(context, anchors[anchor], entity)
        weight, end = weight * possible, np.searchsorted(anchor, asked)

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values.astype(np.float32)).to(inputs.device)

        # The queries of the batch: the hidden answer against its rivals.
        query, a, b = anchor[:end], anchors[anchor[:end]], entity[:end]
        logits = network.relation_readout.each(inputs[:end], outputs[query])
        rivals = tensor(weight[:end] * self._false(a, outputs[query], b))
        answer, counted = logits[indices(true, logits)], tensor(possible[true])
        at = indices(query, logits)
        odds = rivals * (logits - answer.index_select(0, at)).clamp(max=40).exp()
        ranking = counted @ torch.zeros_like(answer).index_add(0, at, odds).log1p()
        doubted = ~self.trusted.holds(directed(a, outputs[query], b))
        answers = np.maximum(self._answers(anchors[:asked], outputs), 1)
        entropy = counted @ softplus(-answer) + (
            rivals * tensor(doubted / answers[query])
        ) @ softplus(logits)

        # Queries that have no answer, from anchors drawn evenly.
        chosen = rng.permutation(self.outputs)[:_EXTRA_OUTPUTS]
        empty = self._answers(anchors[asked:, None], chosen)[anchor[end:] - asked] == 0
        table = network.relation_readout.table(inputs[end:], chosen)
        row, column = np.nonzero(empty & (table > _HARMLESS).cpu().numpy())
        cells = anchors[anchor[end:]][row], chosen[column], entity[end:][row]
        wrong = weight[end:][row] * self._false(*cells) * ~self.trusted.holds(directed(*cells))
        share = size / _EXTRA_ANCHORS * len(self.outputs) / len(chosen) / (2 * len(self.links))
        unasked = (
            share * tensor(wrong) @ softplus(table[indices(row, table), indices(column, table)])
        )
        return ranking / asked + X.get("bce", _ENTROPY) * (
            entropy / asked + X.get("un", 0.5) * unasked
        )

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
            prior = (weights[indices(outputs, weights)] @ context.vertices.values.T).softmax(1)
            prior = torch.cat([prior, prior.mean(0).expand(_EXTRA_ANCHORS, -1)]).cpu().numpy()
        return sample_candidates(
            context.links, anchors, prior, shape.depth, X.get("K", _CANDIDATES), rng
        )

    def _false(self, a: Ids, outputs: Ids, b: Ids) -> np.ndarray:
        """Whether each answer could be predicted, and is not known to be true."""
        facts = directed(a, outputs, b)
        return self.task.allowed[outputs // 2, (a == b).astype(int)] & ~self.task.known.holds(facts)

    def _answers(self, anchors: Ids, outputs: Ids) -> Ids:
        """How many positives answer each query."""
        keys = anchors * 2 * self.network.relations + outputs
        return np.searchsorted(self._queries, keys, "right") - np.searchsorted(self._queries, keys)

    @cached_property
    def _queries(self) -> Ids:
        s, p, o = self.task.positives[self.links].T.astype(np.int64)
        outputs = 2 * self.network.relations
        return np.sort(np.r_[s * outputs + 2 * p, o * outputs + 2 * p + 1])

    def _class_loss(self, context: Context, facts: Ids, rng: np.random.Generator) -> Tensor:
        size, asked, relations = self.task.graph.size, len(facts), self.network.relations
        others = rng.permutation(size)[:_CLASS_ENTITIES]
        entities = np.r_[facts[:, 0], others]
        states = context.vertices.at(entities).gather()
        logits = self.network.class_readout.table(states, self.classes)
        cells = np.broadcast_arrays(entities[:, None], self.classes + relations, entities[:, None])
        known = self.trusted.holds(np.stack(cells, 2).reshape(-1, 3)).reshape(logits.shape)
        false = torch.from_numpy(~known).to(logits.device)
        column = indices(np.searchsorted(self.classes, facts[:, 1] - relations), logits)
        answer = logits[:asked].gather(1, column[:, None])
        ranking = (false[:asked] * (logits[:asked] - answer).clamp(max=40).exp()).sum(1).log1p()
        wrong = (false[asked:] * softplus(logits[asked:])).sum() * size / len(others)
        entropy = softplus(-answer).mean() + wrong / len(self.members)
        return _ENTROPY * (ranking.mean() + 2 * entropy)
