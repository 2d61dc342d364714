"""The network of each encoding, made of the one layer.

Output 2r at (a, b) stands for r(a, b), and output 2r + 1 for r(b, a).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from kg2rules.encoders.anchored import Pairs, cone
from kg2rules.encoders.coloured import ColouredGraph, Edges, entity_graph, pair_graph
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.gnn.mgnn.kernels import UNIT
from kg2rules.gnn.mgnn.layer import MAX_WEIGHT, Layer, Readout, Rows, State


@dataclass(frozen=True)
class Shape:
    """The size of a network."""

    encoding: str
    width: int
    rounds: int  # of messages between the coloured graph's vertices
    depth: int = 0  # layers of anchored pairs


@dataclass(frozen=True, eq=False)
class Context:
    """What all questions about one graph share."""

    graph: ColouredGraph
    weights: Tensor | None
    vertices: State
    links: Edges  # the edges that pair layers read
    scales: list[State]  # for each pair layer, how far each entity lets a message through


class Network(nn.Module):
    """First layer: a vertex's features. Then ``rounds`` layers over the coloured graph.

    ``anchored`` goes on with ``depth`` layers of pairs (a, b), starting from 1 at (a, a). Their
    biases are at most 0, and b's state scales theirs, so a pair that no walk joins stays 0.
    A class reads its entity's state. A relation reads the state of (a, b) in ``pairs``, and in
    ``anchored`` the states of a, of b, and of (a, b) after each layer.
    """

    def __init__(self, shape: Shape, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.shape, self.relations = shape, len(vocabulary.relations)
        width, paired = shape.width, shape.encoding == "pairs"
        features = len(vocabulary) + (0 if paired else self.relations)
        self.features = Layer(width, features)
        self.rounds = _layers(shape.rounds, width, 4 if paired else features)
        self.steps = _layers(shape.depth, width, 2 * self.relations)
        self.scales = _layers(shape.depth, width, 0)
        blocks = {"anchored": shape.depth + 2, "pairs": 1, "entities": 0}[shape.encoding]
        self.relation_readout = Readout(2 * self.relations, blocks * width)
        self.class_readout = Readout(len(vocabulary.classes), width)

    def encode(self, graph: CodedGraph) -> ColouredGraph:
        """The coloured graph of this network's encoding."""
        encoder = pair_graph if self.shape.encoding == "pairs" else entity_graph
        return encoder(graph, self.relations)

    def context(self, graph: ColouredGraph, weights: Tensor | None = None) -> Context:
        """Run the layers that need no anchor."""
        state = self.features(None, self.ones(1), graph.features, weights)
        for layer in self.rounds:
            state = layer(state.at(), state, graph.edges, weights)
        used = np.zeros(len(self.features.gate) + 4, bool)
        for layer in self.steps:
            is_open = layer.gate.view(-1, 2 * self.shape.width).any(1) | (not layer.rounded)
            used[: 2 * self.relations] |= is_open.cpu().numpy().repeat(2)
        keep = used[graph.edges.colour]
        links = graph.edges if keep.all() else graph.edges.where(keep)
        return Context(graph, weights, state, links, [layer(state.at()) for layer in self.scales])

    def ones(self, rows: int) -> State:
        """The state that a first layer starts from."""
        return State(self.features.bias.new_ones(rows, self.shape.width))

    def step(self, context: Context, level: int, state: State, pairs: Pairs) -> State:
        """One layer of anchored pairs."""
        scale = context.scales[level].at(pairs.entity)
        return self.steps[level](state.at(pairs.before), state, pairs.edges, context.weights, scale)

    def pair_blocks(self, context: Context, anchors: Ids, anchor: Ids, entity: Ids) -> list[Rows]:
        """What the relation readout reads of the distinct pairs (anchors[anchor], entity)."""
        if self.shape.encoding == "pairs":
            return [context.vertices.at(pair_vertices(context.graph, anchors[anchor], entity))]
        layers = cone(context.links, anchors, anchor, entity, self.shape.depth)
        states = [self.ones(len(anchors))]
        for level, pairs in enumerate(layers):
            states.append(self.step(context, level, states[-1], pairs))
        return [*map(context.vertices.at, (anchors[anchor], entity)), *history(states[-1])]

    def possible(self, context: Context, a: Ids, b: Ids) -> np.ndarray:
        """Whether the encoding has outputs for each pair (a, b)."""
        if self.shape.encoding == "pairs":
            return pair_vertices(context.graph, a, b) >= 0
        return np.full(len(a), self.shape.encoding == "anchored")

    @torch.no_grad()
    def project(self) -> None:
        """Put every weight back within its sign and size."""
        for name, values in self.named_parameters():
            values.clamp_(*limits(name))

    @torch.no_grad()
    def round(self) -> None:
        """Become the integer network."""
        self.requires_grad_(False)
        for values in self.parameters():
            values.mul_(UNIT).round_().div_(UNIT)
        for module in self.modules():
            if isinstance(module, Layer):
                module.rounded = True


def limits(parameter: str) -> tuple[int, int]:
    """The least and the greatest value of the parameter of this name."""
    if not parameter.endswith("bias"):
        return 0, 1 if parameter.endswith("muted") else MAX_WEIGHT
    return -MAX_WEIGHT, 0 if parameter.startswith("steps") else MAX_WEIGHT


def directed(a: Ids, outputs: Ids, b: Ids) -> Ids:
    """The (K, 3) facts that these outputs at the pairs (a, b) stand for."""
    return np.stack([np.where(outputs % 2, b, a), outputs // 2, np.where(outputs % 2, a, b)], 1)


def features(blocks: list[Rows]) -> Tensor:
    """The blocks side by side."""
    return torch.cat([block.gather() for block in blocks], 1)


def history(state: State) -> list[Rows]:
    """The states of a pair layer's rows after each pair layer, first layer first."""
    blocks = [state.at()]
    while (own := blocks[0].state.own) is not None and own.state.layer is not None:
        blocks.insert(0, own.state.at(np.append(own.rows, -1)[blocks[0].rows]))
    return blocks


def pair_vertices(graph: ColouredGraph, a: Ids, b: Ids) -> Ids:
    """The vertex of each (a, b) in the ``pairs`` encoding, or -1 if no fact links them."""
    keys = a.astype(np.int64) * graph.entities + b
    at = np.searchsorted(graph.pairs, keys)
    found = np.append(graph.pairs, -1)[at] == keys
    starts, vertex = graph.edges.starts, np.where(found, at + graph.entities, 0)
    return np.where(found & (starts[vertex + 1] > starts[vertex]), vertex, -1)


def _layers(count: int, width: int, colours: int) -> Sequence[Layer]:
    return cast(Sequence[Layer], nn.ModuleList(Layer(width, colours) for _ in range(count)))
