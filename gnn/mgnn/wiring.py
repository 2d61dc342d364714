"""A channel or a mark for each lesson, which is MAX_STATE where its body matches and else 0.

Descent finds a rule of several atoms slowly, and then mixes it with others. It leaves these
channels as they are, and learns only how much they weigh.
"""

from collections import defaultdict
from typing import NamedTuple

import torch

from kg2rules.gnn.mgnn.kernels import MAX_STATE
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.lessons import Lesson
from kg2rules.gnn.mgnn.network import Network
from kg2rules.gnn.mgnn.readout import Readout


class Tap(NamedTuple):
    """The weight by which an output reads a lesson."""

    lesson: Lesson
    readout: Readout
    output: int
    column: int


class Wiring:
    """Wires the lessons into the network, best first, as far as half of its channels go.

    A path has a direction, so each side of its relation needs a channel. The second side only
    improves the ranking, and gets one if a quarter of the channels is not yet in use.
    """

    def __init__(self, network: Network, lessons: list[Lesson]) -> None:
        self.network, self.width = network, network.shape.width
        self.taps: list[Tap] = []
        self.fixed: dict[Layer, list[int]] = defaultdict(list)  # channels
        self._entities: dict[tuple, int] = {}
        self._pairs: dict[tuple, int] = {}
        with torch.no_grad():
            for lesson in lessons:
                if lesson.predicate >= network.relations:
                    self._add_class(lesson)
                else:
                    self._add_relation(lesson, 0, self.width // 2)
            for lesson in [
                lesson for lesson in self.taught if lesson.predicate < network.relations
            ]:
                self._add_relation(lesson, 1, self.width // 4)

    @property
    def taught(self) -> list[Lesson]:
        """The lessons that there was room for."""
        return list(dict.fromkeys(tap.lesson for tap in self.taps))

    def _add_relation(self, lesson: Lesson, choice: int, room: int) -> None:
        """Of the two sides, the first choice is the one that takes fewer layers."""
        sides = [(lesson, 0), (lesson.reversed(), 1)]
        path, side = sorted(sides, key=lambda one: one[0].layers)[choice]
        readout, output = self.network.relation_readout, 2 * lesson.predicate + side
        if len(path.colours) == 1 and not path.conditions:
            self._mark(lesson, readout, output, path.colours[0])
        elif (k := self._pair_channel(path, room)) is not None:
            self._tap(lesson, readout, output, (path.layers + 1) * self.width + k)

    def _pair_channel(self, path: Lesson, room: int) -> int | None:
        """Where the anchor has a condition, the walk first rests there."""
        network, key = self.network, (path.colours, path.conditions)
        if key in self._pairs:
            return self._pairs[key]
        places = range(len(path.colours) + 1 - path.layers, len(path.colours) + 1)
        wanted = {path.features(place) for place in places} - {()}
        if len(self._pairs) >= room or path.layers > network.shape.depth or self._lacks(wanted):
            return None
        k = self._pairs[key] = len(self._pairs)
        for level, place in enumerate(places):
            step, scale = network.steps[level], network.scales[level]
            self._fix(k, step, scale)
            gain = 1 if level else MAX_STATE
            if place:
                step.gate[path.colours[place - 1], k], step.mix[k, k] = gain, 1
            else:
                step.own[k, k] = gain
            if features := path.features(place):
                scale.own[self._having(features), k] = 1 / MAX_STATE
            else:
                scale.bias[k] = 1
        return k

    def _add_class(self, lesson: Lesson) -> None:
        """Messages run against the path, from its far end to the entity."""
        network, steps = self.network, len(lesson.colours)
        readout, output = network.class_readout, lesson.predicate - network.relations
        if steps + len(lesson.conditions) == 1:
            feature = lesson.colours[0] ^ 1 if steps else lesson.conditions[0][1]
            if feature not in readout.marks[output] and (readout.marks[output] < 0).any():
                readout.marks[output, readout.marks[output].argmin()] = feature
            return self._mark(lesson, readout, output, feature)
        key = lesson.colours, lesson.conditions
        if key not in self._entities:
            if self._lacks({lesson.features(place) for place in range(steps)} - {()} | {key}):
                return None
            k = self._having(lesson.features(steps), key)
            for layer, place in zip(network.rounds, reversed(range(steps)), strict=False):
                layer.own[k, k] = 0
                layer.gate[lesson.colours[place] ^ 1, k] = layer.mix[k, k] = 1
                if features := lesson.features(place):
                    layer.own[self._having(features), k], layer.bias[k] = 1, -MAX_STATE
        return self._tap(lesson, readout, output, self._entities[key])

    def _lacks(self, keys: set[tuple]) -> bool:
        return len(keys | self._entities.keys()) > self.width // 2

    def _having(self, features: tuple[int, ...], key: tuple | None = None) -> int:
        """The channel of the entities that have all these features; with a key, a new one."""
        key, first = key or features, self.network.features
        if key not in self._entities:
            k = self._entities[key] = len(self._entities)
            self._fix(k, first, *self.network.rounds)
            first.gate[list(features), k], first.mix[k, k] = MAX_STATE, 1
            first.bias[k] = MAX_STATE * (1 - len(features))
            for layer in self.network.rounds:
                layer.own[k, k] = 1
        return self._entities[key]

    def _fix(self, channel: int, *layers: Layer) -> None:
        for layer in layers:
            self.fixed[layer].append(channel)
            for values in layer.parameters():
                values[..., channel] = 0

    def _mark(self, lesson: Lesson, readout: Readout, output: int, colour: int) -> None:
        if colour in (marks := readout.marks[output].tolist()):
            self._tap(lesson, readout, output, marks.index(colour) - self.width)

    def _tap(self, lesson: Lesson, readout: Readout, output: int, column: int) -> None:
        readout.weight[output, column] = (lesson.logit - readout.bias[output]) / MAX_STATE / 2
        self.taps.append(Tap(lesson, readout, output, column))
