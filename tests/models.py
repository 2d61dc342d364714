"""Small random models and graphs."""

import numpy as np
import torch

from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.vocabulary import Vocabulary
from kg2rules.gnn.calibration import OUTPUT_UNIT, Calibration
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network, Shape

VOCABULARY = Vocabulary(("p", "q"), ("C", "D"), ("age",), (("age", '"1"'),))
CALIBRATION = Calibration(
    tuple(range(-4 * OUTPUT_UNIT, 5 * OUTPUT_UNIT, OUTPUT_UNIT)), tuple(range(100, 1000, 100))
)  # the logit 0 has the score 0.5


def random_graph(seed, entities=6, facts=14):
    """With self-loops, classes and literals, and a value that no model knows."""
    rng, names = np.random.default_rng(seed), [f"e{i}" for i in range(entities)]

    def some(count, *columns):
        return [tuple(str(rng.choice(column)) for column in columns) for _ in range(count)]

    edges = some(facts * 2 // 3, names, VOCABULARY.relations, names)
    types = some(facts // 5, names, [RDF_TYPE], VOCABULARY.classes)
    return Graph.from_triples(edges + types, some(facts // 7, names, ["age"], ['"1"', '"2"']))


def random_model(seed, encoding="anchored", width=3, rounds=1, depth=2, density=0.4, gain=1):
    """Sparse weights, and biases at which each output fires on part of a random graph.

    A large ``gain`` makes messages and states reach their caps.
    """
    rng = np.random.default_rng(seed)
    shape = Shape(encoding, width, rounds, depth if encoding == "anchored" else 0)
    network = Network(shape, VOCABULARY)
    with torch.no_grad():
        for name, values in network.named_parameters():
            drawn = rng.uniform(0.1, 1.5, values.shape) * (rng.random(values.shape) < density)
            if name.endswith("bias"):
                drawn = rng.uniform(-0.5, 1.2 if name.startswith("scales") else 0.2, values.shape)
            elif name.endswith("mix"):
                drawn = (drawn + np.eye(*values.shape)) / gain
            values.copy_(torch.from_numpy(drawn * (gain if name.endswith("gate") else 1)))
    mark(network, rng)
    network.project()
    relations = len(VOCABULARY.relations)
    allowed = np.array([[p < relations, p != 0] for p in range(VOCABULARY.heads)])
    allowed[:relations] &= encoding != "entities"
    model = MGNN(VOCABULARY, network, allowed, CALIBRATION)
    scorer = model.on(random_graph(seed))
    facts = possible_facts(scorer.graph.size)
    logits = scorer.sides(facts)
    for p in range(VOCABULARY.heads):
        for side in range(1 + (p < relations)):
            seen = logits[facts[:, 1] == p, side]
            if len(seen := seen[seen.isfinite()].unique()):
                readout = network.relation_readout if p < relations else network.class_readout
                level = seen[rng.integers(len(seen) // 2, len(seen))] + (len(seen) == 1) / 8
                readout.bias[2 * p + side if p < relations else p - relations] -= (
                    level * 64
                ).floor() / 64
    for readout in network.relation_readout, network.class_readout:
        readout.gap[:] = torch.from_numpy(rng.choice([0, 0, 1, 50], len(readout.gap)))
    network.project()
    return MGNN(VOCABULARY, network, allowed, CALIBRATION)


def mark(network, rng):
    """Random marks, among them empty and repeated ones."""
    colours = 2 * network.relations, len(network.features.gate)
    for readout, count in zip(
        (network.relation_readout, network.class_readout), colours, strict=True
    ):
        readout.marks[:] = torch.from_numpy(rng.integers(-1, count, readout.marks.shape))


def chain_model():
    """It scores p(X,Y) 0.7 if q(X,A) and q(A,Y), and else 0.2. It predicts nothing but p."""
    network = Network(Shape("anchored", 1, 0, 2), VOCABULARY)
    with torch.no_grad():
        for step, scale in zip(network.steps, network.scales, strict=True):
            step.gate[2 * VOCABULARY.ids["relation", "q"]] = step.mix[0] = scale.bias[0] = 1
        network.relation_readout.weight[0, 3] = 5
        network.relation_readout.bias[:] = -3
    allowed = np.zeros((VOCABULARY.heads, 2), bool)
    allowed[0, 0] = True
    return MGNN(VOCABULARY, network, allowed, CALIBRATION)


def possible_facts(entities):
    """Every fact that a model could predict."""
    relations, everyone = len(VOCABULARY.relations), range(entities)
    rows = [(s, p, o) for s in everyone for p in range(VOCABULARY.heads) for o in everyone]
    return np.array([(s, p, o) for s, p, o in rows if p < relations or s == o])


def predictions(model, graph, threshold=0.5):
    """The new facts, found by scoring every fact on its own."""
    facts = possible_facts(len(graph.entities))
    reached = model.scores(model.on(graph).outputs(facts)) >= threshold
    return set(Coding(model.vocabulary, graph).names(facts[reached])) - set(graph.triples())
