import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.explain.paths.computation_graph import Neighbours
from kg2rules.explain.paths.search import SOURCE, TARGET, cheapest_paths
from kg2rules.explain.paths.settings import PathSettings

NODES = 6
nodes = st.integers(0, NODES - 1)
seeded = settings(derandomize=True, deadline=None, max_examples=150)
fact_sets = st.sets(st.tuples(nodes, st.integers(0, 1), nodes), min_size=4, max_size=16)
LINK = np.array([0, 0, 1], np.int32)


def all_paths(graph, limit):
    graph.add_nodes_from([SOURCE, TARGET])
    found = nx.all_simple_edge_paths(graph, SOURCE, TARGET, limit)
    return [tuple(key for *_, key in path) for path in found]


def neighbours(facts, size=NODES):
    return Neighbours(CodedGraph(size, np.array(sorted(facts), np.int32).reshape(-1, 3)))


@seeded
@given(
    st.lists(st.tuples(nodes, nodes, st.sampled_from([0, 0, 1, 2, 5, np.inf])), min_size=8),
    st.integers(1, 12),
    st.integers(1, 5),
)
def test_search_agrees_with_enumeration(arcs, count, limit):
    tails, heads = (np.array([arc[i] for arc in arcs], np.int32) for i in range(2))
    costs = np.array([arc[2] for arc in arcs], float)
    graph = nx.MultiDiGraph((u, v, i, {}) for i, (u, v, c) in enumerate(arcs) if c < np.inf)
    expected = {path: costs[list(path)].sum() for path in all_paths(graph, limit)}

    paths, totals = cheapest_paths(tails, heads, costs, count, limit)

    found = list(map(tuple, paths))
    assert len(set(found)) == len(found)
    assert [expected[path] for path in found] == list(totals) == sorted(expected.values())[:count]


@seeded
@given(fact_sets, st.integers(1, 5))
def test_pruning_keeps_every_short_path_but_not_the_link_itself(facts, limit):
    index = neighbours(facts)
    others = [(s, o, i, {}) for i, (s, p, o) in enumerate(sorted(facts)) if (s, p, o) != (0, 0, 1)]
    paths = all_paths(nx.MultiGraph(others), limit)

    graph = index.around(LINK, PathSettings(max_length=limit), hops=2, reach=0)

    on_paths, masked = {row for path in paths for row in path}, set(graph.rows[: graph.masked])
    assert on_paths <= masked
    assert limit > 3 or on_paths == masked
    assert len(set(graph.rows)) == len(graph.rows)
    assert set(graph.rows) <= {row for _, _, row, _ in others}
    assert (
        graph.entities[graph.facts[:, [0, 2]]] == index.graph.facts[graph.rows][:, [0, 2]]
    ).all()


@seeded
@given(fact_sets, st.integers(1, 3), st.integers(0, 2))
def test_context_holds_all_that_the_model_sees(facts, hops, reach):
    index = neighbours(facts - {(0, 0, 1)})
    rows = index.graph.facts.tolist()
    whole = nx.Graph((s, o) for s, _, o in rows)
    whole.add_nodes_from(range(NODES))

    graph = index.around(LINK, PathSettings(max_length=3), hops, reach)

    radii = [(0, hops), (1, hops)] + [(v, reach) for v in graph.entities[graph.heads] if reach]
    near = {u for v, radius in radii for u in nx.ego_graph(whole, v, radius - 1)}
    assert {i for i, (s, _, o) in enumerate(rows) if {s, o} & near} <= set(graph.rows)


def test_the_k_core_peels_until_nothing_changes():
    path, tail = [(0, 0, 2), (2, 0, 1)], [(2, 0, 3), (3, 0, 4)]
    index = neighbours(path + tail)

    def masked(core):
        graph = index.around(LINK, PathSettings(max_length=6, core=core), 1, 0)
        return set(map(tuple, index.graph.facts[graph.rows[: graph.masked]].tolist()))

    assert masked(2) == set(path)
    assert masked(0) == masked(9) == set(path + tail)  # a core that leaves nothing is undone


def test_the_budget_keeps_whole_paths_among_thousands_of_ties():
    size = 3000
    index = neighbours([(end, 0, v) for end in (0, 1) for v in range(2, size)], size)

    graph = index.around(LINK, PathSettings(max_length=3, max_facts=50), 2, 2)

    assert len(graph.facts) <= 100
    assert len(cheapest_paths(graph.tails, graph.heads, graph.tolls, 5, 3)[0]) == 5


def test_tolls_are_log_degrees_in_the_whole_graph_and_spare_the_ends():
    index = neighbours(
        [(5, 0, 0), (0, 0, 4), (0, 0, 1), (0, 0, 2), (5, 0, 3), (4, 0, 3), (4, 1, 4)]
    )

    graph = index.around(np.array([5, 1, 4]), PathSettings(max_length=2), 1, 0)

    tolls = dict(zip(graph.entities[graph.heads].tolist(), np.exp(graph.tolls), strict=True))
    assert tolls == pytest.approx({5: 1, 4: 1, 0: 4, 3: 2})
