"""Training: repeatable, resumable, validated on facts that it never aimed at."""

import numpy as np
import pytest

import kg2rules
from benchmarks.planted import consequences, planted
from kg2rules.encoders.anchored import cone
from kg2rules.encoders.coloured import entity_edges
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.gnn.calibration import CUTOFF, OUTPUT_UNIT, Calibration, flattened
from kg2rules.gnn.mgnn import trainer, training
from kg2rules.gnn.mgnn.batches import Batches
from kg2rules.gnn.mgnn.candidates import Candidates
from kg2rules.gnn.mgnn.network import Network, Shape
from kg2rules.gnn.task import Task
from tests.graphs import mutual

SHORT = kg2rules.Training(steps=12)


def test_a_seed_repeats_exactly_whatever_the_order_of_lines_and_the_threads():
    triples, _ = mutual()
    first = kg2rules.train(triples, SHORT, threads=1).fingerprint
    assert kg2rules.train(triples[::-1], SHORT, threads=2).fingerprint == first
    assert kg2rules.train(triples, kg2rules.Training(steps=12, seed=1)).fingerprint != first


def test_an_interrupted_training_goes_on_to_the_same_model(tmp_path, monkeypatch):
    triples, _ = mutual()
    whole = kg2rules.train(triples, SHORT).fingerprint
    steps, loss = [], trainer.batch_loss

    def interrupted(batches, batch):
        steps.append(batch)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return loss(batches, batch)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "batch_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kg2rules.train(triples, SHORT, checkpoint=tmp_path / "state")
    assert kg2rules.train(triples, SHORT, checkpoint=tmp_path / "state").fingerprint == whole
    assert len(steps) == 8 + 5
    kg2rules.train(triples[1:], SHORT, checkpoint=tmp_path / "state")
    assert len(steps) == 13 + 12  # another graph starts afresh


def test_validation_facts_are_neither_asked_for_nor_seen_when_scored():
    graph = planted(["chain2", "class"]).graph
    vocabulary = Vocabulary.of(graph)
    task = Task.of(vocabulary, vocabulary.encode(graph), np.arange(vocabulary.heads), seed=0)
    held, asked, seen, known = (
        set(map(tuple, facts.tolist()))
        for facts in (
            task.validation.facts,
            task.positives,
            task.validation_graph.facts,
            task.graph.facts,
        )
    )
    assert len(held) == round(len(graph) / 10)
    assert asked == seen == known - held


@pytest.mark.parametrize("unlinked", [False, True])
def test_all_facts_of_a_pair_are_hidden_if_validation_asks_only_about_unlinked_pairs(unlinked):
    pairs = np.c_[np.arange(300), np.arange(300) + 1]
    forward, back = np.insert(pairs, 1, 0, 1), np.insert(pairs[:, ::-1], 1, 1, 1)
    valid = forward[:40] + np.array([0, 0, 5] if unlinked else [0, 1, 0])
    graph, vocabulary = CodedGraph(310, np.r_[forward, back]), Vocabulary(("p", "q"))
    task = Task.of(vocabulary, graph, np.arange(2), seed=0, valid=valid)
    batch = Batches(Network(Shape("anchored", 4, 1, 2), vocabulary), task, 0, None)(0)
    seen = set(zip(batch.links.source.tolist(), batch.links.target.tolist(), strict=True))
    answers = batch.queries.sample.entity[batch.queries.sample.answers].tolist()
    asked = set(zip(batch.queries.anchors.tolist(), answers, strict=False))
    assert asked.isdisjoint(seen) == unlinked


def test_a_graph_too_large_to_train_on_is_learned_from_a_part(monkeypatch):
    example = planted(["chain2"], entities=4000, irrelevant=0)
    monkeypatch.setattr(training, "MAX_FACTS", len(example.triples) // 3)
    model = kg2rules.train(example.graph, kg2rules.Training(steps=60))
    assert model.validation["facts"] < len(example.triples) / 25
    assert {fact[:3] for fact in kg2rules.predict(model, example.graph)} >= set(example.held_out)


@pytest.mark.parametrize(
    ("encoding", "kind"), [("pairs", "inverse"), ("entities", "class"), ("anchored", "chain2")]
)
def test_examples_teach_a_predicate_that_the_graph_lacks(encoding, kind):
    def split(seed):
        example = planted([kind], seed=seed, noise=0, irrelevant=1)
        head = example.rules[0].head.predicate
        graph = [triple for triple in example.triples if head not in triple[1:]]
        return graph, consequences(example.rules[0], graph)

    (graph, examples), (other, wanted) = split(0), split(1)
    _, p, o = min(examples)
    settings = kg2rules.Training(encoding=encoding, steps=120)
    model = kg2rules.train(
        graph, settings, examples=sorted(examples), targets=[o if p == RDF_TYPE else p]
    )
    predicted = {fact[:3] for fact in kg2rules.predict(model, other)}
    assert len(predicted ^ wanted) < 0.05 * len(wanted)


def test_candidates_are_drawn_with_the_chances_that_weigh_them():
    rng = np.random.default_rng(0)
    facts = rng.integers([200, 2, 200], size=(300, 3))
    edges, anchors = entity_edges(CodedGraph(200, facts), 2), np.full(4000, facts[0, 0])
    candidates, outputs = Candidates(200, 2, facts[:, 1:], 3), np.ones(4000, int)
    drawn = candidates.draw(edges, anchors, outputs, rng)
    shares = (drawn[:, :, None] == np.arange(200)).any(1).mean(0)
    layers = cone(edges, anchors[:1], np.zeros(200, int), np.arange(200), 3)
    assert shares.min() < 0.03 and shares.max() > 0.9
    assert np.allclose(candidates.chances(edges, anchors[:1], outputs, layers), shares, atol=0.03)


def test_scores_are_the_shares_of_true_facts():
    rng = np.random.default_rng(0)
    logits = rng.uniform(-6, 6, 40_000)
    share = 0.8 / (1 + np.exp(-logits))
    outputs = (logits * OUTPUT_UNIT).astype(int)
    calibration = Calibration.fit(outputs, rng.random(40_000) < share, np.ones(40_000))
    assert np.abs(calibration.per_mille(outputs) / 1000 - share).max() < 0.05
    cutoff = calibration.cutoff(0.5)
    assert calibration.per_mille(cutoff - 1) < 500 <= calibration.per_mille(cutoff)


def test_scores_are_those_shares_on_both_sides_of_a_gap():
    rng = np.random.default_rng(0)
    weak, strong = rng.uniform(-3, 9, 30_000), rng.uniform(3, 15, 10_000)
    share = np.r_[0.5 / (1 + np.exp(4 - weak)), 0.6 + strong / 50]
    outputs = np.r_[flattened((weak * OUTPUT_UNIT).astype(int)), (strong * OUTPUT_UNIT).astype(int)]
    calibration = Calibration.fit_across_gap(outputs, rng.random(40_000) < share, np.ones(40_000))
    assert np.abs(calibration.per_mille(outputs) / 1000 - share).max() < 0.06
    assert calibration.cutoff(calibration.per_mille(CUTOFF) / 1000) == CUTOFF
