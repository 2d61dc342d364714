"""Positions for the nodes of a small graph."""

from functools import lru_cache

import networkx as nx
import numpy as np

Link = tuple[int, int]

_STARTS, _STEPS = 10, 80
_CLEARANCE = 0.8  # between the line through the two ends and the nodes that lie between them


@lru_cache(maxsize=4096)
def layout(size: int, links: frozenset[Link], ends: bool) -> np.ndarray:
    """(size, 2) positions in which a link is about 1 long, by stress majorisation.

    With ``ends``, nodes 0 and 1 are held left and right, the nodes on routes between them keep
    their order, and the straight line from one to the other stays free. networkx's layouts take
    no such constraints.
    """
    if size == 1:
        return np.zeros((1, 2))
    graph = nx.empty_graph(size)
    graph.add_edges_from(links)
    columns = _columns(graph) if ends else {}
    held, x = list(columns), list(columns.values())
    if ends:
        graph.add_edge(0, 1, weight=columns[1])
    wanted = nx.floyd_warshall_numpy(graph)
    wanted[np.isinf(wanted)] = wanted[np.isfinite(wanted)].max() + 1
    weight = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    wanted **= 1.1  # which pulls chains straight

    # Points are complex numbers; each row is one random start.
    points = np.random.default_rng(0).normal(size=(_STARTS, size, 2)) @ np.array([1, 1j])
    for step in range(_STEPS):
        apart = points[:, :, None] - points[:, None, :]
        distance = np.abs(apart)
        way = apart / (distance + 1e-9)
        goals = (weight * (points[:, None, :] + wanted * way)).sum(axis=2) / weight.sum(axis=1)
        points = 0.5 * (points + goals + (np.maximum(0.9 - distance, 0) * way).sum(axis=2))
        if ends:
            points.real[:, held] = x
            if step > _STEPS // 3:
                inside = (points.real > 0) & (points.real < columns[1])
                cleared = np.copysign(np.maximum(np.abs(points.imag), _CLEARANCE), points.imag)
                points.imag = np.where(inside, cleared, points.imag)
            points.imag[:, :2] = 0
    distance = np.abs(points[:, :, None] - points[:, None, :])
    stress = weight * (distance - wanted) ** 2 + 8 * np.maximum(0.8 - distance, 0) ** 2
    best = points[stress.sum(axis=(1, 2)).argmin()]
    if not ends:  # Lay the longest axis level, with node 0 on the left.
        best = best - best.mean()
        best = best * np.exp(-0.5j * np.angle((best**2).sum()))
        best = -best if best[0].real > 0 else best
    return np.stack([best.real, best.imag * (1 if best.imag.sum() >= 0 else -1)], axis=1)


def _columns(graph: nx.Graph) -> dict[int, float]:
    """The x of nodes 0 and 1, and of each node on a route between them."""
    joined = nx.Graph([*graph.edges, (0, 1)])
    block = next(nodes for nodes in nx.biconnected_components(joined) if {0, 1} <= nodes)
    left, right = (
        nx.single_source_shortest_path_length(joined.subgraph(block - {1 - end}), end)
        for end in (0, 1)
    )
    between = block - {0, 1}
    width = max((left[node] + right[node] for node in between), default=1)
    inner = {node: width * left[node] / (left[node] + right[node]) for node in between}
    return {0: 0, 1: width, **inner}
