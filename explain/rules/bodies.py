"""Rules in a model's own numbers, and the test of soundness.

Adding facts or merging entities never lowers an output. So the model's output on a rule's body,
taken as a tiny graph, is a lower bound wherever the body matches, and is reached on that graph.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED, CodedGraph, Vocabulary
from kg2rules.gnn.mgnn.model import MGNN

CodedAtom = tuple[int, int, int]  # variable, predicate, variable; a unary atom repeats its variable

_BATCH_ATOMS = 20_000


class CodedRule(NamedTuple):
    """Variables are small numbers. One that only the head has ranges over all entities.

    The head's two variables differ in value, unless the model predicts its relation of an entity
    with itself.
    """

    head: CodedAtom
    body: tuple[CodedAtom, ...]

    @classmethod
    def of(cls, head: Sequence[int], body: Iterable[Sequence[int]]) -> "CodedRule":
        """The rule with a variable for each entity of these facts, in a form that reads well.

        The head has 0 and 1. Atoms follow a shortest path from 0 to 1, and then spread outwards.
        """
        atoms = sorted({(p, s, o) for s, p, o in body})
        distance = _distances(atoms, head[2])
        numbers = {entity: i for i, entity in enumerate(dict.fromkeys((head[0], head[2])))}
        ordered, at = [], head[0]
        while atoms:
            steps = [
                a
                for a in atoms
                if at in a[1:] and distance.get(a[1] + a[2] - at, 0) < distance.get(at, 0)
            ]
            far = len(numbers)
            atom = (
                steps[0]
                if steps
                else min(atoms, key=lambda a: min(numbers.get(v, far) for v in a[1:]))
            )
            at = atom[1] + atom[2] - at if steps else at
            atoms.remove(atom)
            s, o = (numbers.setdefault(v, len(numbers)) for v in atom[1:])
            ordered.append((s, atom[0], o))
        return cls((0, head[1], numbers[head[2]]), tuple(ordered))

    def without(self, *positions: int) -> "CodedRule":
        """The rule less these body atoms."""
        gone = set(positions)
        return CodedRule(self.head, tuple(a for i, a in enumerate(self.body) if i not in gone))


def _distances(atoms: list[tuple[int, int, int]], start: int) -> dict[int, int]:
    distance, steps = {start: 0}, 0
    while ring := {
        v
        for _, s, o in atoms
        for u, v in ((s, o), (o, s))
        if distance.get(u) == steps and v not in distance
    }:
        steps += 1
        distance |= dict.fromkeys(ring, steps)
    return distance


def as_graph(rules: Sequence[CodedRule], vocabulary: Vocabulary) -> tuple[CodedGraph, Ids]:
    """The bodies side by side, with an entity for each variable; and the (B, 3) heads."""
    lengths = np.array([len(rule.body) + 1 for rule in rules])
    numbers = chain.from_iterable(chain(rule.head, *rule.body) for rule in rules)
    atoms = np.fromiter(numbers, np.int64).reshape(-1, 3)
    heads = np.cumsum(lengths) - lengths
    sizes = np.maximum.reduceat(np.maximum(atoms[:, 0], atoms[:, 2]), heads) + 1
    atoms[:, ::2] += np.repeat(np.cumsum(sizes) - sizes, lengths)[:, None]
    return body_graph(int(sizes.sum()), np.delete(atoms, heads, 0), vocabulary), atoms[heads]


def body_graph(size: int, atoms: Ids, vocabulary: Vocabulary) -> CodedGraph:
    """The graph of (N, 3) atoms, in which whatever has a value has its property too."""
    properties = atoms[atoms[:, 1] >= len(vocabulary) - len(vocabulary.values)]
    properties[:, 1] = vocabulary.implied[properties[:, 1]]
    return CodedGraph(size, np.r_[atoms, properties].astype(np.int32))


def rule_outputs(model: MGNN, rules: Sequence[CodedRule]) -> Ids:
    """The model's output for each head on its body. A rule is sound at any cutoff up to it."""
    batch = np.cumsum([len(rule.body) + 2 for rule in rules]) // _BATCH_ATOMS
    bounds = [*np.flatnonzero(np.diff(batch, prepend=-1)), len(rules)]
    outputs = np.empty(len(rules), np.int64)
    for first, last in pairwise(bounds):
        graph, heads = as_graph(rules[first:last], model.vocabulary)
        if model.network.shape.encoding != "pairs":  # the others cannot see a bare link
            graph = CodedGraph(graph.size, graph.facts[graph.facts[:, 1] != LINKED])
        outputs[first:last] = model.on_coded(graph).outputs(heads)
    return outputs
