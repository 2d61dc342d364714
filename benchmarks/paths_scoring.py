"""Judging masks and paths against the truth, and against the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.stats import rankdata

from benchmarks.paths_data import Chain
from kg2rules.encoders.graph import Graph, Ids, Triple
from kg2rules.explain.paths.adapters import Adapter


@dataclass
class Answer:
    """What a method says of a link. Arc 2i is the whole graph's fact i, and 2i + 1 its reverse."""

    paths: list[Ids]  # arcs
    mask: np.ndarray | None = None  # a weight per arc


class Judge:
    """Knows one model on one graph."""

    def __init__(self, model: Adapter, graph: Graph) -> None:
        self.model, self.ids, self.facts = model, graph.entity_ids, model.graph.facts
        self.rows = {tuple(fact): row for row, fact in enumerate(self.facts.tolist())}
        self.is_edge = self.facts[:, 0] != self.facts[:, 2]
        ones = np.ones(len(self.facts))
        self.adjacency = coo_array((ones, self.facts[:, [0, 2]].T), (len(self.ids),) * 2).tocsr()

    def code(self, fact: Triple) -> Ids:
        relation = self.model.vocabulary.ids["relation", fact[1]]
        return np.array([self.ids[fact[0]], relation, self.ids[fact[2]]])

    def arcs(self, link: Ids, chain: Chain) -> Ids:
        """The arcs along which a chain of facts leads away from the link's subject."""
        at, arcs = link[0], []
        for s, r, o in map(self.code, chain):
            arcs.append(2 * self.rows[s, r, o] + (at != s))
            at = o if at == s else s
        return np.array(arcs)

    def logit(self, link: Ids, deleted: Sequence[Ids] = ()) -> float:
        """The logit on the whole graph, with the facts of some paths really deleted."""
        facts = np.delete(self.facts, [arc // 2 for path in deleted for arc in path], axis=0)
        with torch.no_grad():
            logit = self.model.logit(np.arange(len(self.ids)), facts, link)
            return logit(torch.ones(len(facts), 2)).item()

    def computation_graph(self, link: Ids) -> Ids:
        """As in the paper: the rows of all edges among the entities within two steps of an end."""
        near = dijkstra(self.adjacency, False, link[[0, 2]], unweighted=True, min_only=True) <= 2
        return np.flatnonzero(near[self.facts[:, 0]] & near[self.facts[:, 2]] & self.is_edge)

    def figures(self, link: Ids, answer: Answer, truth: list[Chain]) -> dict[str, float]:
        """Ties count as half in the AUC, and against the method in the hit rate."""
        true = [self.arcs(link, chain) for chain in truth]
        whole = self.logit(link)
        figures = {
            "first_true": any(np.array_equal(path, t) for path in answer.paths[:1] for t in true),
            "drop_1": whole - self.logit(link, answer.paths[:1]),
            "drop_5": whole - self.logit(link, answer.paths[:5]),
        }
        if answer.mask is None:
            return figures
        arcs = (2 * self.computation_graph(link)[:, None] + [0, 1]).ravel()
        colours = 2 * self.facts[arcs // 2, 1] + arcs % 2
        positive, weights = np.isin(arcs, np.concatenate(true)), answer.mask[arcs]
        alike = np.isin(colours, colours[positive])
        return figures | {
            "auc": roc_auc(positive[alike], weights[alike]),
            "auc_all": roc_auc(positive, weights),
            "hit_10": any((weights >= answer.mask[path].min()).sum() <= 10 for path in true),
        }


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float:
    count = positive.sum()
    return (rankdata(scores)[positive].sum() - count * (count + 1) / 2) / count / (~positive).sum()
