"""What the path explainer is compared with. Each baseline maps a coded link to an ``Answer``."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, softplus

from benchmarks.paths_scoring import Answer, Judge
from kg2rules.encoders.graph import Ids
from kg2rules.explain.paths.computation_graph import Neighbours
from kg2rules.explain.paths.search import SOURCE, TARGET

Method = Callable[[Ids], Answer]
TOP, LIMIT = 5, 5  # paths, and facts per path


class _Around:
    """The paper's computation graph of a link, unpruned."""

    def __init__(self, judge: Judge, neighbours: Neighbours, link: Ids) -> None:
        rows = judge.computation_graph(link)
        self.graph = neighbours.over(link, rows, rows[:0], LIMIT)
        self.judge, self.relation, self.size = judge, link[1], 2 * len(rows)
        self.arcs = (2 * rows[:, None] + [0, 1]).ravel()

    def objective(self) -> Callable[[Tensor], Tensor]:
        """The prediction loss + 1e-5 * sum(w) + 0.1 * mean entropy(w), from a weight per arc."""
        link = np.array([SOURCE, self.relation, TARGET])
        logit = self.judge.model.logit(self.graph.entities, self.graph.facts, link)
        unary = torch.ones(len(self.graph.facts) - self.graph.masked, 2)

        def loss(w: Tensor) -> Tensor:
            prediction = softplus(-logit(torch.cat([w.view(-1, 2), unary]))).sum()
            inside = w.clamp(1e-6, 1 - 1e-6)
            return prediction + 1e-5 * w.sum() + 0.1 * binary_cross_entropy(inside, inside)

        return loss

    def paths(self, costs: np.ndarray) -> list[Ids]:
        return [self.arcs[path] for path in self.graph.paths(costs, TOP)[0]]

    def answer(self, logits: Tensor) -> Answer:
        """A mask, and the paths with the greatest product of its weights."""
        logits, mask = logits.detach().double(), np.zeros(2 * len(self.judge.facts))
        mask[self.arcs] = logits.sigmoid().numpy()
        return Answer(self.paths(softplus(-logits).numpy()), mask)


def blind(judge: Judge) -> Method:
    """The cheapest paths by log degree alone, with edges ranked by their best path."""
    neighbours = Neighbours(judge.model.graph)

    def explain(link: Ids) -> Answer:
        around = _Around(judge, neighbours, link)
        paths, mask = around.paths(around.graph.tolls), np.zeros(2 * len(judge.facts))
        for rank, path in enumerate(reversed(paths), 1):
            mask[path] = rank
        return Answer(paths, mask)

    return explain


def gnn_explainer(judge: Judge) -> Method:
    """GNNExplainer (Ying et al., 2019) for links: a free mask, 100 Adam steps at 0.001."""
    neighbours = Neighbours(judge.model.graph)

    def explain(link: Ids) -> Answer:
        around = _Around(judge, neighbours, link)
        noise = torch.randn(around.size, generator=torch.Generator().manual_seed(0))
        logits = (noise * (2 / len(around.graph.entities)) ** 0.5).requires_grad_()
        loss, optimiser = around.objective(), torch.optim.Adam([logits], 0.001)
        for _ in range(100):
            optimiser.zero_grad()
            loss(logits.sigmoid()).backward()
            optimiser.step()
        return around.answer(logits)

    return explain


def pg_explainer(judge: Judge, vectors: Tensor, links: list[Ids], epochs: int = 10) -> Method:
    """PGExplainer (Luo et al., 2020) for links, trained on ``links``.

    One network maps the model's final vectors of an arc's ends and the link's ends to a logit.
    Training samples relaxed Bernoulli masks, at a temperature that falls from 5 to 1.
    """
    neighbours, random = Neighbours(judge.model.graph), torch.Generator().manual_seed(0)
    vectors, hidden = vectors / vectors.std(), 64
    first = torch.randn(4, vectors.shape[1], hidden, generator=random) / vectors.shape[1] ** 0.5 / 2
    second = torch.randn(hidden, generator=random) / hidden**0.5
    optimiser = torch.optim.Adam([first.requires_grad_(), second.requires_grad_()], 0.003)

    def logits(around: _Around) -> Tensor:
        h = vectors[around.graph.entities] @ first
        return (
            h[0][around.graph.tails] + h[1][around.graph.heads] + h[2][SOURCE] + h[3][TARGET]
        ).relu() @ second

    arounds = [_Around(judge, neighbours, link) for link in links]
    losses = [around.objective() for around in arounds]
    for temperature in np.geomspace(5, 1, epochs):
        for around, loss in zip(arounds, losses, strict=True):
            noise = torch.rand(around.size, generator=random).logit(1e-6)
            optimiser.zero_grad()
            loss(((logits(around) + noise) / temperature).sigmoid()).backward()
            optimiser.step()

    def explain(link: Ids) -> Answer:
        around = _Around(judge, neighbours, link)
        return around.answer(logits(around))

    return explain
