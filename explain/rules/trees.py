"""Tree-shaped bodies: the only ones that a network's state can depend on.

A tree is a set of conditions on an entity (FIRST), or on a pair of them (FIRST, SECOND, BETWEEN).
Seen from v, the colour 2r stands for r(u, v), and 2r + 1 for r(v, u).
"""

from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import NamedTuple

from kg2rules.encoders.vocabulary import LINKED
from kg2rules.explain.rules.bodies import CodedAtom, CodedRule

FIRST, SECOND, BETWEEN = range(3)
ANCHOR = -1  # as a label: "is the anchor"


class Condition(NamedTuple):
    """Some neighbour by all the colours in ``labels`` satisfies ``branch``.

    Without a branch, the labels are unary predicates or, BETWEEN, colours.
    """

    place: int
    labels: frozenset[int]
    branch: "Tree | int" = 0  # not None, whose hash would order sets differently in each run


Tree = frozenset[Condition]
ANYTHING = Tree()


def having(tree: Tree, labels: Iterable[int], place: int = FIRST) -> Tree:
    """The tree with one more condition."""
    return tree | {Condition(place, frozenset(labels))}


def beyond(tree: Tree, colours: Iterable[int]) -> Tree:
    """Some neighbour by these colours (by any, if there are none) satisfies the tree."""
    labels = frozenset(colours)
    back = {colour ^ 1 for colour in labels}
    branch = Tree(c for c in tree if not (c.branch == ANYTHING and c.labels <= back))
    return Tree([Condition(FIRST, labels, branch)])


def turned(tree: Tree) -> Tree:
    """The same of (b, a) as the tree says of (a, b)."""
    return Tree(
        Condition(BETWEEN, frozenset(colour ^ 1 for colour in c.labels))
        if c.place == BETWEEN
        else Condition(FIRST + SECOND - c.place, c.labels, c.branch)
        for c in tree
    )


def of_first(tree: Tree) -> Tree:
    """What a holds if some pair (a, b) satisfies the tree."""
    colours = [colour for c in tree if c.place == BETWEEN for colour in c.labels]
    other = turned(Tree(c for c in tree if c.place == SECOND))
    return Tree(c for c in tree if c.place == FIRST) | beyond(other, colours)


class Implication:
    """Which conditions follow from which, remembered for the length of one search."""

    def __init__(self) -> None:
        self.holds = cache(self._holds)

    def _holds(self, strong: Condition, weak: Condition) -> bool:
        if strong.place != weak.place or not strong.labels >= weak.labels:
            return False
        if isinstance(strong.branch, int) or isinstance(weak.branch, int):
            return strong.branch == weak.branch
        return all(any(self.holds(a, b) for a in strong.branch) for b in weak.branch)


def as_rule(tree: Tree, predicate: int, ends: tuple[int, int], linked: bool) -> CodedRule:
    """The rule whose head has the entities at the places ``ends``. ``linked``: they must be."""
    atoms: list[CodedAtom] = []
    fresh = count(2)

    def variable(conditions: Iterable[Condition], unless_anchor: int) -> int:
        anchored = any(ANCHOR in c.labels for c in conditions)
        return FIRST if anchored else unless_anchor

    def join(v: int, colours: Iterable[int], u: int) -> None:
        edges = [(v, c // 2, u) if c % 2 else (u, c // 2, v) for c in colours]
        atoms.extend(edges or [(v, LINKED, u)])

    def state(v: int, conditions: Iterable[Condition]) -> None:
        for _, labels, branch in conditions:
            if not isinstance(branch, int):
                join(v, labels, u := variable(branch, next(fresh)))
                state(u, branch)
            elif ANCHOR not in labels:
                atoms.append((v, max(labels), v))  # a value comes after its property

    first, second, between = ([c for c in tree if c.place == p] for p in (FIRST, SECOND, BETWEEN))
    names = FIRST, variable(second, SECOND)
    state(names[FIRST], first)
    state(names[SECOND], second)
    if linked:
        join(FIRST, [colour for c in between for colour in c.labels], SECOND)
    return CodedRule.of((names[ends[0]], predicate, names[ends[1]]), atoms)
