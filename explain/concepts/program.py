"""A short Datalog program that imitates the network's class from the counts of concepts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from kg2rules.datalog.naming import predicate_names
from kg2rules.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Element,
    Literal,
    Negation,
    Program,
    Rule,
    Variable,
)
from kg2rules.encoders.graph import Ids

MAX_LEAVES = 16  # or twice the number of classes
SLACK = 0.01  # of agreement, given up for a shorter program
ANY = 2**31 - 1

_G, _ANYTHING = Variable("G"), Variable("_")
_GRAPH = Atom("concept_graph", (_G,))


class Case(NamedTuple):
    """The class of graphs that have from ``low`` to ``high`` occurrences of each concept."""

    target: int
    bounds: list[tuple[int, int, int]]  # concept, low, high


@dataclass(frozen=True)
class ClassProgram:
    """Cases that exclude each other, and the class of all other graphs."""

    cases: list[Case]
    default: int

    @classmethod
    def fit(cls, counts: Ids, targets: Ids, train: Ids, valid: Ids) -> "ClassProgram":
        """The smallest decision tree over (G, concept ids) counts that does about best on valid."""
        most = max(MAX_LEAVES, 2 * len(np.unique(targets)))
        trees = [
            DecisionTreeClassifier(max_leaf_nodes=size, random_state=0)
            for size in np.unique(np.geomspace(2, most, 8).round().astype(int)).tolist()
        ]
        scores = [
            tree.fit(counts[train], targets[train]).score(counts[valid], targets[valid])
            for tree in trees
        ]
        tree = trees[int(np.argmax(np.array(scores) >= max(scores) - SLACK))]
        cases = _cases(tree, 0, {})
        default = int(np.bincount([case.target for case in cases]).argmax())
        return cls([case for case in cases if case.target != default], default)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], concepts: int, classes: int) -> "ClassProgram":
        """The inverse of ``asdict``. Raises ValueError if a number is out of range."""

        def checked(number: int, end: int) -> int:
            if type(number) is not int or not 0 <= number <= end:
                raise ValueError("invalid class program")
            return number

        cases = [
            Case(
                checked(target, classes - 1),
                [(checked(c, concepts), checked(a, ANY), checked(b, ANY)) for c, a, b in bounds],
            )
            for target, bounds in saved["cases"]
        ]
        return cls(cases, checked(saved["default"], classes - 1))

    def predict(self, counts: Ids) -> Ids:
        """(G,) the classes that the Datalog program derives."""
        targets = np.full(len(counts), self.default)
        for target, bounds in self.cases:
            concepts, lows, highs = np.array(bounds, np.int64).reshape(-1, 3).T
            chosen = counts[:, concepts]
            targets[((lows <= chosen) & (chosen <= highs)).all(axis=1)] = target
        return targets

    def datalog(self, names: Mapping[int, str], classes: Sequence[str], comment: str) -> Program:
        """Rules that derive ``concept_class(Graph,Class)`` from ``occurrence`` facts."""
        used = sorted({bound[0] for case in self.cases for bound in case.bounds})
        stems = predicate_names([re.sub("[/#:]", " ", f"n {names.get(c, c)}") for c in used])
        helpers = {
            _GRAPH.predicate: Rule(_GRAPH, (Atom("occurrence", (_ANYTHING, _ANYTHING, _G)),))
        }
        rules = []
        for target, bounds in self.cases:
            body: list[Literal] = [_GRAPH]
            for bound in bounds:
                helper, tests = _condition(stems[used.index(bound[0])].removeprefix("n_"), *bound)
                helpers[helper.head.predicate] = helper
                body += tests
            bound_by_atom = any(isinstance(literal, Atom) for literal in body[1:])
            rules.append(
                Rule(Atom("concept_case", (_G, classes[target])), tuple(body[bound_by_atom:]))
            )
        head, other = Atom("concept_class", (_G, classes[self.default])), Variable("Class")
        if rules:
            case = Atom("concept_case", (_G, other))
            rules.append(Rule(Atom(head.predicate, case.terms), (case,)))
            rules.append(Rule(head, (_GRAPH, Negation(Atom(case.predicate, (_G, _ANYTHING))))))
        return Program((*helpers.values(), *(rules or [Rule(head, (_GRAPH,))])), comment)


def _cases(tree: Any, node: int, bounds: dict[int, tuple[int, int]]) -> list[Case]:
    """The leaves below a node, or one case for them all if they have the same class."""
    nodes = tree.tree_
    target = int(tree.classes_[nodes.value[node].argmax()])
    below = [case for branch in _branches(nodes, node, bounds) for case in _cases(tree, *branch)]
    if len({case.target for case in below}) > 1:
        return below
    return [Case(target, [(concept, *limits) for concept, limits in bounds.items()])]


def _branches(nodes: Any, node: int, bounds: dict[int, tuple[int, int]]) -> Iterator[tuple]:
    if nodes.children_left[node] >= 0:
        concept, most = int(nodes.feature[node]), int(nodes.threshold[node])
        low, high = bounds.get(concept, (0, ANY))
        yield nodes.children_left[node], bounds | {concept: (low, most)}
        yield nodes.children_right[node], bounds | {concept: (most + 1, high)}


def _condition(stem: str, concept: int, low: int, high: int) -> tuple[Rule, list[Literal]]:
    """A helper rule, and literals that say with it how often the concept occurs in G."""
    if (low, high) in ((0, 0), (1, ANY)):
        has = Atom(f"has_{stem}", (_G,))
        helper = Rule(has, (Atom("occurrence", (_ANYTHING, concept, _G)),))
        return helper, [has if low else Negation(has)]
    number, one = Variable(f"N{concept}"), Variable("Occ")
    count = Atom(f"n_{stem}", (_G, number))
    element = Element((one,), (Atom("occurrence", (one, concept, _G)),))
    helper = Rule(count, (_GRAPH, Aggregate(number, "=", "count", (element,))))
    limits = (
        [("=", low)] if low == high else [(">=", low)] * (low > 0) + [("<=", high)] * (high < ANY)
    )
    return helper, [count, *(Comparison(operator, number, limit) for operator, limit in limits)]
