"""What a network starts from: small random weights, and the edges that its outputs mark."""

import numpy as np
import torch
from torch import Tensor

from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.lessons import Lesson
from kg2rules.gnn.mgnn.network import Network
from kg2rules.gnn.task import Task

_RELATION_BIAS, _CLASS_BIAS = -8, -3
_FEW_COLOURS = 6  # where more enter a vertex, gates start smaller


@torch.no_grad()
def initialise(network: Network, colours: float, seed: int) -> None:
    """Gates that keep a sum over so many ``colours`` small, and matrices near the identity."""
    generator = torch.Generator().manual_seed(seed)
    scale = min(1, _FEW_COLOURS / colours)

    def uniform(like: Tensor, most: float) -> Tensor:
        return torch.rand(like.shape, generator=generator) * most

    def start(layer: Layer, gate: float, mix: float, own: float) -> None:
        noise = torch.randn(layer.gate.shape, generator=generator)
        layer.gate.copy_(scale * torch.nn.functional.softplus(noise + gate))
        for matrix, diagonal in [(layer.mix, mix), (layer.own, own)]:
            matrix.copy_(
                uniform(matrix, 0.2 / len(layer.bias)) + diagonal * torch.eye(*matrix.shape)
            )

    paired = network.shape.encoding == "pairs"
    start(network.features, -1 if paired else -2.5, 1, 0)
    network.features.own.zero_()
    for layer in network.rounds:
        start(layer, -1 if paired else -2, 0.3, 1)
    for layer in network.steps:
        start(layer, -1.5, 0.8, 0.5)
    for layer in network.scales:
        start(layer, 0, 0, 0)
        layer.bias.fill_(1)
    for readout in (network.relation_readout, network.class_readout):
        readout.weight.copy_(uniform(readout.weight, 0.05))
        if network.anchored:
            readout.weight[:, -readout.width :] = 0  # the marks
    network.relation_readout.bias.fill_(_CLASS_BIAS if paired else _RELATION_BIAS)
    network.class_readout.bias.fill_(_CLASS_BIAS)


def choose_marks(network: Network, task: Task, lessons: list[Lesson]) -> None:
    """A relation marks its own inverse, its lessons, and what most often joins the same pairs."""
    marks, outputs = network.relation_readout.marks, 2 * network.relations
    facts = task.positives[task.positives[:, 1] < network.relations]
    fact, row = task.joining(facts)
    other = task.graph.facts[row]
    colours = 2 * other[:, 1] + (other[:, 0] != facts[fact, 0])
    single = [
        (2 * one.predicate, *one.colours)
        for one in lessons
        if one.predicate < network.relations and len(one.colours) == 1
    ]
    cells = np.c_[2 * facts[fact, 1], colours]
    cells, counts = np.unique(cells[cells[:, 0] != cells[:, 1]], axis=0, return_counts=True)
    chosen: dict[int, dict[int, None]] = {q: {q ^ 1: None} for q in range(0, outputs, 2)}
    for q, colour in [*single, *cells[np.argsort(-counts, kind="stable")].tolist()]:
        chosen[q][colour] = None
    for q, found in chosen.items():
        best = torch.tensor(list(found)[: marks.shape[1]], dtype=torch.int32)
        marks[q, : len(best)], marks[q + 1, : len(best)] = best, best ^ 1
