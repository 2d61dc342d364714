"""From a task to a validated integer model."""

import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from kg2rules.encoders.coloured import entity_edges
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn.batches import BATCH, Batches
from kg2rules.gnn.mgnn.gaps import open_gaps
from kg2rules.gnn.mgnn.initial import choose_marks, initialise
from kg2rules.gnn.mgnn.kernels import UNIT
from kg2rules.gnn.mgnn.labels import is_labelling, label_penalty, wire_labels
from kg2rules.gnn.mgnn.lessons import Lessons
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network, Shape
from kg2rules.gnn.mgnn.thinning import thin
from kg2rules.gnn.mgnn.trainer import Checkpoint, descend
from kg2rules.gnn.mgnn.wiring import Wiring
from kg2rules.gnn.settings import Training
from kg2rules.gnn.task import Task

_LOG = logging.getLogger(__name__)

MAX_FACTS = 300_000  # of a larger graph, training sees a part
_PASSES, _STEPS = 10, (400, 2500)  # over the facts, within these bounds; but at least half a pass
_TAUGHT = 0.9  # of the lessons' support, or the default width is doubled
_MAX_DEPTH = 6
_MAX_BALL = 1500  # entities around an anchor from which a fourth or later layer may start
_BALL_A_SECOND = 10  # and a third or later one, for each second of a time limit
_PRUNING_LOSS = (0.001, 0.3)  # of validation MRR, and of the mean true logit
_PRUNING_FACTS = 500

Teacher = Callable[[Task, int], Lessons | None]  # from the task and the longest path


def train_mgnn(
    task: Task, settings: Training, teacher: Teacher, checkpoint: Path | None = None
) -> MGNN:
    """Train in floats, round once, and prune and calibrate the integer model."""
    if len(task.graph.facts) > MAX_FACTS:
        task = task.part(MAX_FACTS, settings.seed)
        _LOG.info("Training on a part of the graph with %s facts.", f"{len(task.graph.facts):,}")
    shape, lessons = _plan(task, settings, teacher)
    batches, wiring = _start(shape, task, settings, lessons)
    if not (settings.width or settings.time_limit) and _is_crowded(wiring, lessons):
        batches, wiring = _start(replace(shape, width=2 * shape.width), task, settings, lessons)
    network = batches.network.to(settings.device)
    steps = settings.steps or _steps(len(task.positives) // BATCH)
    penalty = label_penalty if is_labelling(network, task.allowed) else None
    saved = Checkpoint(checkpoint, _key(task, settings)) if checkpoint else None
    descend(batches, steps, wiring.fixed, penalty, settings.time_limit, saved)
    model = MGNN(task.vocabulary, network.cpu(), task.allowed, settings=asdict(settings))
    _prune(model, task)
    gaps = bool(wiring.taps) and task.validation.negatives is None
    if lessons and gaps:
        open_gaps(model, task, wiring.taps, lessons.derived)
    task.validation.calibrate(model, model.on_coded(task.validation_graph), gaps)
    if thin(model, task, model.calibration.cutoff(model.threshold)):
        task.validation.calibrate(model, model.on_coded(task.validation_graph), gaps)
    return model


def _start(
    shape: Shape, task: Task, settings: Training, lessons: Lessons | None
) -> tuple[Batches, Wiring]:
    """A network with its starting weights and lessons, and the batches for it."""
    network, rules = Network(shape, task.vocabulary), lessons.rules if lessons else []
    batches = Batches(network, task, settings.seed, lessons.derived if lessons else None)
    initialise(network, batches.colours, settings.seed)
    if network.anchored:
        choose_marks(network, task, rules)
    if is_labelling(network, task.allowed):
        wire_labels(network, task.allowed)
    return batches, Wiring(network, rules)


def _steps(a_pass: int) -> int:
    return max(int(np.clip(_PASSES * a_pass, *_STEPS)), a_pass // 2)


def _is_crowded(wiring: Wiring, lessons: Lessons | None) -> bool:
    """Whether relations are many, or the lessons that found no room have much of the support."""
    if wiring.network.anchored and wiring.network.relations > 2 * wiring.width:
        return True
    support = sum(lesson.support for lesson in (lessons.rules if lessons else []))
    return sum(lesson.support for lesson in wiring.taught) < _TAUGHT * support


def _plan(task: Task, settings: Training, teacher: Teacher) -> tuple[Shape, Lessons | None]:
    """The network's size, and the lessons that fit it."""
    if settings.encoding != "anchored":
        return Shape(settings.encoding, settings.width or 64, settings.layers or 2), None
    depth = deepest = settings.layers or 0
    if not settings.layers:
        depth, deepest = _depths(task, settings.time_limit or math.inf)
    lessons, relations = teacher(task, deepest), len(task.vocabulary.relations)
    paths = [r for r in lessons.rules if r.predicate < relations] if lessons else []
    depth = max([depth, *(min(r.layers, r.reversed().layers, deepest) for r in paths)])
    rounds = 2 if task.allowed[relations:].any() else 1
    return Shape("anchored", settings.width or 32, rounds, depth), lessons


def _depths(task: Task, seconds: float) -> tuple[int, int]:
    """The depth that validation asks for, and the greatest that can be afforded.

    A layer is of use if validation facts join entities at that distance more often than chance.
    """
    relations, size = len(task.vocabulary.relations), task.graph.size
    facts = task.validation.facts[task.validation.facts[:, 1] < relations]
    facts = facts[:: len(facts) * size // 5_000_000 + 1]
    edges = entity_edges(task.validation_graph, relations)
    adjacent = sparse.csr_array(
        (np.ones(len(edges.source)), edges.source, edges.starts), (size, size)
    )
    distances = dijkstra(adjacent, indices=facts[:, 0], unweighted=True, limit=_MAX_DEPTH)
    true, depth = distances[np.arange(len(facts)), facts[:, 2]], 2
    for steps in range(3, _MAX_DEPTH + 1):
        ball = min(seconds * _BALL_A_SECOND, _MAX_BALL if steps > 3 else math.inf)
        if (distances < steps).sum() > ball * max(len(facts), 1):
            return depth, steps - 1
        farther = distances[true >= steps]
        expected = ((farther == steps).sum(1) / (farther >= steps).sum(1)).sum()
        if (true == steps).sum() < (1.2 if steps == 3 else 2) * expected + 5:
            break
        depth = steps
    return depth, _MAX_DEPTH


def _prune(model: MGNN, task: Task) -> None:
    """Zero the smallest weights, as far as validation allows. Those of lessons are larger."""

    def quality() -> np.ndarray:
        scorer = model.on_coded(task.validation_graph)
        mrr = np.mean(1 / task.validation.ranking(scorer, task.vocabulary))
        logits = scorer.outputs(task.validation.facts[:_PRUNING_FACTS]) / OUTPUT_UNIT
        return np.array([mrr, logits.clip(-10, 3).mean()])

    weights = [v for name, v in model.network.named_parameters() if not name.endswith("bias")]
    needed = quality() - _PRUNING_LOSS
    for least in (2, 4, 8, 16):
        before = [values.clone() for values in weights]
        for values in weights:
            values.mul_(values >= least / UNIT)
        if (quality() < needed).any():
            for values, kept in zip(weights, before, strict=True):
                values.copy_(kept)
            return


def _key(task: Task, settings: Training) -> str:
    parts = task.graph.facts, task.positives, task.validation.facts
    about = repr((task.vocabulary, settings)).encode()
    return hashlib.sha256(b"".join([about, *(part.tobytes() for part in parts)])).hexdigest()
