"""What the guarantees rest on, for random integer models of each encoding."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.settings import ENCODINGS
from kg2rules.gnn.threads import using_threads
from tests.models import VOCABULARY, possible_facts, random_graph, random_model

pytestmark = pytest.mark.parametrize("encoding", ENCODINGS)
seeds, gains = st.integers(0, 10**6), st.sampled_from([1, 16])


def outputs(model, graph):
    return model.on_coded(graph).outputs(possible_facts(graph.size))


@settings(max_examples=25)
@given(seeds, gains)
def test_added_facts_lower_no_output(encoding, seed, gain):
    model, graph = random_model(seed, encoding, gain=gain), VOCABULARY.encode(random_graph(seed))
    keep = np.random.default_rng(seed).random(len(graph.facts)) < 0.6
    fewer = CodedGraph(graph.size, graph.facts[keep])
    assert (outputs(model, fewer) <= outputs(model, graph)).all()

    # A weight of 0 is the same as deleting the fact.
    facts = possible_facts(graph.size)
    deleted = model.logits(fewer, facts)
    weighted = model.logits(graph, facts, torch.from_numpy(keep).float())
    assert torch.equal(weighted[deleted.isfinite()], deleted[deleted.isfinite()])


@settings(max_examples=25)
@given(seeds, gains)
def test_merged_entities_lower_no_output(encoding, seed, gain):
    model, graph = random_model(seed, encoding, gain=gain), VOCABULARY.encode(random_graph(seed))
    image = np.random.default_rng(seed).integers(4, size=graph.size)

    def merged(facts):
        return np.c_[image[facts[:, 0]], facts[:, 1], image[facts[:, 2]]]

    facts = merged(possible_facts(graph.size))
    after = model.on_coded(CodedGraph(4, merged(graph.facts))).outputs(facts)
    meant = (facts[:, 0] != facts[:, 2]) | model.allowed[facts[:, 1], 1]  # else X != Y applies
    assert (after >= outputs(model, graph))[meant].all()


@settings(max_examples=8)
@given(seeds, gains)
def test_results_are_the_same_for_any_batch_size_and_thread_count(encoding, seed, gain):
    model = random_model(seed, encoding, width=32, gain=gain)
    graph, results = VOCABULARY.encode(random_graph(seed, 20, 90)), set()
    for batch, threads in [(1, 1), (300, 2), (10**6, 1), (10**6, 2)]:
        with using_threads(threads):
            scorer = MGNNScorer(model.network, model.allowed, graph, batch=batch)
            found = [scorer.outputs(possible_facts(graph.size)), *new_facts(scorer, 0)]
        results.add(tuple(part.tobytes() for part in found))
    assert len(results) == 1


def test_the_saved_model_is_the_same_model(encoding):
    model, graph = random_model(0, encoding), VOCABULARY.encode(random_graph(0))
    model.validation = dict.fromkeys(["mrr", "hits@1", "hits@3", "hits@10", "precision"], 0.5)
    model.validation |= {"recall": 0.5, "threshold": 0.5, "facts": 1, "curve": []}
    file = model.to_file()
    assert all(tensor.dtype.kind in "ib" for tensor in file.tensors.values())
    assert (outputs(MGNN.from_file(file), graph) == outputs(model, graph)).all()
