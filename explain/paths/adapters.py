"""The MGNN, the R-GCN and users' models, as the one kind of thing that the explainer handles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from scipy.special import expit
from torch import Tensor

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.errors import InputError
from kg2rules.explain.paths.protocol import LinkModel, Subgraph
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.predictor import Predictor, Scorer
from kg2rules.gnn.rgcn import network
from kg2rules.gnn.rgcn.model import RGCN, RGCNScorer


class Verdict(NamedTuple):
    """What a model says of a link."""

    score: float  # as users see it
    against: bool = False  # it rejects the link, and facts of the graph may be the cause
    possible: bool = True  # it could predict the link on some graph


class Adapter(ABC):
    """A model at work on parts of one graph.

    A part is ``entities``, the graph's numbers of its nodes, and ``facts`` over those nodes.
    """

    vocabulary: Vocabulary
    graph: CodedGraph
    longest: int  # the longest path that the model can see
    hops: int  # how far it sees around a link's ends
    reach = 0  # and around each entity on a path between them
    exact = False  # whether verdicts are the same on any number of threads

    @abstractmethod
    def logit(self, entities: Ids, facts: Ids, link: Ids) -> Callable[[Tensor], Tensor]:
        """The link's logit as a function of (facts, 2) weights, forward and back."""

    @abstractmethod
    def verdict(self, entities: Ids, facts: Ids, link: Ids) -> Verdict:
        """The exact result, with every weight at 1."""

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the model ready for a batch of links."""
        yield


def adapt(model: Predictor | LinkModel, graph: Graph, asked: Iterable[str], hops: int) -> Adapter:
    """Only a user's model needs the relations that will be asked about, and ``hops``."""
    if isinstance(model, MGNN):
        return MGNNAdapter(model, graph)
    if isinstance(model, RGCN):
        return RGCNAdapter(model, graph)
    if not callable(model):
        raise InputError(
            "Paths need an MGNN, an R-GCN, or a torch model that is called with a graph, edge"
            f" weights and links; not {type(model).__name__}."
        )
    return UserAdapter(model, graph, asked, hops)


class MGNNAdapter(Adapter):
    """Our MGNN. It has one weight per fact, and no fact ever counts against a link."""

    exact = True

    def __init__(self, model: MGNN, graph: Graph) -> None:
        self.model = model
        self.vocabulary, self.graph = model.vocabulary, model.vocabulary.encode(graph)
        self.longest, self.hops, self.reach = model.depth, model.reach, model.reach

    def logit(self, entities: Ids, facts: Ids, link: Ids) -> Callable[[Tensor], Tensor]:
        graph = CodedGraph(len(entities), facts)
        return lambda weights: self.model.logits(graph, link[None], weights.mean(dim=1))

    def verdict(self, entities: Ids, facts: Ids, link: Ids) -> Verdict:
        output = self.model.on_coded(CodedGraph(len(entities), facts)).outputs(link[None])
        return Verdict(self.model.scores(output).item(), possible=output.item() > Scorer.NEVER)


class RGCNAdapter(Adapter):
    """Our R-GCN."""

    def __init__(self, model: RGCN, graph: Graph) -> None:
        self.model, self.embeddings = model, model.embeddings(graph)
        self.vocabulary, self.graph = model.vocabulary, model.vocabulary.encode(graph)
        self.hops, self.longest = model.layers, 2 * model.layers

    def logit(self, entities: Ids, facts: Ids, link: Ids) -> Callable[[Tensor], Tensor]:
        wiring = network.Wiring.of(CodedGraph(len(entities), facts), len(self.vocabulary.relations))
        tensors, embeddings = self.model.tensors, self.embeddings[entities]
        links = torch.from_numpy(link[None]).long()
        return lambda w: network.decode(
            tensors, network.encode(tensors, wiring, embeddings, w), links
        )

    def verdict(self, entities: Ids, facts: Ids, link: Ids) -> Verdict:
        scorer = RGCNScorer(self.model, CodedGraph(len(entities), facts), self.embeddings[entities])
        output = scorer.outputs(link[None])
        score = self.model.scores(output).item()
        against = output.item() < 0 and score < self.model.threshold
        return Verdict(score, against, output.item() > Scorer.NEVER)


class UserAdapter(Adapter):
    """A model that follows the ``LinkModel`` protocol. Its score is the sigmoid of its logit."""

    def __init__(self, model: LinkModel, graph: Graph, asked: Iterable[str], hops: int) -> None:
        self.model, self.names = model, graph.entities
        self.vocabulary = Vocabulary((*graph.relations, *sorted({*asked} - {*graph.relations})))
        self.graph = CodedGraph(len(graph.entities), graph.edges)
        self.hops, self.longest = hops, 2 * hops

    def logit(self, entities: Ids, facts: Ids, link: Ids) -> Callable[[Tensor], Tensor]:
        nodes, edges, links = (torch.tensor(a, dtype=torch.int64) for a in (entities, facts, link))
        subgraph = Subgraph(nodes, edges, self.names, self.vocabulary.relations)

        def checked(weights: Tensor) -> Tensor:
            logits = self.model(subgraph, weights, links[None])
            if not isinstance(logits, Tensor) or logits.numel() != 1:
                got = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits)
                raise InputError(
                    f"For one link, the model must return a tensor of one logit: {got}."
                )
            if not logits.isfinite():
                raise InputError(f"The model returned {logits.item()}, which is not a logit.")
            return logits

        return checked

    def verdict(self, entities: Ids, facts: Ids, link: Ids) -> Verdict:
        logit = self.logit(entities, facts, link)(torch.ones(len(facts), 2)).item()
        return Verdict(float(expit(logit)), against=logit < 0)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Put a module, or a method's, in evaluation mode, and then each part back in its own."""
        owner = getattr(self.model, "__self__", self.model)
        modules = owner.modules() if isinstance(owner, torch.nn.Module) else ()
        training = [module for module in modules if module.training]
        try:
            for module in training:
                module.training = False
            yield
        finally:
            for module in training:
                module.training = True
