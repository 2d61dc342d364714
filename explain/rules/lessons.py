"""Short rules that counting supports, as goals for training.

Left to itself, a network also leans on facts that merely tend to be there, and its sound rules
grow atoms that add nothing. So it is taught to fire on these bodies alone. Lessons are never
printed: the program is extracted from what the network has become.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kg2rules.encoders.coloured import entity_edges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, fact_keys
from kg2rules.errors import LimitError
from kg2rules.explain.rules.bodies import CodedRule, as_graph
from kg2rules.explain.rules.chains import frequent_chains
from kg2rules.explain.rules.cover import spread_over_predicates
from kg2rules.explain.rules.matching import Matcher
from kg2rules.gnn.mgnn.lessons import Lessons
from kg2rules.gnn.task import Task

CONFIDENCE = 0.55  # a rule gains from each true fact that it derives, if more often right than this
_CONDITIONS = 2
_FACTS_EACH = 100  # facts of a predicate whose paths are counted
_MAX_FACTS = 6000
_CHAINS_EACH = 8
_MAX_CHAINS = 1000


class _Count(NamedTuple):
    rule: CodedRule
    heads: Ids  # (K, 3) what it derives, less facts that match their own body
    true: np.ndarray  # (K,)
    values: dict[int, Ids]  # each variable's entity in one match of each head

    def gain(self, among: np.ndarray | slice = slice(None)) -> float:
        return _gain(self.true[among].sum(), len(self.true[among]), len(self.rule.body))


def _gain(true: Ids, derived: Ids | int, atoms: int) -> np.ndarray:
    """Each atom doubles the number of facts that a rule must get right beyond its share."""
    return true - CONFIDENCE * (derived + 2**atoms)


def count_lessons(task: Task, depth: int) -> Lessons | None:
    """Paths of at most ``depth`` steps with side conditions, each of which adds to the others."""
    counter, kept, covered = _Counter(task), [], set[int]()
    found = {one.rule: one for seed in counter.seeds(depth) if (one := counter.best(seed))}
    for one in sorted(found.values(), key=lambda one: -one.gain()):
        keys = fact_keys(one.heads, task.graph.size, len(task.vocabulary)).tolist()
        if one.gain(np.array([key not in covered for key in keys], bool)) > 0:
            kept.append(one)
            covered.update(keys)
    if not kept:
        return None
    return Lessons(
        *as_graph([one.rule for one in kept], task.vocabulary),
        np.array([one.true.sum() for one in kept]),
        np.array([one.true.sum() / (len(one.true) + 1) for one in kept]),
        CodedGraph(task.graph.size, np.concatenate([one.heads for one in kept])),
    )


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

    def seeds(self, depth: int) -> Iterator[CodedRule]:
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
            colours = [c for c in colours if c >= 0]
            yield self._path((0, p, len(colours)), colours)
        for p in np.unique(facts[~binary, 1])[: _MAX_CHAINS // _CHAINS_EACH].tolist():
            yield self._path((0, p, 0), [])
            shares = self.features[facts[facts[:, 1] == p, 0]].sum(0)[: 2 * self.relations]
            lift = shares**2 / np.maximum(self.features.sum(0)[: len(shares)], 1)
            for entering in np.argsort(-lift, kind="stable")[
                : min(4, (shares >= 3).sum())
            ].tolist():
                yield self._path((0, p, 0), [entering ^ 1])
                yield self._path((0, p, 0), [entering ^ 1, entering])

    def _walks(self, colours: Ids) -> np.ndarray:
        """About how many walks have these colours, from how often two colours meet at an entity."""
        meeting, edges = (self.degrees.T @ self.degrees).tocsr(), self.degrees.sum(0)
        walks = edges[colours[:, 0]]
        for before, after in zip(colours.T, colours.T[1:], strict=False):
            if (at := np.flatnonzero(after >= 0)).size:
                walks[at] *= meeting[before[at], after[at] ^ 1] / edges[before[at]]
        return walks

    def _path(self, head: tuple[int, int, int], colours: list[int]) -> CodedRule:
        return CodedRule.of(head, [self._atom(i, c, i + 1) for i, c in enumerate(colours)])

    def _atom(self, source: int, colour: int, target: int) -> tuple[int, int, int]:
        if colour >= 2 * self.relations:
            return target, colour - self.relations, target
        return (target, colour // 2, source) if colour % 2 else (source, colour // 2, target)

    def best(self, seed: CodedRule) -> _Count | None:
        """The seed with the side conditions that raise its gain."""
        one = self._count(seed)
        for _ in range(_CONDITIONS):
            rule = self._conditioned(one) if one else None
            better = self._count(rule) if rule else None
            if not one or not better or better.gain() <= one.gain():
                break
            one = better
        return one if one and one.gain() > 0 else None

    def _count(self, rule: CodedRule) -> _Count | None:
        facts, unary = self.task.graph.facts, rule.head[1] >= self.relations
        limit = len(facts) * 4 + 1000 if unary else 40 * self.sizes[rule.head[1]] + 1000
        try:
            matches = self.matcher.derive(rule, limit=limit)
        except LimitError:
            return None
        circular = (facts[matches.rows] == matches.heads[:, None]).all(2).any(1)
        keep = ~circular & ~self.held_out.holds(matches.heads)
        heads, values = matches.heads[keep], {}
        for (s, _, o), rows in zip(rule.body, matches.rows[keep].T, strict=True):
            values |= {s: facts[rows, 0], o: facts[rows, 2]}
        return _Count(rule, heads, self.task.known.holds(heads), values | {0: heads[:, 0]})

    def _conditioned(self, one: _Count) -> CodedRule | None:
        """The rule with the one more atom on one variable that seems to gain most."""
        (x, p, y), body = one.rule
        best, rule = max(one.gain(), -CONFIDENCE * len(one.true) / 4), None
        if _gain(one.true.sum(), one.true.sum(), len(body) + 1) <= max(best, 0):
            return None
        for v, entities in one.values.items():
            features = self.features[entities]
            gains = _gain(one.true @ features, features.sum(0), len(body) + 1)
            own = [2 * p, 2 * p + 1] if p < self.relations else [p + self.relations]
            gains[own if v in (x, y) else []] = -np.inf  # a true fact meets those by itself
            if gains.max() > best:
                best, atom = gains.max(), self._atom(max(one.values) + 1, int(gains.argmax()), v)
                rule = CodedRule.of(one.rule.head, [*body, atom])
        return rule
