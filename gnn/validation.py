"""Facts held out from training, and the scores and threshold that they give a model."""

from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary, best_of_each
from kg2rules.gnn.calibration import CUTOFF, LOWEST_LOGIT, OUTPUT_UNIT, Calibration
from kg2rules.gnn.metrics import ranking_quality, ranks
from kg2rules.gnn.predictor import Predictor, Scorer

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 3000
_RANKED_CELLS = 5_000_000  # facts times entities
_SEARCHED_CELLS = 20_000_000  # anchors times facts
_FALSE_PER_TRUE = 20


@dataclass(frozen=True, eq=False)
class Validation:
    """True facts that the scored graph lacks, and that training never aimed at."""

    facts: Ids
    known: CodedGraph  # every fact known to be true, these too
    negatives: Ids | None = None  # if given, scores are shares among these and the facts

    def ranking(self, scorer: Scorer, vocabulary: Vocabulary) -> np.ndarray:
        """The ranks of the facts; on a large graph, of an even sample."""
        most = max(50, _RANKED_CELLS // max(scorer.graph.size, 1))
        sample = self.facts[:: -(-len(self.facts) // most)]
        return ranks(scorer, vocabulary, sample, self.known.facts)

    def calibrate(self, model: Predictor, scorer: Scorer, gaps: bool = False) -> None:
        """Set the model's calibration, its threshold, and its quality at that threshold.

        If outputs have ``gaps``, the threshold is the score just beyond those. Else it is chosen.
        For calibrated scores, F_beta is greatest at the threshold max F_beta / (1 + beta^2).
        With negatives beta is 1. Without, it is 1/2, and the threshold is kept from 0.3 to 0.5.
        """
        positives = scorer.outputs(self.facts)
        weight = false_weight = 1.0
        if self.negatives is None:
            # Each held-out fact stands for all known facts of the predicates that are asked for.
            weight = np.isin(self.known.facts[:, 1], self.facts[:, 1]).sum() / len(self.facts)
            negatives, false_weight, floor = self._best_false(scorer, positives, weight)
        else:
            negatives, floor = scorer.outputs(self.negatives), Scorer.NEVER + 1
        outputs = np.r_[positives, negatives]
        true = np.arange(len(outputs)) < len(positives)
        seen = outputs >= floor
        outputs, true, weights = (
            outputs[seen],
            true[seen],
            np.where(true, weight, false_weight)[seen],
        )
        fit = Calibration.fit_across_gap if gaps else Calibration.fit
        calibration = fit(outputs, true, weights)

        scores = calibration.per_mille(outputs)
        hits, said = (
            np.bincount(scores, w, 1001)[::-1].cumsum()[::-1] for w in (weights * true, weights)
        )
        precision = hits / np.maximum(said, 1e-9)
        recall = np.minimum(hits / (weight * len(positives)), 1)
        square, least, most = (0.25, 300, 500) if self.negatives is None else (1, 1, 999)
        f_beta = (1 + square) * hits / (square * weight * len(positives) + said)
        threshold = int(np.clip(round(1000 * f_beta[1:].max() / (1 + square)), least, most))
        if gaps:
            threshold = int(calibration.per_mille(np.array([CUTOFF]))[0])
        model.calibration, model.threshold = calibration, threshold / 1000
        model.validation = {
            **ranking_quality(self.ranking(scorer, model.vocabulary)),
            "precision": float(precision[threshold]),
            "recall": float(recall[threshold]),
            "threshold": threshold / 1000,
            "facts": len(self.facts),
            "curve": [
                [level / 1000, round(precision[level], 4), round(recall[level], 4)]
                for level in sorted({*range(10, 1000, 10), threshold})
                if said[level]
            ],
        }

    def _best_false(self, scorer: Scorer, positives: Ids, weight: float) -> tuple[Ids, float, int]:
        """The outputs of the best unknown facts, their weight, and a floor that all reach."""
        size, anchors = scorer.graph.size, searched_anchors(self.known)
        room = int(_FALSE_PER_TRUE * weight * len(positives) * len(anchors) / size) + 2000
        floor = LOWEST_LOGIT * OUTPUT_UNIT
        facts: Ids = np.empty((0, 3), np.int64)
        outputs: Ids = np.empty(0, np.int64)
        for batch in np.split(anchors, [16]):  # a few first, while the floor may be far too low
            for found, values in scorer.reaching(floor, np.sort(batch)):
                keep = values >= floor
                keep[keep] = ~self.known.holds(found[keep])
                facts, outputs = np.r_[facts, found[keep]], np.r_[outputs, values[keep]]
                if len(outputs) > 2 * room:
                    floor = int(np.partition(outputs, -room)[-room]) + 1
                    facts, outputs = facts[outputs >= floor], outputs[outputs >= floor]
        facts, outputs = best_of_each(facts, outputs)
        if len(anchors) == size or not len(outputs):
            return outputs, 1.0, floor
        # Count a fact only where it was found from its better side, or it would count twice.
        stride = -(-len(outputs) // 20_000)
        facts, outputs = facts[::stride], outputs[::stride]
        return outputs[outputs == scorer.outputs(facts)], stride * size / len(anchors), floor


def searched_anchors(graph: CodedGraph) -> Ids:
    """All entities in a random order; on a large graph, only as many as can be afforded."""
    count = max(50, _SEARCHED_CELLS // len(graph.facts))
    return np.random.default_rng(0).permutation(graph.size)[:count]


def hold_out(candidates: int, rng: np.random.Generator) -> np.ndarray:
    """A mask over so many facts: those to validate on."""
    count = min(max(1, round(HELD_OUT_SHARE * candidates)), MAX_HELD_OUT)
    return rng.permutation(candidates) < count
