"""Short rules that counting supports, for a network to start from.

Left to itself, a network also leans on facts that merely tend to be there, and its sound rules
grow atoms that add nothing. So it starts with a channel for each of these bodies. Lessons are never
printed: the program is extracted from what the network has become.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kg2rules.encoders.coloured import entity_edges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, fact_keys
from kg2rules.errors import LimitError
from kg2rules.explain.rules.bodies import CodedRule
from kg2rules.explain.rules.chains import frequent_chains
from kg2rules.explain.rules.cover import spread_over_predicates
from kg2rules.explain.rules.matching import Matcher
from kg2rules.gnn.mgnn.lessons import Lesson, Lessons
from kg2rules.gnn.task import Task

CONFIDENCE = 0.55  # a rule gains from each true fact that it derives, if more often right than this
_CONDITIONS = 2
_FACTS_EACH = 100  # facts of a predicate whose paths are counted
_MAX_FACTS = 6000
_CHAINS_EACH = 8
_MAX_CHAINS = 1000


class _Count(NamedTuple):
    lesson: Lesson
    heads: Ids  # (K, 3) what it derives, less facts that match their own body
    true: np.ndarray  # (K,)
    places: list[Ids]  # the entities along the path, in one match of each head

    def gain(self, among: np.ndarray | slice = slice(None)) -> float:
        true, lesson = self.true[among], self.lesson
        return float(_gain(true.sum(), len(true), len(lesson.colours), len(lesson.conditions)))


def _gain(true: Any, derived: Any, steps: int, conditions: int) -> Any:
    """Each atom doubles the facts that a rule must get right beyond its share.

    A condition is the best of many tried, so it must also beat chance, which goes by sqrt(derived).
    """
    return true - CONFIDENCE * (derived + 2 ** (steps + conditions)) - conditions * derived**0.5 / 2


def count_lessons(task: Task, depth: int) -> Lessons | None:
    """Paths of at most ``depth`` steps with side conditions, each of which adds to the others."""
    counter, kept, covered = _Counter(task), [], set[int]()
    found = [one for seed in counter.seeds(depth) if (one := counter.best(seed))]
    for one in sorted(found, key=lambda one: -one.gain()):
        keys = fact_keys(one.heads, task.graph.size, len(task.vocabulary)).tolist()
        if one.gain(np.array([key not in covered for key in keys], bool)) > 0:
            kept.append(one)
            covered.update(keys)
    if not kept:
        return None
    derived = CodedGraph(task.graph.size, np.concatenate([one.heads for one in kept]))
    return Lessons([one.lesson for one in kept], derived)


class _Counter:
    def __init__(self, task: Task) -> None:
        self.task, self.relations = task, len(task.vocabulary.relations)
        self.matcher = Matcher(task.vocabulary, task.allowed, task.graph)
        self.edges = entity_edges(task.graph, self.relations)
        self.sizes = np.bincount(task.positives[:, 1], minlength=task.vocabulary.heads)
        self.held_out = CodedGraph(task.graph.size, task.validation.facts)
        cells = np.ones(len(self.edges.colour)), self.edges.colour, self.edges.starts
        shape = task.graph.size, len(task.vocabulary) + self.relations
        self.degrees = sparse.csr_array(cells, shape, copy=True)
        self.degrees.sum_duplicates()
        self.features = self.degrees.sign()  # the colours that enter each entity

    def seeds(self, depth: int) -> Iterator[Lesson]:
        """The most promising paths, before any side condition."""
        task = self.task
        order = np.random.default_rng(0).permutation(len(task.positives))
        sample = spread_over_predicates(task.positives, order, _FACTS_EACH)[:_MAX_FACTS]
        facts, rows = task.positives[sample], task.rows[sample]
        sampled = np.bincount(facts[:, 1], minlength=len(self.sizes))
        binary, links = (
            facts[:, 1] < self.relations,
            self.edges.where(self.edges.colour < 2 * self.relations),
        )
        chains, counts = frequent_chains(links, facts[binary], rows[binary])
        keep = (counts >= 3) & ((chains[:, 1:] >= 0).sum(1) <= depth)
        chains, support = (
            chains[keep],
            (counts * self.sizes[chains[:, 0]] / sampled[chains[:, 0]])[keep],
        )
        promise = support * np.minimum(1, support / self._walks(chains[:, 1:]))
        order = np.lexsort((-promise, chains[:, 0]))
        place = np.arange(len(order)) - np.searchsorted(chains[order, 0], chains[order, 0])
        order = order[(place < _CHAINS_EACH) & (promise[order] > 0.02 * support[order])]
        for p, *colours in chains[
            order[np.argsort(-promise[order], kind="stable")][:_MAX_CHAINS]
        ].tolist():
            yield Lesson(p, tuple(c for c in colours if c >= 0))
        for p in np.unique(facts[~binary, 1])[: _MAX_CHAINS // _CHAINS_EACH].tolist():
            yield Lesson(p, ())
            shares = self.features[facts[facts[:, 1] == p, 0]].sum(0)[: 2 * self.relations]
            lift = shares**2 / np.maximum(self.features.sum(0)[: len(shares)], 1)
            for entering in np.argsort(-lift, kind="stable")[
                : min(4, (shares >= 3).sum())
            ].tolist():
                yield Lesson(p, (entering ^ 1,))
                yield Lesson(p, (entering ^ 1, entering))

    def _walks(self, colours: Ids) -> np.ndarray:
        """About how many walks have these colours, from how often two colours meet at an entity."""
        meeting, edges = (self.degrees.T @ self.degrees).tocsr(), self.degrees.sum(0)
        walks = edges[colours[:, 0]]
        for before, after in zip(colours.T, colours.T[1:], strict=False):
            if (at := np.flatnonzero(after >= 0)).size:
                walks[at] *= meeting[before[at], after[at] ^ 1] / edges[before[at]]
        return walks

    def rule(self, lesson: Lesson) -> CodedRule:
        """Variable i is the entity after i steps."""
        steps = len(lesson.colours)
        path = [self._atom(i, colour, i + 1) for i, colour in enumerate(lesson.colours)]
        sides = [self._atom(i, c, at) for i, (at, c) in enumerate(lesson.conditions, steps + 1)]
        end = steps if lesson.predicate < self.relations else 0
        return CodedRule((0, lesson.predicate, end), (*path, *sides))

    def _atom(self, source: int, colour: int, target: int) -> tuple[int, int, int]:
        if colour >= 2 * self.relations:
            return target, colour - self.relations, target
        return (target, colour // 2, source) if colour % 2 else (source, colour // 2, target)

    def best(self, seed: Lesson) -> _Count | None:
        """The seed with the side conditions that raise its gain."""
        one = self._count(seed)
        while one and len(one.lesson.conditions) < _CONDITIONS:
            lesson = self._conditioned(one)
            better = self._count(lesson) if lesson else None
            if not better or better.gain() <= one.gain():
                break
            one = better
        return one if one and one.gain() > 0 else None

    def _count(self, lesson: Lesson) -> _Count | None:
        facts, rule = self.task.graph.facts, self.rule(lesson)
        unary = lesson.predicate >= self.relations
        limit = 1000 + (4 * len(facts) if unary else 40 * self.sizes[lesson.predicate])
        try:
            matches = self.matcher.derive(rule, limit=limit)
        except LimitError:
            return None
        circular = (facts[matches.rows] == matches.heads[:, None]).all(2).any(1)
        keep = ~circular & ~self.held_out.holds(matches.heads)
        heads, rows = matches.heads[keep], matches.rows[keep].T
        true = self.task.known.holds(heads)
        places = [
            heads[:, 0],
            *(facts[at, 2 - c % 2 * 2] for c, at in zip(lesson.colours, rows, strict=False)),
        ]
        counted = lesson._replace(support=int(true.sum()), confidence=true.sum() / (len(true) + 1))
        return _Count(counted, heads, true, places)

    def _conditioned(self, one: _Count) -> Lesson | None:
        """The lesson with the one more condition that seems to gain most."""
        lesson, p = one.lesson, one.lesson.predicate
        atoms = len(lesson.colours), len(lesson.conditions) + 1
        best, chosen = max(one.gain(), -CONFIDENCE * len(one.true) / 4), None
        if _gain(lesson.support, lesson.support, *atoms) <= max(best, 0):
            return None
        for place, entities in enumerate(one.places):
            features = self.features[entities]
            gains = _gain(one.true @ features, features.sum(0), *atoms)
            if place == 0 or (place == len(lesson.colours) and p < self.relations):
                gains[self._implied(p, place > 0)] = -np.inf
            if gains.max() > best:
                best, condition = gains.max(), (place, int(gains.argmax()))
                chosen = lesson._replace(conditions=(*lesson.conditions, condition))
        return chosen

    def _implied(self, predicate: int, at_object: bool) -> int:
        """The feature that a true fact itself gives one of its ends."""
        if predicate >= self.relations:
            return predicate + self.relations
        return 2 * predicate + (not at_object)
