"""From a task to a validated integer model."""

import logging
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict

import numpy as np
from torch import Tensor

from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.mgnn.lessons import CUTOFF, Lessons
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network, Shape
from kg2rules.gnn.mgnn.objective import BATCH, Objective, X
from kg2rules.gnn.mgnn.trainer import descend, initialise
from kg2rules.gnn.settings import Training
from kg2rules.gnn.task import Task

_LOG = logging.getLogger(__name__)

Teacher = Callable[[Task, int], Lessons | None]  # from the task and the longest path


def train_mgnn(task: Task, settings: Training, teacher: Teacher) -> MGNN:
    """Train in floats, round once, and calibrate the integer model."""
    t = time.process_time()
    taught = settings.encoding == "anchored" and not X.get("nolesson")
    lessons = teacher(task, settings.layers or 3) if taught else None
    if X.get("v") and lessons:
        print(
            "lessons",
            time.process_time() - t,
            len(lessons.heads),
            len(lessons.graph.facts),
            [
                (task.vocabulary.keys[h[1]][1][-16:], int(s), round(float(c), 2))
                for h, s, c in zip(lessons.heads, lessons.support, lessons.confidence)
            ][:40],
        )
    network = Network(_shape(task, settings), task.vocabulary)
    initialise(network, settings.seed)
    network.to(settings.device)
    objective = Objective(network, task, settings.seed)
    steps = settings.steps or int(np.clip(4 * len(task.positives) // BATCH, 500, 2500))
    if lessons:
        objective.trusted = CodedGraph(
            task.graph.size, np.r_[task.known.facts, lessons.derived.facts]
        )

    def loss(step: int) -> Tensor:
        return objective(step) + (
            X.get("tw", 0.3) * lessons.loss(network, task.allowed) if lessons else 0
        )

    descend(network, loss, range(steps), sparsity=X.get("l1", 0), seconds=settings.time_limit)
    model = MGNN(task.vocabulary, deepcopy(network).cpu(), task.allowed, settings=asdict(settings))
    reined = lessons is not None and task.validation.negatives is None
    t1 = time.process_time()
    if lessons and reined:
        lessons.rein_in(model, task)
    t2 = time.process_time()
    task.validation.calibrate(
        model, model.on_coded(task.validation_graph), CUTOFF if reined else None
    )
    if X.get("v"):
        print("times", t1 - t, t2 - t1, time.process_time() - t2)
    return model


def _shape(task: Task, settings: Training) -> Shape:
    if settings.encoding != "anchored":
        return Shape(settings.encoding, settings.width or 64, settings.layers or 2)
    classes = (task.positives[:, 1] >= len(task.vocabulary.relations)).any()
    return Shape("anchored", settings.width or 32, 2 if classes else 1, settings.layers or 3)
