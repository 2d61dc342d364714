"""The course of a descent: its learning rate, its end, and reports on its progress."""

import logging
import time
from collections.abc import Iterator

from torch import Tensor

_LOG = logging.getLogger(__name__)
_REPORT_SECONDS = 5


class Schedule:
    """The rate rises over the first tenth of the steps, or of the seconds, and then falls to 0."""

    def __init__(self, steps: int, seconds: float | None, first: int = 0) -> None:
        self.steps, self.seconds, self.first = steps, seconds, first
        self._progress, self._reported = 0.0, time.perf_counter()

    def __iter__(self) -> Iterator[tuple[int, float]]:
        """Each step, with its share of the full rate."""
        started, timed = 0.0, 0.0
        for step in range(self.first, self.steps):
            if step == self.first + 1:  # the first step may have waited for the compiler
                started = time.perf_counter()
            if self.seconds and step > self.first:
                timed = self.first / self.steps + (time.perf_counter() - started) / self.seconds
            self._progress = progress = max((step + 0.5) / self.steps, timed)
            if progress >= 1:
                return
            yield step, min(progress / 0.1, (1 - progress) / 0.9)

    def report(self, loss: Tensor) -> None:
        """Log the progress, if that was not done lately."""
        if time.perf_counter() - self._reported > _REPORT_SECONDS:
            self._reported = time.perf_counter()
            _LOG.info("Training: %d%%, loss %.2f", 100 * self._progress, loss.item())
