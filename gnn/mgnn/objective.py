"""The loss of one training step: softmax over each query's answers, plus binary cross-entropy.

The first ranks. The second makes a logit mean the share of such facts that the graph has, so that
one threshold serves all queries. Both are estimated from weighted samples.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kg2rules.gnn.mgnn.batches import Batch, Batches, Members, Queries
from kg2rules.gnn.mgnn.network import Context
from kg2rules.gnn.mgnn.propagation import gather, indices
from kg2rules.gnn.mgnn.readout import Reading

_LOOKUPS = 3  # about what those add to the logit of a likely answer
_HARMLESS = -5  # a logit; pushing the countless false facts below it only spoils the ranking
_EXTRA_CELLS = 1500
_ENTROPY = 0.1  # weight of the binary cross-entropy beside the ranking loss
_UNANSWERED = 0.02  # and of that on queries without an answer
_CLASSES = 0.25


def batch_loss(batches: Batches, batch: Batch) -> Tensor:
    """Of the network that the batches are for."""
    context = batches.network.context(batch.graph, links=batch.links)
    losses = [_relation_loss(batches, context, batch.queries)] if batch.queries else []
    losses += [_class_loss(batches, context, batch.members)] if batch.members else []
    return sum(losses[1:], losses[0])


def _relation_loss(batches: Batches, context: Context, queries: Queries) -> Tensor:
    network, sample, own = batches.network, queries.sample, len(queries.outputs)
    if sample.cone:
        reading = network.read_cone(context, queries.anchors, sample.cone)
    else:
        reading = network.read_pairs(context, queries.anchors, sample.anchor, sample.entity)
    rows, outputs, unanswered = _unanswered(batches, queries, reading)
    reading = reading.at(np.r_[np.arange(own), rows])
    logits = network.relation_readout.sums(reading, np.r_[queries.outputs, outputs])
    answer, query = gather(logits, sample.answers), sample.anchor[:own]
    odds = (logits[:own] - gather(answer, query)).clamp(max=40).exp()
    odds = odds * _like(queries.rivals, logits)
    ranking = torch.zeros_like(answer).index_add(0, indices(query, logits), odds).log1p()
    shares = _like(queries.possible[sample.answers] / len(answer), logits)
    right = shares @ (ranking + _ENTROPY * softplus(-answer))
    wrong = _like(_ENTROPY * queries.false / len(answer), logits) @ softplus(logits[:own])
    needless = _like(_UNANSWERED * unanswered, logits) @ softplus(logits[own:].clamp(min=_HARMLESS))
    return right + wrong + needless


@torch.no_grad()
def _unanswered(batches: Batches, queries: Queries, reading: Reading) -> tuple[np.ndarray, ...]:
    """Rows, outputs and weights of the likely false answers to queries that have none.

    The weights give their number for each query that has an answer.
    """
    table = batches.network.relation_readout.table(reading._replace(lookups=[]), queries.others)
    chances = (table + _LOOKUPS).sigmoid_().square_().cpu().numpy().ravel()
    chances = np.minimum(1, chances * (_EXTRA_CELLS / (chances.sum() + 1)))
    cells = np.searchsorted(sums := chances.cumsum(dtype=float), np.arange(0.5, sums[-1]))
    sample, (rows, column) = queries.sample, np.divmod(cells, len(queries.others))
    a, outputs = queries.anchors[sample.anchor[rows]], queries.others[column]
    false = batches.false(a, outputs, sample.entity[rows], batches.trusted)
    false &= batches.answers(a, outputs) == 0
    every = batches.task.graph.size * len(batches.outputs) / len(batches.answered)
    seen = len(queries.others) * len(queries.anchors) * sample.chances[rows] * chances[cells]
    weights = queries.possible[rows] * every / seen
    return rows[false], outputs[false], weights[false]


def _class_loss(batches: Batches, context: Context, members: Members) -> Tensor:
    """Each hidden class against the entity's other classes; and entities drawn evenly."""
    network, asked = batches.network, len(members.columns)
    reading = network.read_entities(context, members.entities)
    logits = network.class_readout.table(reading, batches.classes)
    false = _like(members.false, logits)
    answer = logits[:asked].gather(1, indices(members.columns, logits)[:, None])
    ranking = (false[:asked] * (logits[:asked] - answer).clamp(max=40).exp()).sum(1).log1p()
    wrong = (false[asked:] * softplus(logits[asked:])).sum(1).mean() * batches.task.graph.size
    entropy = softplus(-answer).mean() + wrong / len(batches.members)
    return _CLASSES * (ranking.mean() + 2 * entropy)


def _like(values: np.ndarray, other: Tensor) -> Tensor:
    return torch.from_numpy(values).to(other)
