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
from kg2rules.gnn.mgnn.layer import Layer, Rows, State
from kg2rules.gnn.mgnn.lookups import Marks, Peers
from kg2rules.gnn.mgnn.readout import Reading, Readout

MAX_WEIGHT = 32  # also of a bias, up or down
MAX_READOUT_WEIGHT, MAX_GAP = 160, 500
START, END, PAIRS, PEERS, PAIR_PEERS, MARKS = 0, 1, slice(2, -3), -3, -2, -1  # anchored blocks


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
    A class reads its entity's state, and in ``pairs`` a relation reads that of (a, b).

    In ``anchored`` a relation reads the states of a, of b, and of (a, b) after each layer; the
    peers of b, as entities and as pairs before the last layer; and marks for edges from a to b.
    A class there also reads marks for its entity's features.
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
        blocks = {"anchored": shape.depth + 5, "pairs": 1, "entities": 0}[shape.encoding]
        self.anchored = anchored = shape.encoding == "anchored"
        self.relation_readout = Readout(2 * self.relations, blocks, width, anchored)
        self.class_readout = Readout(len(vocabulary.classes), 1 + anchored, width, anchored)

    def encode(self, graph: CodedGraph) -> ColouredGraph:
        """The coloured graph of this network's encoding."""
        encoder = pair_graph if self.shape.encoding == "pairs" else entity_graph
        return encoder(graph, self.relations)

    def context(
        self, graph: ColouredGraph, weights: Tensor | None = None, links: Edges | None = None
    ) -> Context:
        """Run the layers that need no anchor."""
        state = self.features(None, self.ones(1), graph.features, weights)
        for layer in self.rounds:
            state = layer(state.at(), state, graph.edges, weights)
        scales = [layer(state.at()) for layer in self.scales]
        return Context(graph, weights, state, self.links(graph) if links is None else links, scales)

    def links(self, graph: ColouredGraph) -> Edges:
        """The edges that a pair can hear, and their twins."""
        heard, readout = np.zeros(len(self.features.gate) + 4, bool), self.relation_readout
        heard[: 2 * self.relations] = self.anchored
        if self.anchored and self.features.rounded:
            gates = [layer.gate.cpu().numpy() for layer in self.steps]
            used = np.any([*gates, readout.weights[PAIR_PEERS]], (0, 2))
            marks = readout.marks.cpu().numpy()
            used[marks[(marks >= 0) & (readout.weights[MARKS] > 0)]] = True
            heard[: len(used)] = used.reshape(-1, 2).any(1).repeat(2)
        keep = heard[graph.edges.colour]
        return graph.edges if keep.all() else graph.edges.where(keep)

    def ones(self, rows: int) -> State:
        """The state that a first layer starts from."""
        return State(self.features.bias.new_ones(rows, self.shape.width))

    def read_entities(self, context: Context, entities: Ids) -> Reading:
        """What the class readout reads."""
        marks = self.class_readout.marks.cpu().numpy()
        lookup = Marks(self.ones(1), context.graph.features, entities, marks)
        return Reading([context.vertices.at(entities)], [lookup][: self.anchored], context.weights)

    def read_pairs(self, context: Context, anchors: Ids, anchor: Ids, entity: Ids) -> Reading:
        """What the relation readout reads of the distinct pairs (anchors[anchor], entity)."""
        if not self.anchored:
            vertices = pair_vertices(context.graph, anchors[anchor], entity)
            return Reading([context.vertices.at(vertices)], [])
        layers = cone(context.links, anchors, anchor, entity, self.shape.depth)
        return self.read_cone(context, anchors, layers)

    def read_cone(self, context: Context, anchors: Ids, layers: list[Pairs]) -> Reading:
        """The same of a cone's last pairs."""
        states, first, last = [self.ones(len(anchors))], layers[0], layers[-1]
        for step, scales, pairs in zip(self.steps, context.scales, layers, strict=True):
            own, scale = states[-1].at(pairs.before), scales.at(pairs.entity)
            states.append(step(own, states[-1], pairs.edges, context.weights, scale))
        ends = [context.vertices.at(rows) for rows in (anchors[last.anchor], last.entity)]
        blocks, marks = history(states[-1]), self.relation_readout.marks.cpu().numpy()
        lookups: list[Peers | Marks] = [
            Peers(context.vertices, context.graph.edges, last.entity),
            Peers(states[-2], last.edges, blocks[-1].rows),
            Marks(states[0], first.edges, blocks[0].rows, marks),
        ]
        return Reading([*ends, *blocks], lookups, context.weights)

    def possible(self, graph: ColouredGraph, a: Ids, b: Ids) -> np.ndarray:
        """Whether the encoding has outputs for each pair (a, b)."""
        if self.shape.encoding == "pairs":
            return pair_vertices(graph, a, b) >= 0
        return np.full(len(a), self.anchored)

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
    if parameter.endswith("bias"):
        return -MAX_WEIGHT, 0 if parameter.startswith("steps") else MAX_WEIGHT
    return 0, {"gap": MAX_GAP, "weight": MAX_READOUT_WEIGHT}.get(
        parameter.split(".")[-1], MAX_WEIGHT
    )


def directed(a: Ids, outputs: Ids, b: Ids) -> Ids:
    """The (K, 3) facts that these outputs at the pairs (a, b) stand for."""
    return np.stack([np.where(outputs % 2, b, a), outputs // 2, np.where(outputs % 2, a, b)], 1)


def asked_from_both_ends(facts: Ids) -> tuple[Ids, Ids, Ids]:
    """The anchor, output and answer of each fact from its subject, and then from its object."""
    s, p, o = facts.T.astype(np.int64)
    return np.r_[s, o], np.r_[2 * p, 2 * p + 1], np.r_[o, s]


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
