"""A bound on searches that can be exponential."""

import math
from time import monotonic


class OutOfBudget(Exception):
    """A search has to stop. What it has found stays sound."""


class Budget:
    """So many seconds from now."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._end = monotonic() + seconds

    @property
    def left(self) -> float:
        """The seconds that remain."""
        return self._end - monotonic()

    def spend(self) -> None:
        """Raise OutOfBudget if no time is left."""
        if self.left < 0:
            raise OutOfBudget
