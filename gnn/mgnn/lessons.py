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
from kg2rules.gnn.calibration import OUTPUT_UNIT, UNREACHABLE
from kg2rules.gnn.mgnn.layer import MAX_WEIGHT, UNIT
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import Network
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.task import Task
from kg2rules.gnn.validation import hold_out, searched_anchors

CUTOFF = 3 * OUTPUT_UNIT // 2  # the output from which a taught model predicts
_LIFT = 2.5  # a lesson's logit above that of its confidence
_MARGIN = OUTPUT_UNIT // 2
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
        return int((model.on_coded(self.graph).outputs(self.heads) >= CUTOFF + _MARGIN).sum())

    def rein_in(self, model: MGNN, task: Task) -> None:
        """Lower each output's bias until it predicts little that no lesson derives.

        That changes no ranking of entities. An output is left alone if what it predicts beyond the
        lessons is nearly always right, since it has then found a rule of its own.
        """
        relations, anchors = len(task.vocabulary.relations), searched_anchors(task.graph)
        share = len(anchors) / task.graph.size
        strays = [np.empty((2, 0), np.int64)]
        for facts, side, outputs in model.on_coded(task.graph).sides_reaching(
            CUTOFF - _MARGIN, anchors
        ):
            stray = ~task.known.holds(facts) & ~self.derived.holds(facts)
            strays.append(np.stack([2 * facts[:, 1] + side, outputs])[:, stray])
        output_of, value = np.concatenate(strays, 1)
        taught = _outputs(model.on_coded(self.graph), self.heads)
        taught[np.arange(len(taught)), 1 - taught.argmax(1)] = -UNREACHABLE  # one side is enough
        found, weight = self._own_finds(model, task)
        shifts = np.zeros(2 * task.vocabulary.heads)
        for output in np.unique(output_of):
            wrong, (p, side) = np.sort(value[output_of == output]), divmod(output, 2)
            right = found[output]
            if right >= 5 and right * weight >= 4 * (wrong >= CUTOFF).sum() / share:
                continue
            lessons = self.heads[:, 1] == p
            levels, support = taught[lessons, side], self.support[lessons]
            cuts = np.maximum(np.append(levels, wrong[-1] + _MARGIN), CUTOFF)
            above = (len(wrong) - np.searchsorted(wrong, cuts)) / share
            worth = (levels >= cuts[:, None]) @ support - _STRAY_COST * above
            cut = min(cuts[worth == worth.max()].min(), wrong[-1] + _MARGIN)
            shifts[output] = max(cut - CUTOFF, 0)
        steps = torch.from_numpy(shifts // (OUTPUT_UNIT // UNIT) / UNIT).float()
        network = model.network
        network.relation_readout.bias.sub_(steps[: 2 * relations]).clamp_(min=-MAX_WEIGHT)
        network.class_readout.bias.sub_(steps[2 * relations :: 2]).clamp_(min=-MAX_WEIGHT)

    def _own_finds(self, model: MGNN, task: Task) -> tuple[Ids, float]:
        """How many hidden facts each output predicts beyond the lessons, and their weight."""
        some = task.positives[hold_out(len(task.positives), np.random.default_rng(0))]
        hidden = CodedGraph(task.graph.size, some)
        facts = hidden.facts[~self.derived.holds(hidden.facts)]
        fact, side = np.nonzero(
            _outputs(model.on_coded(task.graph.without(hidden)), facts) >= CUTOFF
        )
        counts = np.bincount(2 * facts[fact, 1] + side, minlength=2 * task.vocabulary.heads)
        return counts, len(task.positives) / len(some)


def _outputs(scorer: MGNNScorer, facts: Ids) -> Ids:
    return (scorer.sides(facts).clamp(min=-1000) * OUTPUT_UNIT).long().numpy()
