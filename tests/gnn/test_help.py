from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from kg2rules.encoders.graphsets.graphset import GraphSet, Member
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.graphsets.objects import read_networkx
from kg2rules.encoders.graphsets.synthetic import expressivity
from kg2rules.errors import InputError
from kg2rules.gnn.help.alphabet import Alphabet
from kg2rules.gnn.help.messages import GatedSum
from kg2rules.gnn.help.network import Pooling
from kg2rules.gnn.help.training import ConceptSettings, train
from kg2rules.gnn.threads import using_threads
from tests.molecules import molecules


def collection(graphs):
    return read_networkx(graphs, Labelling(optional=True, label="label"))


def fit(graphs, **settings):
    alphabet, targets = Alphabet.of(graphs), graphs.targets(graphs.classes)
    coded = alphabet.encode(graphs)
    return train(alphabet, coded, graphs.classes, targets, ConceptSettings(**settings))


def accuracy(model, graphs):
    return (
        model.apply(model.alphabet.encode(graphs)).classes == graphs.targets(model.classes)
    ).mean()


def results(model, graphs):
    """By graph name: the class, its exact score, and each node's concept at each level."""
    graphs = collection(graphs)
    outcome = model.apply(model.alphabet.encode(graphs))
    found = {n: [c, s] for n, c, s in zip(graphs.names, *outcome[:2], strict=True)}
    holders = np.arange(len(graphs.node_names))
    for pooling in outcome.poolings:
        holders = pooling.parents[holders]
        for name, concept in sorted(
            zip(graphs.node_names, pooling.upper.labels[holders], strict=True)
        ):
            found[name.partition("/")[0]].append((name, concept))
    return found


@pytest.fixture(scope="module")
def model():
    return fit(collection(molecules(60)), steps=40, clusters=8)


def test_gated_sum_has_the_values_and_gradients_of_plain_torch():
    random = np.random.default_rng(0)
    arcs = random.integers([[7], [3], [7]], size=(3, 30))
    states, gates = (torch.tensor(random.normal(size=(n, 4)), requires_grad=True) for n in (7, 3))
    plain = torch.zeros_like(states).index_add(
        0, torch.tensor(arcs[0]), states[arcs[2]] * gates[arcs[1]]
    )
    assert torch.allclose(GatedSum.apply(states, gates, arcs), plain)
    assert torch.autograd.gradcheck(lambda a, b: GatedSum.apply(a, b, arcs), (states, gates))


@pytest.mark.parametrize("seed", range(5))
def test_pooling_is_the_quotient_by_components_that_share_a_concept(seed):
    graph = nx.gnp_random_graph(25, 0.12, seed=seed)
    graph.graph["label"] = "a"
    graphs = collection([graph])
    concepts = np.random.default_rng(seed).integers(3, size=25)
    pooling = Pooling.of(Alphabet.of(graphs).encode(graphs).layout, concepts)
    inside = nx.subgraph_view(graph, filter_edge=lambda u, v: concepts[u] == concepts[v])
    quotient = nx.quotient_graph(graph, list(nx.connected_components(inside)))
    blocks = [frozenset(np.flatnonzero(pooling.parents == p)) for p in range(len(pooling.upper))]
    assert set(blocks) == set(quotient)
    arcs = sorted((blocks.index(u), blocks.index(v)) for u, v in quotient.to_directed().edges)
    assert sorted(map(tuple, pooling.upper.arcs[::2].T)) == arcs
    assert (pooling.upper.labels[pooling.parents] == concepts).all()


def test_a_graph_gets_the_same_result_alone_in_any_batch_and_in_any_node_order(model, monkeypatch):
    graphs = molecules(30, seed=1)
    together = results(model, graphs)
    assert all(results(model, [graph]) == {graph.name: together[graph.name]} for graph in graphs)
    shuffled = []
    for graph in reversed(graphs):
        shuffled.append(nx.Graph(**graph.graph))
        shuffled[-1].add_nodes_from(list(graph.nodes(data=True))[::-1])
        shuffled[-1].add_edges_from(graph.edges)
    monkeypatch.setattr("kg2rules.gnn.help.model.BATCH_NODES", 50)
    with using_threads(2):
        assert results(model, shuffled) == together


def test_a_single_node_is_classified(model):
    graph = nx.Graph(name="dot", label="safe")
    graph.add_node(0, element="C")
    assert len(results(model, [graph])["dot"]) == 4


def test_one_cycle_is_told_from_two():
    graphs = expressivity(200)
    assert accuracy(fit(graphs, steps=120), graphs) == 1


@pytest.mark.parametrize("directed", [False, True])
def test_relations_and_directions_count(directed):
    """Both classes have the same nodes, and each node meets the same relations in both."""
    graphs = []
    for number in range(40):
        size, shift = 12 * (1 + number % 3), number % 2
        graph = (nx.DiGraph if directed else nx.Graph)(label=shift)
        for i in range(size):
            graph.add_node(i, type="abc"[i % 3] if directed else "aabb"[i % 4])
            if directed:
                graph.add_edge(i, (i + 1 - 2 * shift) % size)
            else:
                graph.add_edge(i, (i + 1) % size, relation="rs"[(i + shift) % 2])
        graphs.append(graph)
    assert accuracy(fit(collection(graphs), steps=60), collection(graphs)) == 1


def test_a_value_is_a_tag_if_several_entities_have_it():
    members = [
        Member(str(i), "a", {"x": (f"type{i}", "colour = red", f"id = {i}")}, []) for i in range(5)
    ]
    graphs, types = GraphSet.of(members, directed=True), [f"type{i}" for i in range(5)]
    assert Alphabet.of(graphs).tags == ("colour = red", *types)
    assert Alphabet.of(replace(graphs, overlapping=True)).tags == (*types,)


def test_a_seed_fixes_the_model_and_leaves_global_state_alone(model):
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    with torch.no_grad():
        again = fit(collection(molecules(60)), steps=40, clusters=8)
    assert again.to_file().to_bytes() == model.to_file().to_bytes()
    assert (torch.get_rng_state() == before[0]).all()
    assert (np.random.get_state()[1] == before[1]).all()
    assert torch.get_num_threads() == before[2]


@pytest.mark.parametrize(
    "wrong", [{"clusters": 1}, {"levels": 9}, {"steps": 0}, {"purity": 0}, {"width": 8.0}]
)
def test_bad_settings_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        ConceptSettings(**wrong)
