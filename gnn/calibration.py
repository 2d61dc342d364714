"""From integer outputs to confidences."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kg2rules.encoders.graph import Ids

UNREACHABLE = 2**30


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
        """Isotonic regression of truth on output; each step's share is true / (all + 1).

        The added one keeps a step that rests on few facts from claiming certainty.
        """
        from scipy.optimize import isotonic_regression

        values, index = np.unique(outputs, return_inverse=True)
        if not len(values):
            return cls((), ())
        total, hits = np.bincount(index, weights), np.bincount(index, weights * true)
        firsts = isotonic_regression(hits / total, weights=total).blocks[:-1]
        shares = np.add.reduceat(hits, firsts) / (np.add.reduceat(total, firsts) + 1)
        levels = np.maximum.accumulate((shares * 1000).astype(int))
        rises = np.diff(levels, prepend=0) > 0
        return cls(tuple(values[firsts][rises].tolist()), tuple(levels[rises].tolist()))

    def per_mille(self, outputs: Ids) -> Ids:
        """The score of each output."""
        return np.array((0, *self.levels))[np.searchsorted(self.starts, outputs, side="right")]

    def cutoff(self, threshold: float) -> int:
        """The least output whose score reaches a threshold above 0."""
        step = np.searchsorted(self.levels, math.ceil(round(threshold * 1000, 6)))
        return (*self.starts, UNREACHABLE)[step]
