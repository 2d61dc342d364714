"""Quality of rankings and of yes-or-no answers."""

import numpy as np

from kg2rules.encoders.coloured import entity_edges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.gnn.predictor import Scorer

PROTOCOL = (
    "Each fact is asked for its subject and for its object, among all entities of the graph "
    "(a class fact: for its class, among all classes). Other known answers are filtered out, "
    "and a tie gets the mean rank."
)
_CELLS = 4_000_000


def ranks(scorer: Scorer, vocabulary: Vocabulary, facts: Ids, known: Ids) -> np.ndarray:
    """Filtered ranks, 1 + #better + #equal / 2: two for each relation fact, one for a class fact.

    Answers in the scorer's graph, in ``facts`` and in ``known`` do not compete.
    """
    relations, size = len(vocabulary.relations), scorer.graph.size
    answers = entity_edges(
        CodedGraph(size, np.concatenate([scorer.graph.facts, facts, known])), relations
    )
    found = [np.empty(0)]
    s, p, o = facts[facts[:, 1] < relations].T
    queries = np.stack([np.r_[s, o], np.r_[2 * p, 2 * p + 1], np.r_[o, s]])
    order = np.argsort(queries[0], kind="stable")  # so that queries of one anchor share its work
    batch = min(512, _CELLS // max(size, 1) + 1)
    for first in range(0, queries.shape[1], batch):
        anchors, outputs, targets = queries[:, order[first : first + batch]]
        table = scorer.candidates(anchors, outputs // 2, outputs % 2)
        edges = answers.into(anchors)
        given = edges.colour == outputs[edges.target] ^ 1
        found.append(_ranks(table, targets, edges.target[given], edges.source[given]))
    found = [np.concatenate(found)[np.argsort(order)]]
    members, classes = facts[facts[:, 1] >= relations], np.arange(relations, vocabulary.heads)
    batch = 50_000 // max(len(classes), 1) + 1
    for first in range(0, len(members), batch):
        entities, wanted, _ = members[first : first + batch].T
        asked = np.stack(np.broadcast_arrays(entities[:, None], classes, entities[:, None]), 2)
        table = scorer.outputs(asked.reshape(-1, 3)).reshape(len(entities), -1)
        edges = answers.into(entities)
        column = edges.colour - 2 * relations
        given = (column >= 0) & (column < len(classes))
        found.append(_ranks(table, wanted - relations, edges.target[given], column[given]))
    return np.concatenate(found)


def _ranks(table: Ids, targets: Ids, known_rows: Ids, known_columns: Ids) -> np.ndarray:
    wanted = table[np.arange(len(table)), targets][:, None]
    table[known_rows, known_columns] = Scorer.NEVER - 1
    return 1 + (table > wanted).sum(1) + (table == wanted).sum(1) / 2


def ranking_quality(found: np.ndarray) -> dict[str, float]:
    """Mean reciprocal rank, and the shares of ranks of at most 1, 3 and 10."""
    hits = {f"hits@{k}": float(np.mean(found <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / found)), **hits}


def classification_quality(positives: Ids, negatives: Ids, cutoff: int) -> dict[str, float]:
    """From the outputs of true and of false facts; a fact is predicted from ``cutoff`` on."""
    from sklearn import metrics

    outputs = np.r_[positives, negatives]
    true, said = np.arange(len(outputs)) < len(positives), outputs >= cutoff
    return {
        "precision": float(metrics.precision_score(true, said, zero_division=0)),
        "recall": float(metrics.recall_score(true, said)),
        "accuracy": float(metrics.accuracy_score(true, said)),
        "f1": float(metrics.f1_score(true, said, zero_division=0)),
        "average_precision": float(metrics.average_precision_score(true, outputs)),
        "roc_auc": float(metrics.roc_auc_score(true, outputs)),
    }
