"""The weakest bodies that give a node of the circuit each value.

The front of a node between ``low`` and ``high`` lists bodies with values. Each body guarantees its
value, and wherever the node has a value v >= low, some body with a value of at least min(v, high)
matches. No body stays if a weaker one has as large a value. The circuit has no cycle and each
front is finite, so the search ends.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from weakref import WeakKeyDictionary

import numpy as np

from kg2rules.explain.rules.budget import Budget
from kg2rules.explain.rules.circuit import Input, Node, Product, Sum
from kg2rules.explain.rules.trees import ANYTHING, Condition, Implication, Tree
from kg2rules.gnn.mgnn.kernels import UNIT
from kg2rules.kernel import kernel

Front = list[tuple[Tree, int]]
_JOINED = 40  # times the room: the pairs of bodies that one step may weigh
_CONDITIONS = 4096  # in one step, since all pairs of them are compared
_ROWS = 4096  # filtered between looks at the clock


class TooMany(Exception):
    """A front outgrew its room."""


class Fronts:
    """Fronts of at most ``room`` bodies, each computed for no more values than are asked for."""

    def __init__(self, budget: Budget, room: int) -> None:
        self.budget, self.room, self._implication = budget, room, Implication()
        self._known = WeakKeyDictionary[Node, list[tuple[int, int, Front]]]()

    def of(self, node: Node, low: int, high: int) -> Front:
        """The node's front. Raises TooMany or OutOfBudget."""
        resting = [(ANYTHING, min(node.low, high))] * (low <= node.low)
        low, high = max(low, node.low + 1), min(high, node.high)
        if low > high:
            return resting
        known = self._known.setdefault(node, [])
        for first, last, front in known:
            if first <= low and high <= last:
                if high == last:
                    return resting + [entry for entry in front if entry[1] >= low]
                return resting + self._weakest((t, min(v, high)) for t, v in front if v >= low)
        find = self._sum if isinstance(node, Sum) else self._product
        known.insert(0, (low, high, front := find(node, low, high)))  # type: ignore[arg-type]
        return resting + front

    def _sum(self, node: Sum, low: int, high: int) -> Front:
        """Add the inputs one by one, widest first, to the totals that may still reach ``low``."""
        least, most, left = low * node.divisor, high * node.divisor, node.span
        totals: Front = [(ANYTHING, node.rest)]
        for span, weight, source in node.terms:
            left -= span
            short = [total for _, total in totals if total < most]
            if not short:
                break
            gaps = least - left - max(short), most - min(short)
            inputs = self._seen(source, *(source.low - (-gap // weight) for gap in gaps))
            gains = [(tree, weight * (value - source.low)) for tree, value in inputs]
            totals = self._joined(totals, gains, np.add, least - left, most)
        if node.divisor == 1:
            return totals
        return self._weakest((tree, node.value(total)) for tree, total in totals)

    def _product(self, node: Product, low: int, high: int) -> Front:
        def factor(product: int, other: int) -> int:
            return -(-product * UNIT // max(other, 1))

        states = self.of(node.state, factor(low, node.scale.high), factor(high, node.scale.low))
        if not (values := [value for _, value in states]):
            return []
        scales = self.of(node.scale, factor(low, max(values)), factor(high, min(values)))
        return self._joined(states, scales, lambda a, b: a * b // UNIT, low, high)

    def _seen(self, source: Input, low: int, high: int) -> Front:
        absent = [(ANYTHING, 0)] * (low <= 0 and not source.always)
        front = self.of(source.node, low if source.always else max(low, 1), high)
        return absent + [(source.view(tree), value) for tree, value in front]

    def _weakest(self, entries: Iterable[tuple[Tree, int]]) -> Front:
        return self._joined(list(entries), [(ANYTHING, 0)], np.add, 0, 2**62)

    def _joined(self, first: Front, second: Front, combine: Callable, low: int, high: int) -> Front:
        """The front of the conjunctions of a body from each. One at ``high`` needs no other."""
        self.budget.spend()
        if len(first) * len(second) > _JOINED * self.room:
            raise TooMany
        one, other = (np.array([value for _, value in f], np.int64) for f in (first, second))
        values = np.minimum(combine(one[:, None], other), high)
        rows, columns = np.nonzero(values >= low)
        if combine is np.add:
            done = one >= high
            rows, columns = rows[~done[rows]], columns[~done[rows]]
            rows, columns = np.r_[rows, np.flatnonzero(done)], np.r_[columns, [-1] * done.sum()]
            values, second = np.c_[values, np.minimum(one, high)], [*second, (ANYTHING, 0)]
        columns = columns.astype(np.int64)
        weaker = self._weaker({c for tree, _ in first + second for c in tree})
        bits = {condition: 1 << i for i, condition in enumerate(weaker)}
        masks = {c: sum(map(bits.__getitem__, rest), bits[c]) for c, rest in weaker.items()}
        implied = _words(first, masks)[rows] | _words(second, masks)[columns]
        values = values[rows, columns]
        sizes = _BITS[implied.view(np.uint8)].sum(1, dtype=np.int64)
        kept = self._unbeaten(implied, values, np.lexsort((-values, sizes)))
        front = []
        for i, j, value in zip(*(a[kept].tolist() for a in (rows, columns, values)), strict=True):
            tree = first[i][0] | second[j][0]
            front.append((tree.difference(*map(weaker.__getitem__, tree)), value))
        return front

    def _weaker(self, conditions: set[Condition]) -> dict[Condition, frozenset[Condition]]:
        """What each condition implies. Of two that imply each other, only the first counts so."""
        if len(conditions) > min(_CONDITIONS, self.room):
            raise TooMany
        holds, weaker = self._implication.holds, dict[Condition, frozenset[Condition]]()
        for c in conditions:
            self.budget.spend()
            weaker[c] = frozenset(
                d
                for d in conditions
                if d.labels <= c.labels
                and d is not c
                and holds(c, d)
                and c not in weaker.get(d, ())
            )
        return weaker

    def _unbeaten(self, implied: np.ndarray, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The rows for which no earlier one implies less and has as large a value."""
        size = min(len(order), self.room + _ROWS)
        kept = np.empty(size, np.int64), np.empty((size, implied.shape[1]), np.uint64)
        count, kept_values = 0, np.empty(size, np.int64)
        for at in range(0, len(order), _ROWS):
            self.budget.spend()
            count = _keep(implied, values, order[at : at + _ROWS], *kept, kept_values, count)
            if count > self.room:
                raise TooMany
        return kept[0][:count]


_BITS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def _words(front: Front, masks: dict[Condition, int]) -> np.ndarray:
    """(bodies, words) a bit for each condition that a body implies."""
    words = len(masks) // 64 + 1
    whole = (reduce(or_, map(masks.__getitem__, tree), 0) for tree, _ in front)
    packed = b"".join(mask.to_bytes(8 * words, "little") for mask in whole)
    return np.frombuffer(packed, np.uint64).reshape(len(front), words)


@kernel()
def _keep(
    implied: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
    kept_implied: np.ndarray,
    kept_values: np.ndarray,
    count: int,
) -> int:
    for row in rows:
        beaten = False
        for k in range(count):
            if kept_values[k] >= values[row]:
                beaten = True
                for w in range(implied.shape[1]):
                    if kept_implied[k, w] & ~implied[row, w]:
                        beaten = False
                        break
                if beaten:
                    break
        if not beaten:
            kept[count], kept_values[count] = row, values[row]
            for w in range(implied.shape[1]):
                kept_implied[count, w] = implied[row, w]
            count += 1
    return count
