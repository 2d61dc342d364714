"""Starting weights: small random ones, and a channel of its own for each of the best lessons."""

import torch
from torch import Tensor

from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.lessons import Lesson
from kg2rules.gnn.mgnn.network import Network

_RELATION_BIAS, _CLASS_BIAS = -8, -3
_FEW_COLOURS = 6  # where more enter a vertex, gates start smaller


@torch.no_grad()
def initialise(network: Network, colours: float, seed: int) -> None:
    """Gates that keep a sum over so many ``colours`` small, and matrices near the identity."""
    generator = torch.Generator().manual_seed(seed)
    scale = min(1, _FEW_COLOURS / colours)

    def uniform(like: Tensor, most: float) -> Tensor:
        return torch.rand(like.shape, generator=generator) * most

    def start(layer: Layer, gate: float, mix: float, own: float) -> None:
        noise = torch.randn(layer.gate.shape, generator=generator)
        layer.gate.copy_(scale * torch.nn.functional.softplus(noise + gate))
        for matrix, diagonal in [(layer.mix, mix), (layer.own, own)]:
            matrix.copy_(
                uniform(matrix, 0.2 / len(layer.bias)) + diagonal * torch.eye(*matrix.shape)
            )

    paired = network.shape.encoding == "pairs"
    start(network.features, -1 if paired else -2.5, 1, 0)
    network.features.own.zero_()
    for layer in network.rounds:
        start(layer, -1 if paired else -2, 0.3, 1)
    for layer in network.steps:
        start(layer, -1.5, 0.8, 0.5)
    for layer in network.scales:
        start(layer, 0, 0, 0)
        layer.bias.fill_(1)
    for readout in (network.relation_readout, network.class_readout):
        readout.weight.copy_(uniform(readout.weight, 0.05))
    network.relation_readout.bias.fill_(_CLASS_BIAS if paired else _RELATION_BIAS)
    network.class_readout.bias.fill_(_CLASS_BIAS)


@torch.no_grad()
def wire(network: Network, lessons: list[Lesson]) -> None:
    """Give up to half of the channels to lessons of several atoms, which descent finds slowly."""
    wiring = _Wiring(network)
    for lesson in lessons:
        if len(lesson.colours) + len(lesson.conditions) > 1:
            wiring.add(lesson)


class _Wiring:
    """Each wired channel is 1 where its part of a body matches, and else 0."""

    def __init__(self, network: Network) -> None:
        self.network, self.width = network, network.shape.width
        self.entity_channels = list(range(self.width // 2))
        self.pair_channels = list(range(self.width // 2))

    def add(self, lesson: Lesson) -> None:
        of_class = lesson.predicate >= self.network.relations
        if len(self.entity_channels) < len(lesson.conditions) + of_class:
            return
        if of_class:
            self._add_class(lesson)
        elif self.pair_channels:
            self._add_relation(lesson)

    def _add_relation(self, lesson: Lesson) -> None:
        network, k = self.network, self.pair_channels.pop()
        _clear(k, *network.steps, *network.scales)
        for level, colour in enumerate(lesson.colours):
            network.steps[level].gate[colour, k] = network.steps[level].mix[k, k] = 1
            if features := lesson.features(level + 1):
                network.scales[level].own[self._having(features), k] = 1
            else:
                network.scales[level].bias[k] = 1
        read = [(len(lesson.colours) + 1) * self.width + k]
        if features := lesson.features(0):
            read.append(self._having(features))
        weight = (lesson.logit - _RELATION_BIAS) / len(read)
        network.relation_readout.weight[2 * lesson.predicate, read] = weight

    def _add_class(self, lesson: Lesson) -> None:
        """Messages run against the path, from its far end to the entity."""
        network, steps = self.network, len(lesson.colours)
        k = self._having(lesson.features(steps))
        for layer, level in zip(network.rounds, reversed(range(steps)), strict=False):
            layer.own[k, k] = 0
            layer.gate[lesson.colours[level] ^ 1, k] = layer.mix[k, k] = 1
            if features := lesson.features(level):
                layer.own[self._having(features), k], layer.bias[k] = 1, -1
        output = lesson.predicate - network.relations
        network.class_readout.weight[output, k] = lesson.logit - _CLASS_BIAS

    def _having(self, features: list[int]) -> int:
        """A new channel of the entities that have all these features."""
        first, k = self.network.features, self.entity_channels.pop()
        _clear(k, first, *self.network.rounds)
        first.gate[features, k] = first.mix[k, k] = 1
        first.bias[k] = 1 - len(features)
        for layer in self.network.rounds:
            layer.own[k, k] = 1
        return k


def _clear(channel: int, *layers: Layer) -> None:
    for layer in layers:
        for values in layer.parameters():
            values[..., channel] = 0
