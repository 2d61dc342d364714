"""PaGE-Link (Zhang et al., WWW 2023): prune, learn an edge mask, search, and measure fidelity."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from scipy.special import expit

from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import Graph, Ids
from kg2rules.errors import InputError
from kg2rules.explain.paths.adapters import Adapter, Verdict
from kg2rules.explain.paths.computation_graph import ComputationGraph, Neighbours
from kg2rules.explain.paths.mask import Probe, best_paths, learn_mask
from kg2rules.explain.paths.results import Display, Draw, Path, PathExplanation
from kg2rules.explain.paths.search import SOURCE, TARGET
from kg2rules.explain.paths.settings import PathSettings
from kg2rules.gnn.threads import using_threads

HEAVIEST = 100  # facts of the mask that an explanation keeps


class Explainer:
    """Explains links of one graph. It can be pickled if the model can."""

    def __init__(
        self, model: Adapter, graph: Graph, settings: PathSettings, draw: Draw | None = None
    ) -> None:
        self.model, self.coding = model, Coding(model.vocabulary, graph)
        self.display = Display(dict(graph.prefixes), draw)
        self.limit = settings.max_length or model.longest
        self.settings = replace(settings, max_length=self.limit)
        self.neighbours = Neighbours(model.graph)

    def explain(self, links: Iterable[Ids]) -> list[PathExplanation]:
        """Explain coded links.

        The model sees one link at a time, and floats are added on one thread: their sums depend on
        the shapes of tensors and on threads, and a link's paths must depend on neither.
        """
        threads = using_threads(None if self.model.exact else 1)
        with threads, self.model.working(), torch.inference_mode(False), torch.no_grad():
            return [self._explain(link) for link in links]

    def computation_graph(self, link: Ids) -> ComputationGraph:
        """What is left of the graph for one link."""
        return self.neighbours.around(link, self.settings, self.model.hops, self.model.reach)

    def mask(self, link: Ids, graph: ComputationGraph, against: bool = False) -> np.ndarray:
        """The learned logits of the graph's masked facts."""
        random = np.random.default_rng([self.settings.seed, link[0], link[2]])
        with using_threads(1):
            return learn_mask(graph, self.probe(link, graph, against), self.settings, random)

    def probe(self, link: Ids, graph: ComputationGraph, against: bool = False) -> Probe:
        """The logit of the model's verdict as a function of the mask, with its gradient."""
        logit = self.model.logit(graph.entities, graph.facts, np.array([SOURCE, link[1], TARGET]))
        sign = -1 if against else 1

        def probe(masked: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.ones(len(graph.facts), 2)
            weights[: graph.masked] = torch.from_numpy(masked)
            with torch.enable_grad():
                value = logit(weights.requires_grad_()).sum()
            gradient = None
            if value.requires_grad:
                (gradient,) = torch.autograd.grad(value, weights, allow_unused=True)
            if gradient is None or not gradient.isfinite().all():
                raise InputError(
                    "The model's logit has no finite gradient in the edge weights. It must multiply"
                    " each message by its weight, outside torch.no_grad()."
                )
            return sign * value.item(), sign * gradient[: graph.masked].numpy().astype(float)

        return probe

    def _explain(self, link: Ids) -> PathExplanation:
        own = self.neighbours.row(link)
        score, against, possible = self._verdict_without(link, own)
        (named,) = self.coding.names(link[None])
        result = PathExplanation(*named, score, (), known=len(own) > 0, display=self.display)
        if link[0] == link[2]:
            return replace(result, reason="A path joins two entities, and this fact has one.")
        if not possible:
            return replace(result, reason="The model has no output for this relation and pair.")
        graph = self.computation_graph(link)
        if not graph.paths(graph.tolls, 1)[0]:
            return replace(result, reason=self._obstacle(link))
        mask = self.mask(link, graph, against)
        arcs, costs = best_paths(graph, mask, self.settings.top)
        weights = expit(mask).round(3)
        heavy = [weights.ravel()[path].min() >= self.settings.min_weight for path in arcs[1:]]
        arcs, costs = list(compress(arcs, [True, *heavy])), costs[[True, *heavy]]
        facts, entities = self.model.graph.facts, self.coding.graph.entities
        paths = tuple(
            Path(
                round(1 / (1 + cost), 3),
                tuple(self.coding.names(facts[graph.rows[path // 2]])),
                tuple(entities[e] for e in graph.entities[[SOURCE, *graph.heads[path]]]),
                tuple(weights.ravel()[path].tolist()),
                result.link,
                self.display,
            )
            for path, cost in zip(arcs, costs.tolist(), strict=True)
        )
        rows = graph.rows[np.unique(np.concatenate(arcs) // 2)]
        heaviest = np.argsort(-mask.max(axis=1), kind="stable")[:HEAVIEST]
        return replace(
            result,
            paths=paths,
            score_only_paths=self._score_on(link, rows),
            score_without_paths=self._verdict_without(link, np.concatenate([own, rows])).score,
            against=against,
            mask=dict(
                zip(
                    self.coding.names(facts[graph.rows[heaviest]]),
                    weights[heaviest].max(axis=1).tolist(),
                    strict=True,
                )
            ),
        )

    def _verdict_without(self, link: Ids, rows: Ids) -> Verdict:
        whole = self.model.graph
        return self.model.verdict(np.arange(whole.size), np.delete(whole.facts, rows, axis=0), link)

    def _score_on(self, link: Ids, rows: Ids) -> float:
        _, entities, facts = self.neighbours.part(link, rows)
        return self.model.verdict(entities, facts, np.array([SOURCE, link[1], TARGET])).score

    def _obstacle(self, link: Ids) -> str:
        length = self.neighbours.distance(link)
        if length is None:
            return "No chain of facts joins the two entities."
        if length > self.limit:
            return f"The shortest has {length} facts, and the length limit is {self.limit}."
        return "Pruning cut them all. Raise the limit on degrees, or lower the k of the k-core."
