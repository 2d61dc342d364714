"""Short rules that counting supports, for a network to start from.

Left to itself, a network also leans on facts that merely tend to be there, and its sound rules
grow atoms that add nothing. So it starts with a channel for each of these bodies. Lessons are never
printed: the program is extracted from what the network has become.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, count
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
from kg2rules.gnn.mgnn.lessons import Condition, Lesson, Lessons
from kg2rules.gnn.task import Task

CONFIDENCE = 0.55  # a rule gains from each true fact that it derives, if more often right than this
_CONDITIONS = 2
_LEAST_LIFT = 1.3  # of the confidence, by a condition that is not enough by itself
_FACTS_EACH = 100  # facts of a predicate whose paths are counted
_MAX_FACTS = 6000
_CHAINS_EACH = 8
_MAX_CHAINS = 1000
_MAX_NESTED, _NESTED_WORK = 2000, 5_000_000  # conditions on a neighbour, and cells to count them


class _Count(NamedTuple):
    lesson: Lesson
    heads: Ids  # (K, 3) what it derives, less facts that match their own body
    true: np.ndarray  # (K,)
    places: list[Ids]  # the entities along the path, in one match of each head

    def gain(self, among: np.ndarray | slice = slice(None)) -> float:
        true, lesson = self.true[among], self.lesson
        return float(_gain(true.sum(), len(true), *_atoms(lesson)))


def _atoms(lesson: Lesson) -> tuple[int, int]:
    """On the path, and beside it."""
    sides = sum(len(condition) for _, condition in lesson.conditions)
    return len(lesson.colours), sides + len(lesson.beside)


def _gain(true: Any, derived: Any, steps: int, conditions: Any) -> Any:
    """Each atom doubles the facts that a rule must get right beyond its share.

    A condition is the best of many tried, so it must also beat chance, which goes by sqrt(derived).
    """
    chance = (conditions + np.sign(conditions)) * derived**0.5 / 2
    return true - CONFIDENCE * (derived + 2 ** (steps + conditions)) - chance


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
        self.conditions, self.satisfied = self._conditions()
        self.ends = np.array([(condition[0], condition[-1]) for condition in self.conditions])
        self.lengths = np.array(list(map(len, self.conditions)))

    def _conditions(self) -> tuple[list[Condition], sparse.csr_array]:
        """Each feature, the commonest classes and values of neighbours, and who satisfies which."""
        links, (size, features) = 2 * self.relations, self.features.shape
        edges, unary = self.edges.where(self.edges.colour < links), self.features[:, links:]
        simple: list[Condition] = [(feature,) for feature in range(features)]
        if not 0 < np.diff(unary.indptr)[edges.source].sum() <= _NESTED_WORK:
            return simple, self.features
        edge, feature = unary[edges.source].nonzero()
        keys = edges.colour[edge].astype(np.int64) * features + feature + links
        keys, column = np.unique(keys, return_inverse=True)
        cells = np.ones(len(edge)), (edges.target[edge], column)
        nested = sparse.csr_array(cells, (size, len(keys))).sign()
        common = np.argsort(-nested.sum(0), kind="stable")[:_MAX_NESTED]
        conditions = simple + [divmod(key, features) for key in keys[common].tolist()]
        return conditions, sparse.hstack([self.features, nested[:, common]], "csr")

    def seeds(self, depth: int) -> Iterator[Lesson]:
        """The most promising paths, before any side condition."""
        order = np.random.default_rng(0).permutation(len(self.task.positives))
        sample = spread_over_predicates(self.task.positives, order, _FACTS_EACH)[:_MAX_FACTS]
        facts, rows = self.task.positives[sample], self.task.rows[sample]
        binary, steps = facts[:, 1] < self.relations, defaultdict[int, list[int]](list)
        for p, *padded in self._chains(facts[binary], rows[binary], depth).tolist():
            yield Lesson(p, colours := tuple(c for c in padded if c >= 0))
            steps[p] += colours * (len(colours) == 1)
        for p, single in steps.items():
            yield from (Lesson(p, (a,), beside=(b,)) for a, b in combinations(single[:3], 2))
        for p in np.unique(facts[~binary, 1])[: _MAX_CHAINS // _CHAINS_EACH].tolist():
            yield from self._class_seeds(p, facts[facts[:, 1] == p, 0])

    def _chains(self, facts: Ids, rows: Ids, depth: int) -> Ids:
        """Rows of a relation and colours: the paths that often join its facts and little else."""
        links = self.edges.where(self.edges.colour < 2 * self.relations)
        chains, counts = frequent_chains(links, facts, rows)
        keep = (counts >= 3) & ((chains[:, 1:] >= 0).sum(1) <= depth)
        chains, counts = chains[keep], counts[keep]
        support = counts * self.sizes[chains[:, 0]] / np.bincount(facts[:, 1])[chains[:, 0]]
        promise = support * np.minimum(1, support / self._walks(chains[:, 1:]))
        order = np.lexsort((-promise, chains[:, 0]))
        place = np.arange(len(order)) - np.searchsorted(chains[order, 0], chains[order, 0])
        order = order[(place < _CHAINS_EACH) & (promise[order] > 0.02 * support[order])]
        return chains[order[np.argsort(-promise[order], kind="stable")][:_MAX_CHAINS]]

    def _class_seeds(self, predicate: int, members: Ids) -> Iterator[Lesson]:
        """No step; and along each edge that is typical of the members, there and also back."""
        yield Lesson(predicate, ())
        shares = self.features[members].sum(0)[: 2 * self.relations]
        lift = shares**2 / np.maximum(self.features.sum(0)[: len(shares)], 1)
        for entering in np.argsort(-lift, kind="stable")[: min(4, (shares >= 3).sum())].tolist():
            yield Lesson(predicate, (entering ^ 1,))
            yield Lesson(predicate, (entering ^ 1, entering))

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
        sides, fresh = [self._atom(0, colour, 1) for colour in lesson.beside], count(steps + 1)
        for at, condition in lesson.conditions:
            for colour in condition:
                sides.append(self._atom(other := next(fresh), colour, at))
                at = other
        end = steps if lesson.predicate < self.relations else 0
        return CodedRule((0, lesson.predicate, end), (*path, *sides))

    def _atom(self, source: int, colour: int, target: int) -> tuple[int, int, int]:
        if colour >= 2 * self.relations:
            return target, colour - self.relations, target
        return (target, colour // 2, source) if colour % 2 else (source, colour // 2, target)

    def best(self, seed: Lesson) -> _Count | None:
        """The seed with the side conditions that raise its gain."""
        found = [self._count(seed)]
        while (one := found[-1]) and len(one.lesson.conditions) < _CONDITIONS:
            lesson = self._conditioned(one)
            found.append(self._count(lesson) if lesson else None)
        gaining = [one for one in found if one and one.gain() > 0]
        return max(gaining, key=_Count.gain, default=None)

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
        """The lesson with the one more condition that seems to gain most.

        If none gains and another may follow, it is the one that tells most, by FOIL's measure.
        """
        lesson, (steps, sides) = one.lesson, _atoms(one.lesson)
        least = max(one.gain(), 0)
        if _gain(lesson.support, lesson.support, steps, sides + 1) <= least:
            return None
        satisfied = [self.satisfied[entities] for entities in one.places]
        true = np.array(
            [(one.true @ rows) * self._open(lesson, i) for i, rows in enumerate(satisfied)]
        )
        derived = np.array([rows.sum(0) for rows in satisfied])
        worth = _gain(true, derived, steps, sides + self.lengths) - least
        if worth.max() <= 0 and not least and len(lesson.conditions) + 1 < _CONDITIONS:
            lift = (true + 1e-9) / (derived + 1) / lesson.confidence
            worth = true * np.log(lift / _LEAST_LIFT) * (_gain(true, true, steps, sides + 2) > 0)
        if worth.max() <= 0:
            return None
        place, column = divmod(int(worth.argmax()), len(self.conditions))
        *colour, feature = condition = self.conditions[column]
        if colour and lesson.predicate >= self.relations:  # the path goes on to that neighbour
            lesson = lesson._replace(colours=(*lesson.colours, colour[0] ^ 1))
            place, condition = place + 1, (feature,)
        return lesson._replace(conditions=(*lesson.conditions, (place, condition)))

    def _open(self, lesson: Lesson, place: int) -> np.ndarray:
        """The conditions that a network can test at this place, and that the head does not give."""
        p, last = lesson.predicate, place == len(lesson.colours)
        (first, final), simple = self.ends.T, self.lengths == 1
        if p < self.relations:
            own = 2 * p + 1 if place == 0 else 2 * p if last else -1
            return (first != own) & (simple | all(len(one) == 1 for one in lesson.at(place)))
        back = lesson.colours[place - 1] if place else p + self.relations
        is_own = (first == back) & (final == p + self.relations)
        return ~is_own & (simple | (last and place < 2))
