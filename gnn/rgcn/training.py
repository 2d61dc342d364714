"""Training an R-GCN."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.errors import InputError
from kg2rules.gnn.rgcn import network
from kg2rules.gnn.rgcn.model import RGCN, require_cpu
from kg2rules.gnn.schedule import Schedule
from kg2rules.gnn.settings import Training
from kg2rules.gnn.task import Task

_BASES = 4
_RATE, _DECAY, _DROPOUT = 0.02, 0.5, 0.4  # of AdamW, of its weights, and of the embeddings
_EPOCHS, _MAX_STEPS = 150, 600
_BATCH = 2048  # facts a step, at most
_RIVALS = 256  # entities that each fact is ranked against


def train_rgcn(graph: Graph, task: Task, settings: Training) -> RGCN:
    """Learn and validate the task's relations; ``task.graph`` has the entities of ``graph``."""
    require_cpu(settings.device)
    is_link = task.positives[:, 0] != task.positives[:, 2]
    if not is_link.any():
        raise InputError(
            "An R-GCN predicts relations between two entities, and there are none to learn from."
            " An MGNN also predicts classes."
        )
    task = replace(task, positives=task.positives[is_link], rows=task.rows[is_link])
    targets = tuple(np.unique(task.positives[:, 1]).tolist())
    model = RGCN(task.vocabulary, tuple(graph.entities), targets, _descend(task, settings))
    task.validation.calibrate(model, model.on_coded(task.validation_graph))
    return model


def _descend(task: Task, settings: Training) -> network.Tensors:
    """AdamW, with dropout on the embeddings."""
    vocabulary, positives, rows = task.vocabulary, task.positives, task.rows
    random = torch.Generator().manual_seed(settings.seed)
    layers, width = settings.layers or 2, settings.width or 32
    width += width % 2  # the decoder reads complex numbers
    tensors = _initial(network.shapes(vocabulary, task.graph.size, layers, width, _BASES), random)
    wiring = network.Wiring.of(task.graph, len(vocabulary.relations))
    optimiser = torch.optim.AdamW(tensors.values(), weight_decay=_DECAY, fused=True)
    # Facts of the graph are hidden while they are asked for, so a batch must leave most in place.
    least = 1 if (rows >= 0).any() else min(len(positives), _BATCH // 4)
    batch = int(np.clip(len(positives) // 5, least, _BATCH))
    steps = settings.steps or min(_MAX_STEPS, _EPOCHS * len(positives) // batch)
    # Embeddings could memorise the validation facts, so those send no messages. Row -1 is spare.
    visible = np.append(task.validation_graph.holds(task.graph.facts), True)
    schedule = Schedule(steps, settings.time_limit)
    for _, share in schedule:
        optimiser.param_groups[0]["lr"] = _RATE * share
        chosen = torch.randperm(len(positives), generator=random)[:batch].numpy()
        weights = torch.tensor(visible, dtype=torch.float32)[:, None].repeat(1, 2)
        weights[rows[chosen]] = 0
        kept = torch.rand(task.graph.size, width, generator=random) >= _DROPOUT
        vectors = network.encode(
            tensors, wiring, tensors["embeddings"] * kept / (1 - _DROPOUT), weights
        )
        loss = _loss(tensors, vectors, positives[chosen], task.known, random)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(tensors.values(), 1)
        optimiser.step()
        schedule.report(loss)
    return {name: tensor.detach() for name, tensor in tensors.items()}


def _initial(shapes: dict[str, tuple[int, ...]], random: torch.Generator) -> dict[str, Tensor]:
    unit = shapes["start"][0] ** -0.5
    spreads = {"embeddings": 1, "features": 0.3, "start": 1, "own": unit, "bases": unit / 2}
    spreads |= {"mix": 0.5, "rotations": 0.1, "bias": 0, "offsets": 0}
    return {
        name: (torch.randn(shape, generator=random) * spreads[name]).requires_grad_()
        for name, shape in shapes.items()
    }


def _loss(
    tensors: network.Tensors,
    vectors: Tensor,
    facts: Ids,
    known: CodedGraph,
    random: torch.Generator,
) -> Tensor:
    """Ask for one end of each fact. A softmax loss ranks the answer above its rivals.

    Two logistic terms put it above 0 and them below, so that one threshold serves all questions.
    """
    inverse = torch.randint(2, (len(facts),), generator=random)
    subjects, relations, objects = torch.from_numpy(facts).long().T
    anchors, answers = (torch.where(inverse == i, subjects, objects) for i in (0, 1))
    rivals = torch.randperm(len(vectors), generator=random)[:_RIVALS]
    rotations = tensors["rotations"].index_select(0, relations)
    asked = network.queries(vectors.index_select(0, anchors), rotations, inverse)
    offsets = tensors["offsets"].index_select(0, relations)
    right = (asked * vectors.index_select(0, answers)).sum(dim=1) + offsets
    wrong = torch.addmm(offsets[:, None], asked, vectors.index_select(0, rivals).T)
    odds = wrong.masked_fill(_true(known, anchors, relations, inverse, rivals), -1e4).logsumexp(1)
    centring = softplus(-right) + softplus(odds - np.log(len(rivals)))
    return (softplus(odds - right) + centring).mean()


def _true(
    known: CodedGraph, anchors: Tensor, relations: Tensor, inverse: Tensor, rivals: Tensor
) -> Tensor:
    """(B, rivals): whether the rival is a known answer to the question, or the anchor itself."""
    column = np.full(known.size, -1)
    column[rivals] = np.arange(len(rivals))
    predicates = int(known.facts[:, 1].max()) + 1
    keys = ((anchors * predicates + relations) * 2 + inverse).numpy()
    questions, row = np.unique(keys, return_inverse=True)
    table = np.zeros((len(questions), len(rivals)), bool)
    for back, (anchor, answer) in enumerate([(0, 2), (2, 0)]):
        facts = known.facts[column[known.facts[:, answer]] >= 0].astype(np.int64)
        keys = (facts[:, anchor] * predicates + facts[:, 1]) * 2 + back
        at = np.searchsorted(questions[:-1], keys)
        found = questions[at] == keys
        table[at[found], column[facts[found, answer]]] = True
    return torch.from_numpy(table[row]) | (anchors[:, None] == rivals)
