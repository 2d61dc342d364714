from dataclasses import replace

import numpy as np
import pytest
import torch

from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.errors import InputError, Kg2RulesWarning
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.model_file import reading
from kg2rules.gnn.rgcn import network
from kg2rules.gnn.rgcn.kernels import messages
from kg2rules.gnn.rgcn.model import RGCN
from kg2rules.gnn.rgcn.training import train_rgcn
from kg2rules.gnn.settings import Training
from kg2rules.gnn.task import Task

# People like the books of their own club. Two in seven of those facts are left out.
LIKES = [(f"p{p}", "likes", f"b{b}") for p in range(30) for b in range(30) if p % 5 == b % 5]
MISSING = LIKES[::7] + LIKES[3::7]
TRIPLES = [fact for fact in LIKES if fact not in MISSING]
TRIPLES += [(f"p{i}", "member", f"club{i % 5}") for i in range(30)]
TRIPLES += [(f"club{i % 5}", "reads", f"b{i}") for i in range(30)]
TRIPLES += [(f"b{i}", RDF_TYPE, "Book") for i in range(30)]
GRAPH = Graph.from_triples(TRIPLES)
VOCABULARY = Vocabulary.of(GRAPH)
CODED = VOCABULARY.encode(GRAPH)


def trained(targets=(0,), **settings):
    task = Task.of(VOCABULARY, CODED, np.array(targets), seed=0)
    return train_rgcn(GRAPH, task, Training(**settings))


@pytest.fixture(scope="module")
def model():
    return trained(steps=150)


def test_the_kernel_and_its_gradients_agree_with_plain_torch():
    random = torch.Generator().manual_seed(0)
    inputs = [torch.randn(s, generator=random).requires_grad_() for s in [(6, 3, 5), (4, 3), (20,)]]
    arcs = torch.randint(4, (20, 3), generator=random)
    (x, mix, scale), (u, c, v) = inputs, arcs.T
    plain = torch.zeros(6, 5).index_add(0, v, torch.einsum("e,eb,ebk->ek", scale, mix[c], x[u]))
    ours = messages(*inputs, arcs.int().numpy())
    torch.testing.assert_close(ours, plain)
    gradients = (torch.autograd.grad(out.square().sum(), inputs) for out in (ours, plain))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_it_scores_the_missing_facts_above_all_false_ones(model):
    scorer, coding = model.on(GRAPH), Coding(VOCABULARY, GRAPH)
    false = {(s, "likes", o) for s in GRAPH.entities for o in GRAPH.entities} - set(LIKES)
    missing, false = (scorer.outputs(coding.code(facts)) for facts in (MISSING, false))
    assert np.mean(missing > false.max()) >= 0.9
    assert model.scores(false).max() < model.threshold


def test_every_way_of_asking_gives_the_same_integer(model):
    scorer, everyone = model.on(GRAPH), np.arange(CODED.size)
    facts = np.stack(np.meshgrid(everyone, 0, everyone, indexing="ij"), axis=-1).reshape(-1, 3)
    table = scorer.outputs(facts).reshape(CODED.size, CODED.size)
    assert (scorer.candidates(everyone, 0 * everyone, 0 * everyone) == table).all()
    assert (scorer.candidates(everyone, 0 * everyone, 0 * everyone + 1) == table.T).all()
    assert scorer.outputs(facts[5:6]) == table[0, 5]
    [(found, outputs)] = scorer.reaching(0, everyone)
    assert found.tolist() == facts[table.ravel() >= 0].tolist()
    assert outputs.tolist() == table[table >= 0].tolist()


def test_classes_loops_and_other_relations_are_never_predicted(model):
    scorer = model.on(GRAPH)
    assert (scorer.outputs(np.array([[0, 3, 0], [0, 0, 0], [0, 1, 2]])) == scorer.NEVER).all()
    with pytest.raises(InputError, match="An MGNN also predicts classes"):
        trained(targets=[3])


def test_weight_zero_equals_deleting_the_fact(model):
    kept = (np.arange(len(CODED.facts)) % 3 > 0) | (CODED.facts[:, 1] == 3)
    weights = torch.tensor(kept).float()[:, None].repeat(1, 2)
    wiring, links = network.Wiring.of(CODED, 3), CODED.facts[CODED.facts[:, 1] == 0]
    vectors = network.encode(model.tensors, wiring, model.tensors["embeddings"], weights)
    logits = network.decode(model.tensors, vectors, torch.tensor(links).long())
    outputs = model.on_coded(CodedGraph(CODED.size, CODED.facts[kept])).outputs(links)
    assert outputs / OUTPUT_UNIT == pytest.approx(logits.numpy(), abs=0.01)


def test_the_seed_decides_the_model():
    state = torch.get_rng_state()
    first, again, other = (trained(steps=3, width=5, seed=seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other
    assert (torch.get_rng_state() == state).all()


def test_new_entities_are_pointed_out(model):
    with pytest.warns(Kg2RulesWarning, match="not trained on 1 of the 66"):
        model.on(Graph.from_triples([*TRIPLES, ("new", "member", "club0")]))


def load(path):
    with reading(path) as file:
        return RGCN.from_file(file)


def test_saving_loses_nothing(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.fingerprint == model.fingerprint
    assert (loaded.on(GRAPH).outputs(CODED.facts) == model.on(GRAPH).outputs(CODED.facts)).all()


@pytest.mark.parametrize(
    ("tensors", "metadata"),
    [
        ({"bias": np.full((2, 32), np.nan, np.float32)}, {}),
        ({"bias": np.zeros((2, 32))}, {}),
        ({"own": np.zeros((2, 32, 31), np.float32)}, {}),
        ({}, {"entities": ["a"] * CODED.size}),
        ({}, {"targets": [3]}),
        ({}, {"threshold": 0}),
        ({}, {"calibration": {"starts": [2, 1], "levels": [1, 2]}}),
    ],
)
def test_a_damaged_file_is_refused(model, tmp_path, tensors, metadata):
    file = model.to_file()
    damaged = replace(file, tensors=file.tensors | tensors, metadata=file.metadata | metadata)
    damaged.write(tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "model")
