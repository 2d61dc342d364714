"""Short rules that a network starts from."""

from typing import NamedTuple

from scipy.special import logit

from kg2rules.encoders.vocabulary import CodedGraph

# (f,): the entity has the feature f. (c, f): an edge of colour c comes from one that has f.
Condition = tuple[int, ...]

_LIFT = 2.5  # a lesson's logit above that of its confidence


class Lesson(NamedTuple):
    """A path from subject to object (for a class: from its member to anywhere), with conditions."""

    predicate: int
    colours: tuple[int, ...]
    conditions: tuple[tuple[int, Condition], ...] = ()  # each with its place on the path
    beside: tuple[int, ...] = ()  # more colours that the edge of a single step must have
    support: int = 0
    confidence: float = 0.0

    def at(self, place: int) -> tuple[Condition, ...]:
        """What the entity after so many steps must satisfy."""
        return tuple(sorted({condition for at, condition in self.conditions if at == place}))

    def reversed(self) -> "Lesson":
        """The same body, walked from its other end."""
        return self._replace(
            colours=tuple(colour ^ 1 for colour in self.colours[::-1]),
            beside=tuple(colour ^ 1 for colour in self.beside),
            conditions=tuple((len(self.colours) - at, one) for at, one in self.conditions),
        )

    @property
    def layers(self) -> int:
        """The pair layers that the walk takes: one a step, and one for conditions at its start."""
        return len(self.colours) + bool(self.at(0))

    @property
    def logit(self) -> float:
        """What the head should reach on the body alone."""
        return float(logit(min(self.confidence, 0.9))) + _LIFT


class Lessons(NamedTuple):
    """The rules, best first, and what they derive from the training graph."""

    rules: list[Lesson]
    derived: CodedGraph
