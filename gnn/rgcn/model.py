"""A trained R-GCN: scoring, and its model file."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.errors import InputError, Kg2RulesWarning
from kg2rules.gnn.calibration import OUTPUT_UNIT, Calibration
from kg2rules.gnn.model_file import ModelFile
from kg2rules.gnn.predictor import Predictor, Scorer
from kg2rules.gnn.rgcn import network
from kg2rules.gnn.settings import MAX_LAYERS, MAX_WIDTH

_GRID = 4096  # the decoder's inputs are multiples of 1/_GRID, so float64 adds them exactly
_CELLS = 2**22  # the most outputs held at once


@dataclass(eq=False, repr=False)
class RGCN(Predictor):
    """Predicts relations. Its embeddings bind it to the entities that it was trained on."""

    vocabulary: Vocabulary
    entities: tuple[str, ...]
    targets: tuple[int, ...]  # the relations that it was trained to predict
    tensors: network.Tensors
    calibration: Calibration = field(default_factory=lambda: Calibration((), ()))
    threshold: float = 0.5
    validation: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<R-GCN of {self.layers} layers for {len(self.targets):,} relations>"

    @property
    def layers(self) -> int:
        """The number of rounds of messages."""
        return len(self.tensors["own"])

    def embeddings(self, graph: Graph) -> Tensor:
        """(entities, d) for this graph; zero for entities that training never met."""
        row_of = {name: row for row, name in enumerate(self.entities)}
        rows = torch.tensor([row_of.get(name, -1) for name in graph.entities], dtype=torch.int64)
        if new := int((rows < 0).sum()):
            warnings.warn(
                f"The R-GCN was not trained on {new:,} of the {len(rows):,} entities, and its"
                " scores for them are unreliable. An MGNN carries over to new entities.",
                Kg2RulesWarning,
                stacklevel=2,
            )
        return self.tensors["embeddings"][rows] * (rows >= 0)[:, None]

    def on(self, graph: Graph, device: str = "cpu") -> "RGCNScorer":
        """Prepare to score facts about this graph."""
        require_cpu(device)
        return RGCNScorer(self, self.vocabulary.encode(graph), self.embeddings(graph))

    def on_coded(self, graph: CodedGraph) -> "RGCNScorer":
        """The same for a graph in the model's own numbers, entities included."""
        return RGCNScorer(self, graph, self.tensors["embeddings"])

    def to_file(self) -> ModelFile:
        """Everything that is saved."""
        metadata = {
            "vocabulary": asdict(self.vocabulary),
            "entities": self.entities,
            "targets": self.targets,
            **self._scoring_to_json(),
        }
        return ModelFile("rgcn", {name: t.numpy() for name, t in self.tensors.items()}, metadata)

    @classmethod
    def from_file(cls, file: ModelFile) -> "RGCN":
        """Raise ValueError unless the file holds a whole, finite network."""
        metadata, tensors = file.metadata, file.tensors
        vocabulary = Vocabulary.from_json(metadata["vocabulary"])
        entities, targets = tuple(metadata["entities"]), tuple(metadata["targets"])
        layers, _, bases = tensors["mix"].shape
        (width,) = tensors["start"].shape
        if not (1 <= layers <= MAX_LAYERS and 2 <= width <= MAX_WIDTH and width % 2 == 0):
            raise ValueError("the network's shape is out of range")
        shapes = network.shapes(vocabulary, len(entities), layers, width, bases)
        if shapes != {name: t.shape for name, t in tensors.items() if t.dtype == np.float32}:
            raise ValueError("the weights do not fit the network")
        if not all(np.isfinite(tensors[name]).all() for name in shapes):
            raise ValueError("a weight is not a finite number")
        if len({name for name in entities if isinstance(name, str)}) < len(entities):
            raise ValueError("the entities are not distinct names")
        if not targets or not all(
            type(r) is int and 0 <= r < shapes["offsets"][0] for r in targets
        ):
            raise ValueError("the predicted relations do not fit the vocabulary")
        weights = {name: torch.tensor(tensors[name]) for name in shapes}
        return cls(vocabulary, entities, targets, weights, **cls._scoring_from_json(metadata))


class RGCNScorer(Scorer):
    """The entities' final vectors, computed once. Outputs are equal for any batch of questions."""

    def __init__(self, model: RGCN, graph: CodedGraph, embeddings: Tensor) -> None:
        self.graph, self.model = graph, model
        wiring = network.Wiring.of(graph, len(model.vocabulary.relations))
        self.vectors = _on_grid(network.encode(model.tensors, wiring, embeddings, None))

    def candidates(self, anchors: Ids, relations: Ids, inverse: Ids) -> Ids:
        """(B, entities) outputs for r(anchor, ?), or for r(?, anchor) where ``inverse`` is 1."""
        rotations, offsets = self._decoder(relations)
        asked = network.queries(self.vectors[anchors], rotations, torch.tensor(inverse).long())
        outputs = _integers(asked @ self.vectors.T + offsets[:, None])
        outputs[np.arange(len(anchors)), anchors] = self.NEVER
        outputs[~np.isin(relations, self.model.targets)] = self.NEVER
        return outputs

    def outputs(self, facts: Ids) -> Ids:
        """(B,) outputs of (B, 3) coded facts."""
        subjects, relations, objects = facts.T
        rotations, offsets = self._decoder(relations)
        asked = network.queries(self.vectors[subjects], rotations)
        outputs = _integers((asked * self.vectors[objects]).sum(dim=1) + offsets)
        possible = np.isin(relations, self.model.targets) & (subjects != objects)
        return np.where(possible, outputs, self.NEVER)

    def reaching(self, cutoff: int, anchors: Ids) -> Iterator[tuple[Ids, Ids]]:
        """Batches of the facts about these subjects whose outputs reach the cutoff."""
        targets = np.array(self.model.targets)
        total, size = len(anchors) * len(targets), max(1, _CELLS // max(1, self.graph.size))
        for first in range(0, total, size):
            anchor, target = np.divmod(np.arange(first, min(first + size, total)), len(targets))
            subjects, relations = anchors[anchor], targets[target]
            outputs = self.candidates(subjects, relations, np.zeros_like(anchor))
            rows, objects = np.nonzero(outputs >= max(cutoff, self.NEVER + 1))
            facts = np.stack([subjects[rows], relations[rows], objects], axis=1, dtype=np.int32)
            yield facts, outputs[rows, objects]

    def _decoder(self, relations: Ids) -> tuple[Tensor, Tensor]:
        tensors = self.model.tensors
        rows = np.minimum(relations, len(tensors["offsets"]) - 1)  # classes are never predicted
        return _on_grid(tensors["rotations"][rows]), _on_grid(tensors["offsets"][rows])


def require_cpu(device: str) -> None:
    """The message kernel has no other form."""
    if device != "cpu":
        raise InputError(f"An R-GCN runs on the CPU only, not on {device}.")


def _on_grid(values: Tensor) -> Tensor:
    return (values.double() * _GRID).round() / _GRID


def _integers(logits: Tensor) -> Ids:
    limit = -Scorer.NEVER - 1
    return logits.mul_(OUTPUT_UNIT).round_().nan_to_num_().clamp_(-limit, limit).int().numpy()
