import pickle
from itertools import pairwise, product

import numpy as np
import pytest
import torch

from kg2rules.encoders.anchored import cone
from kg2rules.encoders.coloured import entity_edges
from kg2rules.encoders.summary import Summary
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary, best_of_each, places
from kg2rules.gnn import answers
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.calibration import CUTOFF, OUTPUT_UNIT
from kg2rules.gnn.metrics import ranks
from kg2rules.gnn.mgnn import search, sweep_inputs
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network, Shape
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.predictor import Scorer
from kg2rules.gnn.threads import using_threads
from tests.models import mark

RELATIONS = 5
VOCABULARY = Vocabulary(tuple("pqrst"), ("A", "B"))
SHAPES = [(1, 8), (2, 5), (3, 8), (3, 33), (4, 8)]  # depth and width


def hub_graph(rng, size, count):
    """Each relation joins two of four groups, mostly at a few hubs. Some facts are loops."""
    p, groups = rng.integers(RELATIONS, size=count), rng.integers(4, size=(RELATIONS, 2))
    ends = (size // 4 * rng.random((count, 2)) ** [1, 4]).astype(int) * 4 + groups[p]
    members = rng.integers(size, size=size // 2)
    classes = np.c_[members, RELATIONS + rng.integers(2, size=len(members)), members]
    facts = np.unique(np.r_[np.c_[ends[:, 0], p, ends[:, 1]], classes], axis=0)
    return CodedGraph(size, rng.permutation(facts).astype(np.int32))


def random_model(rng, encoding, depth, width):
    network = Network(Shape(encoding, width, 1, depth), VOCABULARY)
    for name, values in network.named_parameters():
        drawn = rng.random(values.shape)
        if name.endswith("bias"):
            drawn = drawn if name.startswith("scales") else -0.3 * drawn
        else:
            dense = 0.4 if name.endswith("gate") else 1.5 / width
            drawn *= (rng.random(values.shape) < dense) * (2 if name.startswith("steps") else 1)
        values.data = torch.from_numpy(drawn).float()
    network.relation_readout.weight.data[:, : 2 * width * bool(depth)] *= 0.2
    for readout in (network.relation_readout, network.class_readout):
        readout.gap[:] = torch.from_numpy(rng.choice([0, 0, 1, 50], len(readout.gap)))
    mark(network, rng)
    allowed = np.array([[1, 1], [1, 0], [1, 0], [0, 0], [1, 0], [0, 1], [0, 1]], bool)
    return MGNN(VOCABULARY, network, allowed)


def dense_outputs(model, graph):
    """(anchor, output, other) from a state for every pair, as the paper's formula has it."""
    network, size = model.network, graph.size
    context = network.context(network.encode(graph))
    vertices = context.vertices.values.double().numpy()
    state = np.eye(size)[:, :, None] * np.ones(network.shape.width)
    blocks = [vertices[:, None] + 0 * state, vertices[None] + 0 * state]

    def act(values):
        return np.floor(values.clip(0, 4) * 64) / 64

    def maxima(states):
        best = np.zeros((2 * RELATIONS, *states.shape))
        for s, p, o in graph.facts[graph.facts[:, 1] < RELATIONS]:
            best[2 * p, :, o] = np.maximum(best[2 * p, :, o], states[:, s])
            best[2 * p + 1, :, s] = np.maximum(best[2 * p + 1, :, s], states[:, o])
        return best

    linked = np.r_[maxima(state)[..., 0], np.zeros((1, size, size))]
    for layer, scale in zip(network.steps, context.scales, strict=True):
        best = maxima(state)
        message = np.einsum("cabk,ck->abk", best, layer.gate.numpy()).clip(max=32)
        total = state @ layer.own.numpy() + message @ layer.mix.numpy() + layer.bias.numpy()
        state = act(act(total) * scale.values.numpy())
        blocks.append(state)
    readout = network.relation_readout
    marks = 4 * linked[readout.marks.numpy()].transpose(0, 2, 3, 1)
    own = [np.broadcast_to(block, best.shape) for block in blocks]
    inputs = np.concatenate([*own, maxima(blocks[1]), best, marks], 3)
    sums = np.einsum("qabk,qk->abq", inputs, readout.weight.numpy()) + readout.bias.numpy()
    flat = np.minimum(sums, np.minimum(1 + (sums - 1) / 64, 1.5 - 1 / OUTPUT_UNIT))
    logits = np.maximum(flat, sums - readout.gap.numpy())
    return np.floor(logits * OUTPUT_UNIT).astype(int).transpose(0, 2, 1)


def all_facts(size):
    binary = product(range(size), range(RELATIONS), range(size))
    return np.array([*binary, *((e, RELATIONS + c, e) for e in range(size) for c in (0, 1))])


def assert_equal(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(("depth", "width"), SHAPES)
def test_every_way_to_an_output_agrees_with_the_formula(depth, width):
    rng = np.random.default_rng(depth * width)
    graph, model = hub_graph(rng, 40, 150), random_model(rng, "anchored", depth, width)
    scorer, expected = model.on_coded(graph), dense_outputs(model, graph)
    a, q, b = np.indices(expected.shape)
    expected[~model.allowed[q // 2, (a == b).astype(int)]] = Scorer.NEVER
    assert len(np.unique(expected)) > 100

    a, q = a[:, :, 0].ravel(), q[:, :, 0].ravel()
    assert (scorer.candidates(a, q // 2, q % 2).reshape(expected.shape) == expected).all()
    both = np.maximum(expected[:, ::2], expected[:, 1::2].transpose(2, 1, 0))
    assert (scorer.outputs(all_facts(40)[: both.size]) == both.ravel()).all()


@pytest.mark.parametrize(
    ("encoding", "depth", "width"),
    [*(("anchored", *shape) for shape in SHAPES), ("pairs", 0, 8), ("entities", 0, 8)],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_what_scoring_every_fact_finds(encoding, depth, width, seed, monkeypatch):
    monkeypatch.setattr(search, "FAN_LIMITS", (1, 4))
    monkeypatch.setattr(sweep_inputs, "WORTH", [0.4, 0.001, 0.001][seed])
    monkeypatch.setattr(search, "_FOUND", 50)
    monkeypatch.setattr(Summary.of.__func__, "__defaults__", ([32, 4, 1][seed],))
    rng = np.random.default_rng([seed, depth, width])
    graph, model = hub_graph(rng, 60, 200), random_model(rng, encoding, depth, width)
    facts = all_facts(graph.size)
    outputs = model.on_coded(graph).outputs(facts)
    scorer = MGNNScorer(model.network, model.allowed, graph, batch=1000)
    high = np.quantile(outputs[outputs > Scorer.NEVER], [0.5, 0.97, 0.999, 1]).astype(int)
    for cutoff in [*high, OUTPUT_UNIT + 50, CUTOFF - 1, CUTOFF]:
        wanted = outputs >= cutoff
        with using_threads(1 + seed % 2):
            batches = [(facts[:0], outputs[:0]), *scorer.reaching(cutoff, np.arange(graph.size))]
        found = best_of_each(*map(np.concatenate, zip(*batches, strict=True)))
        assert_equal(found, best_of_each(facts[wanted], outputs[wanted]))
        wanted &= ~graph.holds(facts)
        assert_equal(new_facts(scorer, cutoff), best_of_each(facts[wanted], outputs[wanted]))


def test_values_are_exact_or_upper_bounds_and_both_occur(monkeypatch):
    monkeypatch.setattr(search, "FAN_LIMITS", (1, 4))
    monkeypatch.setattr(sweep_inputs, "WORTH", 0.001)
    exact = above = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        graph, model = hub_graph(rng, 40, 100), random_model(rng, "anchored", 3, 8)
        model.network.relation_readout.gap[:] = 0
        expected, context = dense_outputs(model, graph), model.on_coded(graph).context
        finder = search.Search(model.network, context, np.arange(2 * RELATIONS))
        cutoff = int(np.quantile(expected, 0.998))
        for a, q, b, values, is_exact in finder.reaching(
            np.full(2 * RELATIONS, cutoff), np.arange(graph.size)
        ):
            if is_exact is True:  # of pairs taken as unjoined, so a lower bound
                continue
            excess = values - expected[a, q, b]
            assert (excess >= 0).all() and not excess[is_exact].any()
            exact, above = exact + is_exact.sum(), above + (excess > 0).sum()
    assert exact > 20 and above > 20


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("wanted", [1, 5])
def test_a_cone_through_hubs_has_exactly_the_edges_of_walks(depth, wanted):
    rng = np.random.default_rng(depth)
    graph = hub_graph(rng, 6000, 16000)
    edges = entity_edges(CodedGraph(6000, graph.facts[graph.facts[:, 1] < RELATIONS]), RELATIONS)
    assert np.diff(edges.starts).max() > 600
    target, source = edges.target, edges.source
    anchors = np.r_[0:4, rng.choice(source, 8)]
    ends = [
        np.unique(np.r_[i % 4, rng.choice(source, wanted)][i % 2 :][:wanted]) for i in range(12)
    ]
    anchor = np.repeat(np.arange(12), list(map(len, ends)))
    layers = cone(edges, anchors, anchor, np.concatenate(ends), depth)

    def widened(mask):
        return mask | (np.bincount(target, mask[source], 6000) > 0)

    for i, start in enumerate(anchors):
        near, far = [np.arange(6000) == start], [np.isin(np.arange(6000), ends[i])]
        for _ in range(depth):
            near.append(widened(near[-1]))
            far.append(widened(far[-1]))
        senders = anchors
        for level, pairs in enumerate(layers):
            on_walk = near[level][source] & far[depth - 1 - level][target]
            expected = np.c_[target, edges.colour, source, edges.fact][on_walk]
            got, mine = pairs.edges, pairs.anchor[pairs.edges.target] == i
            rows = np.c_[pairs.entity[got.target], got.colour, senders[got.source], got.fact][mine]
            assert sorted(rows.tolist()) == sorted(expected.tolist())
            assert (np.diff(got.target * 2 * RELATIONS + got.colour) >= 0).all()
            here = pairs.anchor == i
            assert ((pairs.before[here] >= 0) == near[level][pairs.entity[here]]).all()
            senders = pairs.entity


@pytest.mark.parametrize("most", [1, 3, 32])
def test_a_sort_has_every_colour_of_its_members(most):
    graph = hub_graph(np.random.default_rng(0), 80, 200)
    edges = entity_edges(graph, RELATIONS)
    summary = Summary.of(edges, 2 * RELATIONS + 2, most)
    colours = [set(summary.fans[a:b, 0]) for a, b in pairwise(summary.firsts)]
    assert 1 <= summary.sorts <= most
    for v in range(graph.size):
        assert colours[v] == set(edges.colour[edges.starts[v] : edges.starts[v + 1]])
        assert colours[v] <= colours[graph.size + summary.sort[v]]


def test_a_graph_without_links_is_searched():
    model = random_model(np.random.default_rng(0), "anchored", 3, 8)
    graph = CodedGraph(2, np.array([[0, RELATIONS, 0]], np.int32))
    facts = all_facts(2)
    outputs = model.on_coded(graph).outputs(facts)
    wanted = (outputs > Scorer.NEVER) & ~graph.holds(facts)
    found = new_facts(model.on_coded(graph), Scorer.NEVER + 1)
    assert_equal(found, best_of_each(facts[wanted], outputs[wanted]))


def test_a_pickled_scorer_is_small_and_scores_the_same():
    rng = np.random.default_rng(0)
    graph, model = hub_graph(rng, 4000, 4000), random_model(rng, "anchored", 3, 33)
    scorer = model.on_coded(graph)
    expected = scorer.outputs(graph.facts[:50])
    assert len(sent := pickle.dumps(scorer)) < scorer.context.vertices.values.nbytes
    assert (pickle.loads(sent).outputs(graph.facts[:50]) == expected).all()


@pytest.mark.parametrize("ends", [(0, None), (None, 0), (None, 1), (5, None), (0, 1)])
@pytest.mark.parametrize("cells", [1, 10**6])
def test_the_top_answers_are_the_first_of_all(ends, cells, monkeypatch):
    monkeypatch.setattr(answers, "_CELLS", cells)
    rng = np.random.default_rng(3)
    graph, model = hub_graph(rng, 40, 300), random_model(rng, "anchored", 2, 8)
    question = model.on_coded(graph), VOCABULARY, ends[0], None, ends[1]
    facts, outputs = answers.answers(*question)
    assert len(facts) and not graph.holds(facts).any()
    for top in (1, 10, 1000):
        assert_equal(answers.answers(*question, top=top), (facts[:top], outputs[:top]))
    high = outputs >= outputs[len(outputs) // 2]
    assert_equal(answers.answers(*question, outputs[high][-1]), (facts[high], outputs[high]))


def test_places_in_a_large_array_are_those_of_a_plain_search():
    rng = np.random.default_rng(0)
    keys, asked = np.sort(rng.integers(10**6, size=200_000)), rng.integers(-9, 10**6 + 9, size=999)
    assert (places(keys, asked) == np.searchsorted(keys, asked)).all()


def test_ranks_come_in_the_order_of_the_facts():
    rng = np.random.default_rng(0)
    graph, model = hub_graph(rng, 40, 150), random_model(rng, "anchored", 2, 8)
    facts = graph.facts[graph.facts[:, 1] < 3][:20]
    scorer = model.on_coded(graph)
    each = [ranks(scorer, VOCABULARY, fact[None], facts) for fact in facts]
    assert (ranks(scorer, VOCABULARY, facts, facts) == np.transpose(each).ravel()).all()
