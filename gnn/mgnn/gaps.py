"""Training for short rules: a gap in each output that only its lessons can bridge.

Weak evidence ranks answers well. But on a denser graph it adds up to pass any fixed threshold,
with rules of dozens of atoms that are mostly wrong. So each output gets a gap as large as all the
weak evidence together, and each lesson's weight is raised by that much.
"""

import numpy as np
import torch

from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.calibration import CUTOFF, OUTPUT_UNIT
from kg2rules.gnn.mgnn.batches import MAX_DEGREE
from kg2rules.gnn.mgnn.kernels import MAX_STATE, UNIT
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import MAX_GAP, MAX_WEIGHT
from kg2rules.gnn.mgnn.readout import Readout
from kg2rules.gnn.mgnn.wiring import Tap
from kg2rules.gnn.task import Task
from kg2rules.gnn.validation import hold_out, searched_anchors

_MIN_FINDS = 50
_ROOM = 2**24 // OUTPUT_UNIT - 2 * MAX_WEIGHT  # for a sum of weights that stays exact


def open_gaps(model: MGNN, task: Task, taps: list[Tap], derived: CodedGraph) -> None:
    """Make each lesson's body alone predict its head, and nothing else predict at CUTOFF.

    An output whose other predictions are nearly always right, and a third of its facts, has found
    a rule of its own. It gets no gap.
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
    return (weak - CUTOFF / OUTPUT_UNIT + 1).minimum(room).floor().clamp(0, MAX_GAP)


def _have_own_rules(model: MGNN, task: Task, derived: CodedGraph) -> np.ndarray:
    """(2 heads,) by the facts that each side predicts beyond the lessons."""
    sides, size = 2 * task.vocabulary.heads, task.graph.size
    some = task.positives[hold_out(len(task.positives), np.random.default_rng(0))]
    scorer = model.on_coded(task.graph.without(CodedGraph(size, some)))
    hidden = some[~derived.holds(some)]
    fact, side = np.nonzero(scorer.sides(hidden).numpy() >= CUTOFF / OUTPUT_UNIT)
    right = (
        np.bincount(2 * hidden[fact, 1] + side, minlength=sides) * len(task.positives) / len(some)
    )
    sizes = np.bincount(task.positives[:, 1], minlength=task.vocabulary.heads).repeat(2)
    if not (often := right >= np.maximum(sizes / 3, _MIN_FINDS)).any():
        return often
    hubs = np.flatnonzero(task.degrees > MAX_DEGREE)  # which training saw only in part
    anchors, wrong = np.union1d(searched_anchors(task.graph), hubs), np.zeros(sides)
    for facts, ends, _ in model.on_coded(task.graph).sides_reaching(CUTOFF, anchors, own=False):
        stray = ~task.known.holds(facts) & ~derived.holds(facts)
        wrong += np.bincount((2 * facts[:, 1] + ends)[stray], minlength=sides)
    return often & (right >= 4 * wrong * size / len(anchors))
