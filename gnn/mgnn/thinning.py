"""Removing, one by one, the weights that a small network can do without.

Each weight that merely could tip some graph over the threshold multiplies the number of minimal
rules. A narrow network has few enough weights to try them all, and then has few rules in all.
"""

import numpy as np

from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.task import Task

MAX_WEIGHTS = 1000  # that are not 0
_MAX_WORK = 10_000_000  # weights times facts
_MRR_LOSS = 0.005


def thin(model: MGNN, task: Task, cutoff: int) -> bool:
    """Zero each weight, smallest first, unless validation loses a prediction or too much MRR.

    Returns whether the network was small enough. Its scores then need calibrating again.
    """

    def quality() -> np.ndarray:
        scorer = model.on_coded(task.validation_graph)
        mrr = np.mean(1 / task.validation.ranking(scorer, task.vocabulary))
        return np.array([len(new_facts(scorer, cutoff)[0]), mrr])

    parameters = model.network.named_parameters()
    tensors = [values.view(-1) for name, values in parameters if not name.endswith("bias")]
    count = sum(int(values.count_nonzero()) for values in tensors)
    if count > MAX_WEIGHTS or count * len(task.graph.facts) > _MAX_WORK:
        return False
    weights = [
        (float(values[i]), n, i)
        for n, values in enumerate(tensors)
        for i in values.nonzero()[:, 0].tolist()
    ]
    needed = quality() - (0, _MRR_LOSS)
    for weight, n, i in sorted(weights):
        tensors[n][i] = 0
        if (quality() < needed).any():
            tensors[n][i] = weight
    return True
