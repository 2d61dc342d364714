"""A channel or a mark for each lesson, which is MAX_STATE where its body matches and else 0.

Descent finds a rule of several atoms slowly, and then mixes it with others. It leaves these
channels as they are, and learns only how much they weigh.
"""

from collections import defaultdict
from typing import NamedTuple

import torch

from kg2rules.gnn.mgnn.kernels import MAX_STATE
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.lessons import Condition, Lesson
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
        self._entities: dict[Lesson, int] = {}
        self._pairs: dict[tuple, int] = {}
        with torch.no_grad():
            for lesson in lessons:
                if lesson.predicate >= network.relations:
                    self._add_class(lesson)
                else:
                    self._add_relation(lesson, 0, self.width // 2)
            for lesson in self.taught:
                if lesson.predicate < network.relations:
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
        if len(path.colours) == 1 and not (path.conditions or path.beside):
            self._mark(lesson, readout, output, path.colours[0])
        elif (k := self._pair_channel(path, room)) is not None:
            self._tap(lesson, readout, output, (path.layers + 1) * self.width + k)

    def _pair_channel(self, path: Lesson, room: int) -> int | None:
        """Where the anchor has a condition, the walk first rests there."""
        network, key = self.network, (path.colours, path.conditions, path.beside)
        if key in self._pairs:
            return self._pairs[key]
        places = range(len(path.colours) + 1 - path.layers, len(path.colours) + 1)
        wanted = {place: _walk_for(path.at(place)) for place in places if path.at(place)}
        if (
            len(self._pairs) >= room
            or path.layers > network.shape.depth
            or self._lacks(*wanted.values())
        ):
            return None
        k = self._pairs[key] = len(self._pairs)
        for level, place in enumerate(places):
            step, scale = network.steps[level], network.scales[level]
            self._fix(k, step, scale)
            gain = 1 if level else MAX_STATE
            if place:
                step.gate[[path.colours[place - 1], *path.beside], k], step.mix[k, k] = gain, 1
                step.bias[k] = -MAX_STATE * len(path.beside)
            else:
                step.own[k, k] = gain
            if place in wanted:
                scale.own[self._entity_channel(wanted[place]), k] = 1 / MAX_STATE
            else:
                scale.bias[k] = 1
        return k

    def _add_class(self, lesson: Lesson) -> None:
        readout, output = self.network.class_readout, lesson.predicate - self.network.relations
        walk = Lesson(0, lesson.colours, tuple(sorted(lesson.conditions)))
        if len(walk.colours) + len(walk.conditions) == 1:
            feature = walk.colours[0] ^ 1 if walk.colours else walk.at(0)[0][0]
            if (readout.marks[output] < 0).any():
                readout.marks[output, readout.marks[output].argmin()] = feature
            self._mark(lesson, readout, output, feature)
        elif not self._lacks(walk):
            self._tap(lesson, readout, output, self._entity_channel(walk))

    def _lacks(self, *walks: Lesson) -> bool:
        """Whether the channels of entities would not be enough for these too."""
        sides = [_walk_for(w.at(i)) for w in walks for i in range(len(w.colours)) if w.at(i)]
        return len({*walks, *sides, *self._entities}) > self.width // 2

    def _entity_channel(self, walk: Lesson) -> int:
        """The channel of the entities where this walk starts. Messages run back from its end."""
        if walk in self._entities:
            return self._entities[walk]
        k = self._entities[walk] = len(self._entities)
        first, rounds, steps = self.network.features, self.network.rounds, len(walk.colours)
        self._fix(k, first, *rounds)
        features = [feature for (feature,) in walk.at(steps)]
        first.gate[features, k], first.mix[k, k] = MAX_STATE, 1
        first.bias[k] = MAX_STATE * (1 - len(features))
        for layer, place in zip(rounds, reversed(range(steps)), strict=False):
            layer.gate[walk.colours[place] ^ 1, k] = layer.mix[k, k] = 1
            if walk.at(place):
                layer.own[self._entity_channel(_walk_for(walk.at(place))), k] = 1
                layer.bias[k] = -MAX_STATE
        for layer in rounds[steps:]:
            layer.own[k, k] = 1
        return k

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


def _walk_for(conditions: tuple[Condition, ...]) -> Lesson:
    """The conditions on one entity, of which at most one is about a neighbour, as a walk."""
    colours = tuple(one[0] ^ 1 for one in conditions if len(one) > 1)
    return Lesson(0, colours, tuple(sorted((len(one) - 1, one[-1:]) for one in conditions)))
