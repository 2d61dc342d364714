"""From integer outputs to confidences."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kg2rules.encoders.graph import Ids

OUTPUT_UNIT = 4096  # an integer output is its logit times this
LOWEST_LOGIT = -3  # below it, validation counts no false facts, and the curve is only extended
UNREACHABLE = 2**30
CUTOFF = 3 * OUTPUT_UNIT // 2  # in an output with a gap, only what bridges the gap reaches this
_KNEE, _FLATTER = OUTPUT_UNIT, 64
_STEEPER, _MOST_BEYOND = 10, 24 * OUTPUT_UNIT  # outputs beyond a gap say little more, then nothing


def flattened(sums: Ids) -> Ids:
    """Below CUTOFF, but still rising enough to rank answers."""
    return np.minimum(np.minimum(sums, _KNEE + (sums - _KNEE) // _FLATTER), CUTOFF - 1)


def unflattened(outputs: Ids | int) -> Ids:
    """The least sum that gives each output below CUTOFF."""
    return np.maximum(outputs, _KNEE + (np.asarray(outputs, np.int64) - _KNEE) * _FLATTER)


@dataclass(frozen=True)
class Calibration:
    """A step function that never decreases: from output ``starts[i]`` the score is ``levels[i]``.

    Levels are per mille, and below the first start the score is 0.
    """

    starts: tuple[int, ...]
    levels: tuple[int, ...]

    def __post_init__(self) -> None:
        bounded = [(-UNREACHABLE, *self.starts, UNREACHABLE), (0, *self.levels, 1001)]
        rising = all(isinstance(b, int) and a < b for row in bounded for a, b in pairwise(row))
        if not rising or len(self.starts) != len(self.levels):
            raise ValueError("scores must rise with the output")

    @classmethod
    def fit(cls, outputs: Ids, true: np.ndarray, weights: np.ndarray) -> "Calibration":
        """Logistic regression of truth on a rising, piecewise linear function of the logit.

        A prior draws it towards the logit itself. So few facts give a smooth curve, and where true
        and false facts lie far apart, the score crosses one half in the gap and not at its edge.
        """
        from scipy.optimize import minimize
        from scipy.special import expit

        if not true.any():
            return cls((), ())
        grid = OUTPUT_UNIT // 64
        steps, index = np.unique(outputs // grid, return_inverse=True)
        weights = weights / weights[true].mean()  # a true fact is one observation
        total, hits = np.bincount(index, weights), np.bincount(index, weights * true)
        low, high = min(steps[0] / 64, LOWEST_LOGIT), steps[-1] / 64 + 1 / 64
        knots = np.linspace(low, high, min(int(high - low) // 2 + 2, 40))

        def basis(logits: np.ndarray) -> np.ndarray:
            pieces = np.clip(logits[:, None] - knots[:-1], 0, np.diff(knots))
            return np.c_[np.ones(len(logits)), pieces]

        def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            z, off = x @ slopes, (slopes - prior) * firmness
            value = total @ np.logaddexp(0, z) - hits @ z + off @ off
            return value, x.T @ (total * expit(z) - hits) + 2 * off * firmness

        prior, firmness = (
            np.r_[low, np.ones(len(knots) - 1)],
            np.r_[0.3, np.full(len(knots) - 1, 1.4)],
        )
        x, bounds = basis(steps / 64), [(None, None)] + [(0.1, None)] * (len(knots) - 1)
        fitted = minimize(loss, prior, jac=True, bounds=bounds).x
        starts = np.unique(np.linspace(int(low - 8) * 64, steps[-1], 4000).astype(int))
        curve = basis(starts / 64) @ fitted + np.minimum(starts / 64 - low, 0)
        levels = np.maximum.accumulate((expit(curve) * 1000).astype(int))
        levels -= levels % 10 * (levels > 50)  # wider steps leave room for shorter rules
        return cls._rising(starts * grid, levels)

    @classmethod
    def fit_across_gap(cls, outputs: Ids, true: np.ndarray, weights: np.ndarray) -> "Calibration":
        """One curve below CUTOFF and a higher one from there, each on the scale of a logit."""
        far = outputs >= CUTOFF
        logits = np.minimum(outputs[far], _MOST_BEYOND) // _STEEPER
        # One more true fact lets there be a curve where validation saw none.
        known = np.r_[logits, _MOST_BEYOND // _STEEPER], np.r_[true[far], True]
        upper = cls.fit(*known, np.r_[weights[far], weights.max(initial=1)])
        lower = cls.fit(unflattened(outputs[~far]), true[~far], weights[~far])
        beyond = np.arange(CUTOFF, _MOST_BEYOND, OUTPUT_UNIT // 8)
        high = upper.per_mille(beyond // _STEEPER).clip(2)
        below = np.unique(flattened(np.array(lower.starts, int)))
        low = lower.per_mille(unflattened(below)).clip(max=high[0] - 1)
        return cls._rising(np.r_[below, beyond], np.r_[low, high])

    @classmethod
    def _rising(cls, starts: Ids, levels: Ids) -> "Calibration":
        rises = np.diff(levels, prepend=0) > 0
        return cls(tuple(starts[rises].tolist()), tuple(levels[rises].tolist()))

    def per_mille(self, outputs: Ids) -> Ids:
        """The score of each output."""
        return np.array((0, *self.levels))[np.searchsorted(self.starts, outputs, side="right")]

    def cutoff(self, threshold: float) -> int:
        """The least output whose score reaches a threshold above 0."""
        step = np.searchsorted(self.levels, math.ceil(round(threshold * 1000, 6)))
        return (*self.starts, UNREACHABLE)[step]
