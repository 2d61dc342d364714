"""How paths are searched for, and how the edge mask is learned."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from kg2rules.errors import InputError

# The least and the greatest value of each whole number.
_COUNTS = {
    "top": (1, 1000),
    "max_length": (1, 12),
    "hops": (1, 12),
    "max_degree": (1, 2**31),
    "core": (0, 2**31),
    "max_facts": (12, 2**31),
    "steps": (0, 10_000),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class PathSettings:
    """The defaults follow the model; ``PathSettings.paper()`` gives PaGE-Link as published."""

    top: int = 5  # paths per link
    min_weight: float = 0.0  # after the first, leave out paths that have a lighter edge
    max_length: int | None = None  # facts per path; None: as far as the model can see
    hops: int = 2  # rounds of messages in a user's model; ours know their own
    max_degree: int | None = None  # no path passes through an entity with more facts
    core: int = 2  # nor through one outside the k-core
    max_facts: int = 10_000  # per link: at most so many in the mask, and so many around it
    method: Literal["faithful", "paper"] = "faithful"
    steps: int = 8
    learning_rate: float = 0.75
    alpha: float = 0.7  # weight of the reward for the best paths
    beta: float = 0.8  # weight of the penalty on the other edges
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _COUNTS.items():
            value = getattr(self, name)
            if value is None and name in ("max_length", "max_degree"):
                continue
            if not isinstance(value, int) or not least <= value <= most:
                raise InputError(
                    f"{name} must be a whole number from {least} to {most:,}, not {value!r}."
                )
        for name in ("min_weight", "learning_rate", "alpha", "beta"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InputError(f"{name} must be a number, 0 or more, not {value!r}.")
        if self.method not in ("faithful", "paper"):
            raise InputError(f"method must be faithful or paper, not {self.method!r}.")

    @classmethod
    def paper(cls, **changes: Any) -> "PathSettings":
        """The losses, optimiser and values of Zhang et al. (2023), with any changes."""
        published = cls(
            max_length=5,
            max_degree=200,
            method="paper",
            steps=20,
            learning_rate=0.01,
            alpha=1,
            beta=1,
        )
        return replace(published, **changes)

    @property
    def context(self) -> bool:
        """Whether the model still sees pruned facts while the mask is learned."""
        return self.method == "faithful"
