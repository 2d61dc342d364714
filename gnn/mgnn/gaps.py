"""Training for short rules: a gap in each output that only its lessons can bridge.

Weak evidence ranks answers well. But on a denser graph it adds up to pass any fixed threshold,
with rules of dozens of atoms that are mostly wrong. So each output gets a gap as large as all the
weak evidence together, and each lesson's weight is raised by that much.
"""

import numpy as np
import torch

from kg2rules.encoders.coloured import offsets
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.calibration import CUTOFF, OUTPUT_UNIT
from kg2rules.gnn.mgnn.batches import MAX_DEGREE
from kg2rules.gnn.mgnn.kernels import MAX_STATE, UNIT
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import MAX_GAP, MAX_READOUT_WEIGHT, MAX_WEIGHT
from kg2rules.gnn.mgnn.readout import Readout, whole
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.mgnn.trace import witnesses
from kg2rules.gnn.mgnn.wiring import Tap
from kg2rules.gnn.task import Task
from kg2rules.gnn.validation import hold_out, searched_anchors

_MIN_FINDS = 50
_SHORT, _TRIED, _SHORT_SHARE = 8, 30, 0.8  # so many atoms must do, for this share of those tried
_ROOM = 2**24 // OUTPUT_UNIT - 2 * MAX_WEIGHT  # for a sum of weights that stays exact


def open_gaps(model: MGNN, task: Task, taps: list[Tap], derived: CodedGraph) -> None:
    """Make each lesson's body alone predict its head, and nothing else predict at CUTOFF.

    An output whose other predictions are nearly always right, rest on few facts, and are a third
    of its own facts, has found a rule by itself. It gets no gap.
    """
    for lesson, readout, output, column in taps:
        least = torch.ceil((lesson.logit - readout.bias[output]) / MAX_STATE * UNIT) / UNIT
        readout.weight[output, column].clamp_(min=least)
    relations, network = 2 * model.network.relations, model.network
    trusted = _have_own_rules(model, task, derived)
    for readout, free in [
        (network.relation_readout, trusted[:relations]),
        (network.class_readout, trusted[relations::2]),
    ]:
        is_tap = torch.zeros_like(readout.weight)
        for tap in taps:
            if tap.readout is readout:
                is_tap[tap.output, tap.column] = 1
        readout.gap.copy_(_gaps(readout, is_tap) * torch.from_numpy(~free))
        readout.weight.add_(is_tap * readout.gap[:, None] / MAX_STATE)


def _gaps(readout: Readout, is_tap: torch.Tensor) -> torch.Tensor:
    weak = MAX_STATE * (readout.weight * (1 - is_tap)).sum(1) + readout.bias
    room = (_ROOM - MAX_STATE * readout.weight.sum(1)) / is_tap.sum(1).clamp(min=1)
    room = room.minimum(MAX_STATE * (MAX_READOUT_WEIGHT - readout.weight.amax(1)))
    return (weak - CUTOFF / OUTPUT_UNIT + 1).minimum(room).floor().clamp(0, MAX_GAP)


def _have_own_rules(model: MGNN, task: Task, derived: CodedGraph) -> np.ndarray:
    """(2 heads,) by the facts that each side predicts beyond the lessons."""
    sides, size = 2 * task.vocabulary.heads, task.graph.size
    some = task.positives[hold_out(len(task.positives), np.random.default_rng(0))]
    scorer = model.on_coded(task.graph.without(CodedGraph(size, some)))
    hidden = some[~derived.holds(some)]
    fact, side = np.nonzero(whole(scorer.sides(hidden).clamp(min=0)) >= CUTOFF)
    outputs = 2 * hidden[fact, 1] + side
    right = np.bincount(outputs, minlength=sides) * len(task.positives) / len(some)
    sizes = np.bincount(task.positives[:, 1], minlength=task.vocabulary.heads).repeat(2)
    passing = right >= np.maximum(sizes / 3, _MIN_FINDS)
    for output in np.flatnonzero(passing):
        found = hidden[fact[outputs == output][:_TRIED]]
        passing[output] = _are_short(model, scorer, found).mean() >= _SHORT_SHARE
    if not passing.any():
        return passing
    hubs = np.flatnonzero(task.degrees > MAX_DEGREE)  # which training saw only in part
    anchors, wrong = np.union1d(searched_anchors(task.graph), hubs), np.zeros(sides)
    for facts, ends, _ in model.on_coded(task.graph).sides_reaching(CUTOFF, anchors, own=False):
        stray = ~task.known.holds(facts) & ~derived.holds(facts)
        wrong += np.bincount((2 * facts[:, 1] + ends)[stray], minlength=sides)
    return passing & (right >= 4 * wrong * size / len(anchors))


def _are_short(model: MGNN, scorer: MGNNScorer, facts: Ids) -> np.ndarray:
    """Whether the few facts that add most to each prediction are enough for it."""
    ranked = witnesses(scorer, facts, least=0.02)
    parts = [
        np.r_[[head], scorer.graph.facts[rows[:_SHORT]]]
        for head, rows in zip(facts, ranked, strict=True)
    ]
    lengths, atoms = np.array(list(map(len, parts))), np.concatenate(parts)
    apart = atoms[:, ::2] + scorer.graph.size * np.arange(len(parts)).repeat(lengths)[:, None]
    entities, atoms[:, ::2] = np.unique(apart, return_inverse=True)
    heads = offsets(lengths)[:-1]
    bodies = model.on_coded(CodedGraph(len(entities), np.delete(atoms, heads, 0).astype(np.int32)))
    return bodies.outputs(atoms[heads]) >= CUTOFF
