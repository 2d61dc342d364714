"""The integer network as a circuit of single channels, without a graph."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from kg2rules.explain.rules import trees
from kg2rules.explain.rules.trees import Tree, beyond, having, of_first, turned
from kg2rules.gnn.mgnn.kernels import MAX_MESSAGE, MAX_STATE, UNIT
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.readout import Readout

TOP = MAX_STATE * UNIT


class Input(NamedTuple):
    """A node's largest value over the vertices that ``view`` leads to.

    ``view`` turns a body about such a vertex into one about this vertex. Unless ``always``, there
    may be no such vertex, and then the value is 0.
    """

    node: "Node"
    view: Callable[[Tree], Tree] = frozenset
    always: bool = True

    @property
    def low(self) -> int:
        """The least value on any graph."""
        return self.node.low if self.always else 0


class Sum:
    """(bias + the weighted inputs) // divisor, clipped to [0, cap]."""

    low: int
    high: int

    def __init__(self, terms: list[tuple[int, Input]], bias: int, divisor: int, cap: int) -> None:
        self.divisor, self.cap = divisor, cap
        self.rest = bias + sum(weight * source.low for weight, source in terms)
        spans = [(w * (source.node.high - source.low), w, source) for w, source in terms]
        self.terms = sorted((term for term in spans if term[0]), key=lambda term: -term[0])
        self.span = sum(span for span, _, _ in self.terms)
        self.low, self.high = self.value(self.rest), self.value(self.rest + self.span)

    def value(self, total: int) -> int:
        """The activation."""
        return min(max(total // self.divisor, 0), self.cap)


class Product:
    """state * scale // UNIT, clipped."""

    def __init__(self, state: Sum, scale: Sum) -> None:
        self.state, self.scale = state, scale
        self.low, self.high = self.value(state.low, scale.low), self.value(state.high, scale.high)

    @staticmethod
    def value(state: int, scale: int) -> int:
        """The activation."""
        return min(state * scale // UNIT, TOP)


Node = Sum | Product
_ONE, _NEVER = Sum([], UNIT, 1, UNIT), Sum([], 0, 1, 1)
_Sender = Callable[[int, int], Input | None]  # from a colour and a channel


class Circuit:
    """Nodes are made as outputs need them. An output is 1 where it reaches the cutoff."""

    def __init__(self, model: MGNN, cutoff: int) -> None:
        self.model, self.network, self.cutoff = model, model.network, cutoff
        self.paired, self.width = self.network.shape.encoding == "pairs", self.network.shape.width
        self._vertices, self._pairs = cache(self._vertex_layer), cache(self._pair_layer)
        self._scales = cache(self._scale_layer)

    def relation(self, output: int) -> Sum:
        """At the pair (FIRST, SECOND), wherever the output stands for a new fact.

        So the fact is not in the graph, and its ends differ unless the relation may be reflexive.
        """
        readout, last = self.network.relation_readout, self.network.shape.rounds
        if not readout.can_reach(self.cutoff)[output]:
            return _NEVER
        inputs = [*map(Input, self._vertices(last, self.paired))]
        if not self.paired:
            inputs += [Input(node, turned) for node in self._vertices(last, False)]
            states = self._pairs(0) if self.model.allowed[output // 2, 1] else []
            for level in range(1, self.network.shape.depth + 1):
                states = self._step(level, states, output if level == 1 else -1)
                inputs += [Input(node, turned) for node in states]
            peers = [*self._vertices(last, False), *self._pairs(self.network.shape.depth - 1)]
            inputs += [self._of_second(node, output) for node in peers]
            marker, colours = _mark(self._pairs(0)[0]), readout.marks[output].tolist()
            inputs += [self._of_second(_NEVER if c in (-1, output) else marker, c) for c in colours]
        return self._output(readout, output, inputs)

    def member(self, output: int) -> Sum:
        """A class's output at the entity FIRST."""
        readout = self.network.class_readout
        if not readout.can_reach(self.cutoff)[output]:
            return _NEVER
        inputs = [*map(Input, self._vertices(self.network.shape.rounds, False))]
        for c in readout.marks[output].tolist():
            inputs.append(Input(_mark(_ONE) if c >= 0 else _NEVER, self._view(c), False))
        return self._output(readout, output, inputs)

    def _of_second(self, node: Node, colour: int) -> Input:
        """The node at those that send to SECOND along this colour."""
        return Input(node, lambda tree: turned(beyond(tree, [colour])), False)

    def _output(self, readout: Readout, output: int, inputs: list[Input]) -> Sum:
        terms = list(zip(integers(readout.weight[output]).tolist(), inputs, strict=True))
        lack = readout.needed(self.cutoff)[output] - integers(readout.bias)[output] * UNIT
        return Sum(terms, 1 - int(lack), 1, 1)

    def _vertex_layer(self, level: int, pair: bool) -> list[Sum]:
        """The channels of an entity or, in the ``pairs`` encoding, of a pair."""
        if not level:
            return _layer(self.network.features, [], lambda c, _: self._feature(c, pair))
        entities = self._vertices(level - 1, False)
        own = [*map(Input, self._vertices(level - 1, pair))]
        if not self.paired:
            return _layer(self.network.rounds[level - 1], own, self._neighbours(entities))
        pairs = self._vertices(level - 1, True)
        senders: dict[int, tuple[list[Sum], Callable[[Tree], Tree]]] = (
            {0: (entities, frozenset), 1: (entities, turned), 2: (pairs, turned)}
            if pair
            else {
                0: (pairs, of_first),
                1: (pairs, lambda tree: of_first(turned(tree))),
                3: (entities, partial(beyond, colours=())),
            }
        )
        return _layer(
            self.network.rounds[level - 1],
            own,
            lambda c, k: Input(senders[c][0][k], senders[c][1], pair) if c in senders else None,
        )

    def _feature(self, colour: int, pair: bool) -> Input | None:
        relations = self.network.relations
        if not self.paired:
            return Input(_ONE, self._view(colour), False)
        if pair != (colour < relations):
            return None
        between = partial(having, labels=[2 * colour + 1], place=trees.BETWEEN)
        return Input(_ONE, between if pair else self._view(relations + colour), False)

    def _pair_layer(self, level: int) -> Sequence[Node]:
        """The channels of (anchor, b), as bodies about b."""
        if level:
            return self._step(level, self._pairs(level - 1))
        marked = Input(_ONE, partial(having, labels=[trees.ANCHOR]), False)
        return [Sum([(1, marked)], 0, 1, TOP)] * self.width

    def _step(self, level: int, own: Sequence[Node], absent: int = -1) -> list[Product]:
        """A pair layer, where no message comes along the colour ``absent``."""
        senders = self._neighbours(self._pairs(level - 1), absent)
        states = _layer(self.network.steps[level - 1], [*map(Input, own)], senders)
        return [*map(Product, states, self._scales(level))]

    def _scale_layer(self, level: int) -> list[Sum]:
        entity = [*map(Input, self._vertices(self.network.shape.rounds, False))]
        return _layer(self.network.scales[level - 1], entity, lambda *_: None)

    def _neighbours(self, states: Sequence[Node], absent: int = -1) -> _Sender:
        return lambda c, k: None if c == absent else Input(states[k], self._view(c), False)

    def _view(self, colour: int) -> Callable[[Tree], Tree]:
        """Along an edge of the ``entities`` encoding, where a unary predicate is a loop."""
        if (p := colour - self.network.relations) < self.network.relations:
            return partial(beyond, colours=[colour])
        return partial(having, labels=[p, int(self.model.vocabulary.implied[p])])


def _mark(node: Node) -> Sum:
    return Sum([(MAX_STATE, Input(node))], 0, 1, TOP)


def _layer(layer: Layer, own: list[Input], sender: _Sender) -> list[Sum]:
    """``Layer.forward``, channel by channel."""
    gate, mix, keep = integers(layer.gate), integers(layer.mix), integers(layer.own) * UNIT

    def heard(channel: int) -> Iterator[tuple[int, Input]]:
        for colour in np.flatnonzero(gate[:, channel]).tolist():
            if source := sender(colour, channel):
                yield int(gate[colour, channel]), source

    messages = [Input(Sum([*heard(k)], 0, 1, MAX_MESSAGE * UNIT**2)) for k in range(len(mix))]
    weights = np.r_[mix, keep[: len(own)]].T.tolist()
    return [
        Sum(list(zip(column, messages + own, strict=True)), bias * UNIT**2, UNIT**2, TOP)
        for column, bias in zip(weights, integers(layer.bias).tolist(), strict=True)
    ]


def integers(values: Tensor) -> np.ndarray:
    """A parameter in whole numbers of 1/UNIT."""
    return (values * UNIT).long().numpy()
