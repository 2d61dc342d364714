"""What ``predict`` and ``evaluate`` need of a link predictor, whatever its network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.files import PathLike
from kg2rules.gnn.calibration import Calibration
from kg2rules.gnn.model_file import ModelFile

_FIGURES = ("facts", "mrr", "hits@1", "hits@10", "threshold", "precision", "recall")


class Scorer(ABC):
    """A predictor at work on one graph. Outputs are integers; ``NEVER`` marks impossible facts."""

    NEVER = -(2**30)
    graph: CodedGraph

    @abstractmethod
    def candidates(self, anchors: Ids, relations: Ids, inverse: Ids) -> Ids:
        """(B, entities) outputs for r(anchor, ?), or for r(?, anchor) where ``inverse`` is 1."""

    @abstractmethod
    def outputs(self, facts: Ids) -> Ids:
        """(B,) outputs of (B, 3) coded facts."""

    @abstractmethod
    def reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """Batches of (K, 3) facts and their (K,) outputs, found from these anchors.

        Over all anchors, every fact whose output reaches the cutoff comes at least once, the
        graph's own too. Where one comes twice, its output is the larger one.
        """

    def new_reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """The same without the graph's own facts."""
        for facts, outputs in self.reaching(cutoff, anchors):
            new = ~self.graph.holds(facts)
            yield facts[new], outputs[new]


class Predictor(ABC):
    """A trained model."""

    vocabulary: Vocabulary
    calibration: Calibration  # from outputs to the scores that users see
    threshold: float  # the default score from which a fact is predicted
    validation: dict[str, Any]  # quality on facts held out from training

    @abstractmethod
    def on(self, graph: Graph, device: str = "cpu") -> Scorer:
        """Prepare to score facts about this graph, coded by ``vocabulary.encode``."""

    @abstractmethod
    def to_file(self) -> ModelFile:
        """Everything that is saved."""

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the saved model."""
        return self.to_file().fingerprint

    def save(self, path: PathLike) -> None:
        """Write one ``.safetensors`` file."""
        self.to_file().write(path)

    def _scoring_to_json(self) -> dict[str, Any]:
        return {
            "calibration": asdict(self.calibration),
            "threshold": self.threshold,
            "validation": self.validation,
        }

    @staticmethod
    def _scoring_from_json(metadata: Mapping[str, Any]) -> dict[str, Any]:
        """The same three fields, as keyword arguments. Raise ValueError if one is out of range."""
        if not 0 < metadata["threshold"] <= 1:
            raise ValueError("the threshold is not between 0 and 1")
        quality = dict(metadata["validation"])
        if quality and not all(isinstance(quality[name], int | float) for name in _FIGURES):
            raise ValueError("a figure of the validation is not a number")
        steps = {name: tuple(row) for name, row in metadata["calibration"].items()}
        return {
            "calibration": Calibration(**steps),
            "threshold": metadata["threshold"],
            "validation": quality,
        }

    def scores(self, outputs: Ids) -> np.ndarray:
        """Confidences from 0 to 1, in steps of 0.001."""
        return self.calibration.per_mille(outputs) / 1000
