"""Every sound rule of at most so many atoms that no other such rule subsumes.

All bodies of one pattern are scored side by side, for all heads at once. Monotonicity prunes in two
ways: a head is not new for a body if a weaker body has it, and a body with many predicates at once
in its last atom scores no less than with any one of them.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED, CodedGraph
from kg2rules.explain.rules.bodies import CodedRule, body_graph
from kg2rules.explain.rules.budget import Budget, OutOfBudget
from kg2rules.explain.rules.patterns import Company, Pattern, patterns
from kg2rules.explain.rules.subsumption import most_general
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.readout import Reading, Readout, whole

_LOG = logging.getLogger(__name__)
MAX_ATOMS = 8
MAX_RULES = 500_000
_GROUPS = (12, 1)  # predicates tried at once in the last atom
_BATCH = 2048  # bodies


class Short(NamedTuple):
    """Rules, among them all those of up to ``atoms`` atoms."""

    rules: list[CodedRule]
    atoms: int


def short_rules(
    model: MGNN,
    cutoff: int,
    most: int,
    budget: Budget,
    graph: CodedGraph | None = None,
    heads: Sequence[int] | None = None,
    room: int = MAX_RULES,
) -> Short:
    """Shortest first, while the budget lasts. With a graph, most that cannot fire are skipped."""
    search = _Search(model, cutoff, budget, graph, heads)
    roots = [count for count, some in search.heads.items() if some]
    kinds = [binary for binary, labels in search.labels.items() if len(labels)]
    rules: list[CodedRule] = []
    atoms = -1
    with suppress(OutOfBudget):
        for level in patterns(roots, kinds, most, budget):
            for pattern in filter(search.can_fire, level):
                for found in search.rules(pattern):
                    rules += (rule for rule in found if rule.head not in rule.body)
                    if len(rules) > room:
                        raise OutOfBudget
            atoms += 1
            if 1 < atoms < most:
                _LOG.info("Tried all bodies of %d atoms.", atoms)
    return Short(most_general(model.vocabulary, rules), atoms)


class _Search:
    def __init__(
        self,
        model: MGNN,
        cutoff: int,
        budget: Budget,
        graph: CodedGraph | None,
        heads: Sequence[int] | None,
    ) -> None:
        self.model, self.cutoff, self.budget = model, cutoff, budget
        self.company = None if graph is None else Company(model.vocabulary, graph)
        self.paired, relations = model.network.shape.encoding == "pairs", model.network.relations
        self.labels = {
            True: np.arange(LINKED if self.paired and relations else 0, relations),
            False: np.arange(relations, len(model.vocabulary)),
        }
        first = relations if model.network.shape.encoding == "entities" else 0
        possible = np.r_[
            model.network.relation_readout.can_reach(cutoff).reshape(-1, 2).any(1),
            model.network.class_readout.can_reach(cutoff),
        ]
        wanted = [
            p
            for p in (range(len(possible)) if heads is None else heads)
            if p >= first and possible[p]
        ]
        between = [p for p in wanted if p < relations and model.allowed[p, 0]]
        self.heads = {
            1: [(0, p, 0) for p in sorted(wanted) if model.allowed[p, 1]],
            2: [(0, p, 1) for p in between] + [(1, p, 0) for p in between],
        }

    def can_fire(self, pattern: Pattern) -> bool:
        """The ``pairs`` encoding relates only linked entities."""
        linked = any({s, o} == {0, 1} for s, o, _ in pattern.slots)
        return linked or pattern.roots == 1 or not self.paired

    def rules(self, pattern: Pattern) -> Iterator[list[CodedRule]]:
        """Batches of the sound rules of this pattern that a step of weakening makes unsound."""
        if not pattern.slots:
            nothing = np.empty((1, 0), np.int64)
            yield self._new(pattern, nothing, self._fires(pattern, nothing))
            return
        before = Pattern(pattern.roots, pattern.slots[:-1])
        for labels in self._labellings(before):
            yield from self._extend(pattern, labels, ~self._fires(before, labels))

    def _labellings(self, pattern: Pattern) -> Iterator[Ids]:
        """Batches of (n, slots) predicates."""
        if not pattern.slots:
            yield np.empty((1, 0), np.int64)
            return
        last = self.labels[pattern.slots[-1][2]]
        for labels in self._labellings(Pattern(pattern.roots, pattern.slots[:-1])):
            longer = np.c_[labels.repeat(len(last), 0), np.tile(last, len(labels))]
            if self.company:
                longer = longer[self.company.allows(pattern.slots, longer)]
            yield from (longer[part] for part in _parts(len(longer), _BATCH // 8))

    def _extend(
        self, pattern: Pattern, labels: Ids, open_: np.ndarray
    ) -> Iterator[list[CodedRule]]:
        """Add the last atom. ``open_`` (n, heads) has the heads that do not fire without it."""
        last = self.labels[pattern.slots[-1][2]]
        row, start, size = np.arange(len(labels)), np.zeros(len(labels), np.int64), len(last)
        for group in _GROUPS[-1 if self.company else 0 :]:
            steps = np.arange(0, size, group)
            row, start = row.repeat(len(steps)), (start[:, None] + steps).ravel()
            keep = start < len(last)
            if self.company:
                keep = self.company.allows(pattern.slots, np.c_[labels[row], last[start]])
            row, start, size = row[keep], start[keep], group
            keep = np.zeros(len(row), bool)
            for part in _parts(len(row), _BATCH):
                several = last[np.minimum(start[part, None] + np.arange(group), len(last) - 1)]
                bodies = np.c_[labels[row[part]], several]
                slots = pattern.slots + pattern.slots[-1:] * (group - 1)
                fires = self._fires(Pattern(pattern.roots, slots), bodies) & open_[row[part]]
                keep[part] = fires.any(1)
                if group == 1:
                    yield self._new(pattern, bodies, fires)
            row, start = row[keep], start[keep]

    def _new(self, pattern: Pattern, labels: Ids, fires: np.ndarray) -> list[CodedRule]:
        """The rules that fire, but for those that also do with an atom less or a join undone."""
        slots, every = pattern.slots, list(range(len(pattern.slots)))
        shorter = [every[:i] + every[i + 1 :] for i in every[:-1]]
        weaker = [(Pattern(pattern.roots, tuple(slots[i] for i in at)), at) for at in shorter]
        for other, at in weaker + [(other, every) for other in pattern.loosened()]:
            labels, fires = labels[keep := fires.any(1)], fires[keep]
            if not len(labels):
                return []
            distinct, row = np.unique(labels[:, at], axis=0, return_inverse=True)
            fires &= ~self._fires(other, distinct)[row]
        heads, bodies = self.heads[pattern.roots], labels.tolist()
        return [
            CodedRule.of(
                heads[j], [(s, p, o) for (s, o, _), p in zip(slots, bodies[i], strict=True)]
            )
            for i, j in np.argwhere(fires).tolist()
        ]

    def _fires(self, pattern: Pattern, labels: Ids) -> np.ndarray:
        """(n, heads) whether the model predicts each head on each body."""
        self.budget.spend()
        network, count = self.model.network, len(labels)
        x = np.arange(count) * pattern.size
        ends = np.array([slot[:2] for slot in pattern.slots], np.int64).reshape(-1, 2)
        atoms = np.stack([x[:, None] + ends[:, 0], labels, x[:, None] + ends[:, 1]], 2)
        graph = body_graph(count * pattern.size, atoms.reshape(-1, 3), self.model.vocabulary)
        context = network.context(network.encode(graph))
        heads = np.array([p for s, p, _ in self.heads[pattern.roots] if s == 0])
        relations, classes = heads[heads < network.relations], heads[heads >= network.relations]
        sides = []
        for a, b in [(x, x + 1), (x + 1, x)] if pattern.roots == 2 else [(x, x)]:
            fires = np.zeros((count, 2 * len(relations)), bool)
            if len(relations) and network.possible(context.graph, a[:1], b[:1])[0]:
                reading = network.read_pairs(context, a, np.arange(count), b)
                outputs = np.r_[2 * relations, 2 * relations + 1]
                fires = self._reach(network.relation_readout, reading, outputs)
            sides.append(fires)
        fires = sides[0] | np.roll(sides[-1], len(relations), 1)
        if pattern.roots == 2:
            return fires
        reading = network.read_entities(context, x)
        members = self._reach(network.class_readout, reading, classes - network.relations)
        return np.c_[fires[:, : len(relations)], members]

    def _reach(self, readout: Readout, reading: Reading, outputs: Ids) -> np.ndarray:
        return whole(readout.table(reading, outputs)) >= readout.needed(self.cutoff)[outputs]


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))
