"""Training for short rules: fire on these bodies alone, and predict little else."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.gnn.calibration import OUTPUT_UNIT
from kg2rules.gnn.mgnn.layer import CEILING, MAX_WEIGHT
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network
from kg2rules.gnn.mgnn.objective import MAX_DEGREE
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.task import Task
from kg2rules.gnn.validation import hold_out, searched_anchors

_CUTOFF_LOGIT = CEILING + 0.25
CUTOFF = int(_CUTOFF_LOGIT * OUTPUT_UNIT)  # the output from which a taught model predicts
_LIFT = 2.5  # a lesson's logit above that of its confidence
_LEVELS = _CUTOFF_LOGIT + np.arange(-2, 24, 0.25)  # of logits; the first sets the margin for strays
_MIN_FINDS = 50
_STRAY_COST = 20  # a prediction that no lesson derives is worth losing this much support


class Lesson(NamedTuple):
    """A path from subject to object (for a class: from its member to anywhere), with conditions."""

    predicate: int
    colours: tuple[int, ...]
    conditions: tuple[tuple[int, int], ...] = ()  # a place on the path, and a feature there
    support: int = 0
    confidence: float = 0.0

    def features(self, place: int) -> list[int]:
        """What the entity after so many steps must have."""
        return [feature for at, feature in self.conditions if at == place]

    @property
    def logit(self) -> float:
        """What the head should reach on the body alone."""
        return float(logit(min(self.confidence, 0.9))) + _LIFT


@dataclass(frozen=True, eq=False)
class Lessons:
    """The rules, best first; their bodies side by side; and what they derive in training."""

    rules: list[Lesson]
    graph: CodedGraph
    heads: Ids  # (B, 3)
    derived: CodedGraph

    @cached_property
    def support(self) -> Ids:
        """(B,)."""
        return np.array([rule.support for rule in self.rules])

    def loss(self, network: Network, allowed: np.ndarray) -> Tensor:
        """How far the heads fall short of their logits from the better end."""
        reached = MGNNScorer(network, allowed, self.graph).sides(self.heads).amax(1)
        goals = reached.new_tensor([rule.logit for rule in self.rules])
        weights = reached.new_tensor(np.sqrt(self.support) / np.sqrt(self.support).sum())
        return weights @ (goals - reached).relu()

    def learned(self, model: MGNN) -> int:
        """How many of the rules are sound for the model, with room to spare."""
        return int(
            (model.on_coded(self.graph).outputs(self.heads) >= CUTOFF + OUTPUT_UNIT // 2).sum()
        )

    def rein_in(self, model: MGNN, task: Task) -> None:
        """Lower each output's bias until it predicts few strays: facts that no lesson derives.

        That changes no ranking of entities. An output that keeps no lesson is also muted, since a
        denser graph would lift its strays again. One whose strays are nearly always right, and a
        third of its facts, has found a rule of its own, and is left alone.
        """
        strays, finds = self._strays(model, task), self._own_finds(model, task)
        sides = model.on_coded(self.graph).sides(self.heads).numpy()
        taught_by, reached = 2 * self.heads[:, 1] + sides.argmax(1), sides.max(1)
        now = np.searchsorted(_LEVELS, _CUTOFF_LOGIT)
        cuts, (shifts, muted) = np.arange(now, len(_LEVELS)), np.zeros((2, len(strays)), np.float32)
        sizes = np.bincount(task.positives[:, 1], minlength=task.vocabulary.heads).repeat(2)
        has_own_rule = (finds >= 4 * strays[:, now]) & (finds >= np.maximum(sizes / 3, _MIN_FINDS))
        for output in np.flatnonzero(~has_own_rule):
            own = taught_by == output
            kept = (reached[own] >= _LEVELS[cuts, None]) @ self.support[own]
            worth = kept - _STRAY_COST * strays[output, cuts]
            best = np.flatnonzero(worth == worth.max())
            cut = np.clip(np.count_nonzero(strays[output]), best[0], best[-1])
            shifts[output], muted[output] = _LEVELS[cuts[cut]] - _CUTOFF_LOGIT, not kept[cut]
        relations, network = 2 * model.network.relations, model.network
        for readout, part in [
            (network.relation_readout, slice(relations)),
            (network.class_readout, slice(relations, None, 2)),
        ]:
            readout.bias.sub_(torch.from_numpy(shifts[part])).clamp_(min=-MAX_WEIGHT)
            readout.muted.copy_(torch.from_numpy(muted[part]))

    def _strays(self, model: MGNN, task: Task) -> np.ndarray:
        """(outputs, levels) about how many false strays reach each level."""
        hubs = np.flatnonzero(task.degrees > MAX_DEGREE)  # which training saw only in part
        anchors, scorer = np.union1d(searched_anchors(task.graph), hubs), model.on_coded(task.graph)
        counts = np.zeros((2 * task.vocabulary.heads, len(_LEVELS)))
        for facts, side, outputs in scorer.sides_reaching(int(_LEVELS[0] * OUTPUT_UNIT), anchors):
            stray = ~task.known.holds(facts) & ~self.derived.holds(facts)
            level = np.searchsorted(_LEVELS, outputs[stray] / OUTPUT_UNIT, "right") - 1
            np.add.at(counts, ((2 * facts[:, 1] + side)[stray], level), 1)
        return counts[:, ::-1].cumsum(1)[:, ::-1] * task.graph.size / len(anchors)

    def _own_finds(self, model: MGNN, task: Task) -> np.ndarray:
        """(outputs,) about how many true facts, when hidden, each predicts beyond the lessons."""
        some = task.positives[hold_out(len(task.positives), np.random.default_rng(0))]
        scorer = model.on_coded(task.graph.without(CodedGraph(task.graph.size, some)))
        facts = some[~self.derived.holds(some)]
        fact, side = np.nonzero(scorer.sides(facts).numpy() >= _CUTOFF_LOGIT)
        counts = np.bincount(2 * facts[fact, 1] + side, minlength=2 * task.vocabulary.heads)
        return counts * len(task.positives) / len(some)
