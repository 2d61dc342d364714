"""How to train. This module is light to import."""

from dataclasses import dataclass

from kg2rules.errors import InputError, nearest

ENCODINGS = ("anchored", "pairs", "entities")
MODEL_TYPES = ("mgnn", "rgcn")
MAX_LAYERS = 8
MAX_WIDTH = 256


@dataclass(frozen=True)
class Training:
    """Settings of ``train``. What is None is chosen from the graph or on validation facts."""

    model_type: str = "mgnn"
    encoding: str = "anchored"
    layers: int | None = None
    width: int | None = None
    steps: int | None = None
    time_limit: float | None = None  # seconds; when it cuts training short, results vary
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name, choices in [("model_type", MODEL_TYPES), ("encoding", ENCODINGS)]:
            if (value := getattr(self, name)) not in choices:
                kind, listed = name.replace("_", " "), ", ".join(choices)
                raise InputError(f"The {kind} is one of {listed}.{nearest(str(value), choices)}")
        for name, most in [("layers", MAX_LAYERS), ("width", MAX_WIDTH), ("steps", 10**8)]:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 1 <= value <= most):
                raise InputError(f"Give a whole number from 1 to {most} for {name}, not {value}.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise InputError(f"The time limit must be above 0 seconds, not {self.time_limit}.")
        if not (isinstance(self.seed, int) and 0 <= self.seed < 2**32):
            raise InputError(f"The seed is a whole number from 0 to 2**32 - 1, not {self.seed}.")


def check_shape(encoding: str, width: int, rounds: int, depth: int) -> None:
    """Raise ValueError for a network that training cannot have made."""
    sizes = 1 <= width <= MAX_WIDTH and 0 <= rounds <= MAX_LAYERS and 0 <= depth <= MAX_LAYERS
    if not sizes or encoding not in ENCODINGS or (depth > 0) != (encoding == "anchored"):
        raise ValueError("the network's shape is out of range")
