"""Bodies without their predicates, and the predicates that a graph lets them have."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, permutations, product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED, CodedGraph, Vocabulary
from kg2rules.explain.rules.budget import Budget

Slot = tuple[int, int, bool]  # an atom's two variables, and whether it is binary


class Pattern(NamedTuple):
    """The head has the variables below ``roots``: X alone, or X and Y."""

    roots: int
    slots: tuple[Slot, ...]

    @property
    def size(self) -> int:
        """The number of variables."""
        return max([self.roots, *(max(s, o) + 1 for s, o, _ in self.slots)])

    def longer(self, kinds: list[bool]) -> Iterator["Pattern"]:
        """With one more atom. One that is not joined to the head can change no output."""
        for s, o, binary in product(range(self.size + 1), range(self.size + 1), kinds):
            if min(s, o) < self.size and (binary or s == o):
                yield Pattern(self.roots, (*self.slots, (s, o, binary)))._canonical()

    def loosened(self) -> Iterator["Pattern"]:
        """With a new variable for one use of a shared one."""
        uses = [
            *range(self.roots),
            *(v for s, o, binary in self.slots for v in (s, o)[: 1 + binary]),
        ]
        for i, (s, o, binary) in enumerate(self.slots):
            ends = [(self.size, o), (s, self.size)]
            for v, (a, b) in zip((s, o), ends, strict=True):
                if binary and uses.count(v) > 1 and uses.count(a + b - self.size) > 1:
                    yield Pattern(self.roots, (*self.slots[:i], (a, b, True), *self.slots[i + 1 :]))

    def _canonical(self) -> "Pattern":
        """The same for all that differ only in the names of variables, X and Y included."""
        orders = product(
            permutations(range(self.roots)), permutations(range(self.roots, self.size))
        )
        names = (first + rest for first, rest in orders)
        forms = (sorted((n[s], n[o], binary) for s, o, binary in self.slots) for n in names)
        return Pattern(self.roots, tuple(min(forms)))


def patterns(
    roots: list[int], kinds: list[bool], most: int, budget: Budget
) -> Iterator[list[Pattern]]:
    """Those of 0 atoms, then of 1, and so on up to ``most``."""
    level = [Pattern(count, ()) for count in roots]
    for _ in range(most):
        yield level
        longer: set[Pattern] = set()
        for pattern in level:
            budget.spend()
            longer.update(pattern.longer(kinds))
        level = sorted(longer)
    yield level


class Company:
    """Which predicates meet at one entity of a graph, or between two, as a rule's must to fire."""

    def __init__(self, vocabulary: Vocabulary, graph: CodedGraph) -> None:
        self._predicates = len(vocabulary)
        s, p, o = graph.facts.T.astype(np.int64)
        forth, back, loop = self._mark(p, 0), self._mark(p, 1), self._mark(p, 2)
        pairs = np.unique(np.r_[s * graph.size + o, o * graph.size + s], return_inverse=True)[1]
        self._met = {
            1: self._meetings(np.r_[s, o, s[s == o]], np.r_[forth, back, loop[s == o]]),
            2: self._meetings(pairs, np.r_[forth, back]),
        }

    def allows(self, slots: tuple[Slot, ...], labels: Ids) -> np.ndarray:
        """For each row of (n, slots) predicates, False if the body cannot match."""
        sites: dict[tuple[int, ...], list[Ids]] = {}
        for (s, o, _), p in zip(slots, labels.T, strict=True):
            between = ((min(s, o), max(s, o)), int(s > o))
            for site, end in [((s,), 2)] if s == o else [((s,), 0), ((o,), 1), between]:
                sites.setdefault(site, []).append(self._mark(p, end))
        keep = np.ones(len(labels), bool)
        for site, marks in sites.items():
            met = self._met[len(site)]
            for one, other in combinations_with_replacement(marks, 2):
                keys = one * 3 * self._predicates + other
                keep &= (met[np.searchsorted(met[:-1], keys)] == keys) | (one < 0) | (other < 0)
        return keep

    @staticmethod
    def _mark(predicates: Ids, end: int) -> Ids:
        """As subject (0), as object (1) or as both (2)."""
        return np.where(predicates == LINKED, -1, 3 * predicates + end)

    def _meetings(self, sites: Ids, marks: Ids) -> Ids:
        shape = int(sites.max(initial=0)) + 1, 3 * self._predicates
        has = csr_array((np.ones(len(marks), bool), (sites, marks)), shape)
        one, other = (has.T @ has).nonzero()
        return np.append(np.sort(one.astype(np.int64) * shape[1] + other), -1)
