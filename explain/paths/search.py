"""The cheapest loop-free paths of bounded length: Yen's algorithm over Bellman-Ford rounds.

Arcs are known by their position and never by their ends, so parallel edges stay apart. Costs
must not be negative. An arc of infinite cost is absent. The kernels are written as plain loops,
which compile several times faster than array expressions.
"""

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.kernel import kernel

SOURCE, TARGET = 0, 1  # the node numbers of a link's subject and object
Array = np.ndarray


def cheapest_paths(
    tails: Ids, heads: Ids, costs: Array, count: int, limit: int
) -> tuple[list[Ids], Array]:
    """The arcs and costs of up to ``count`` paths from SOURCE to TARGET, the cheapest first."""
    nodes = max(tails.max(initial=TARGET), heads.max(initial=TARGET)) + 1
    pool = np.full((count * limit + 1, limit), -1)
    totals, spurs = np.full(len(pool), np.inf), np.zeros(len(pool), np.int64)
    taken, tables = np.full(count, -1), (np.empty((limit + 1, nodes), t) for t in (float, np.int64))
    _yen(tails, heads, np.array(costs, float), pool, totals, spurs, taken, *tables)
    taken = taken[taken >= 0]
    return [path[path >= 0] for path in pool[taken]], totals[taken]


@kernel()
def _yen(
    tails: Ids,
    heads: Ids,
    costs: Array,
    pool: Ids,
    totals: Array,
    spurs: Ids,
    taken: Ids,
    least: Array,
    last: Ids,
) -> None:
    """Fill ``pool`` with candidates, padded with -1, and ``taken`` with the rows of the best.

    A candidate leaves the path that it came from at step ``spurs[row]``; that is -1 once taken.
    """
    allowed = np.empty_like(costs)
    totals[0], size = _complete(pool[0], spurs[0], tails, heads, costs, least, last), 1
    for rank in range(len(taken)):
        cheapest = np.inf
        for row in range(size):
            if spurs[row] >= 0 and totals[row] < cheapest:
                taken[rank], cheapest = row, totals[row]
        if cheapest == np.inf or rank + 1 == len(taken):
            return
        path, first = pool[taken[rank]], spurs[taken[rank]]
        spurs[taken[rank]] = -1
        for step in range(first, len(path)):
            if path[step] < 0:
                break
            for arc in range(len(costs)):
                allowed[arc] = costs[arc]
            for other in range(rank + 1):  # bar each step that a taken path makes from here
                shared = 0
                while shared < step and pool[taken[other], shared] == path[shared]:
                    shared += 1
                if shared == step:
                    allowed[pool[taken[other], step]] = np.inf
            for earlier in range(step):
                pool[size, earlier] = path[earlier]
            totals[size] = _complete(pool[size], step, tails, heads, allowed, least, last)
            spurs[size] = step
            size += 1


@kernel()
def _complete(
    path: Ids, step: int, tails: Ids, heads: Ids, costs: Array, least: Array, last: Ids
) -> float:
    """Extend ``path[:step]`` to TARGET as cheaply as its room allows, and return the whole cost.

    ``least[k, v]`` is the cost of reaching v within k steps, and ``last[k, v]`` the arc by which
    round k lowered it. A loop lowers nothing, so the result has none.
    """
    start, spent, barred = SOURCE, 0.0, np.zeros(least.shape[1], np.bool_)
    for k in range(step):
        barred[start] = True
        start, spent = heads[path[k]], spent + costs[path[k]]
    for node in range(len(barred)):
        least[step, node] = spent if node == start else np.inf
    for k in range(step + 1, len(path) + 1):
        for node in range(len(barred)):
            least[k, node], last[k, node] = least[k - 1, node], -1
        for arc in range(len(costs)):
            cost, head = least[k - 1, tails[arc]] + costs[arc], heads[arc]
            if cost < least[k, head] and not barred[head]:
                least[k, head], last[k, head] = cost, arc
    node = TARGET
    for k in range(len(path), step, -1):
        if last[k, node] >= 0:  # once true, true down to the start: each gain follows on another
            path[k - 1], node = last[k, node], tails[last[k, node]]
    return least[len(path), TARGET]
