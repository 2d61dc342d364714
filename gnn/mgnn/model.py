"""The integer model, and its file."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.graph import Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.gnn.calibration import Calibration
from kg2rules.gnn.mgnn.kernels import MAX_MESSAGE, MAX_STATE, UNIT
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.network import MAX_WEIGHT, Network, Shape, limits
from kg2rules.gnn.mgnn.readout import Readout
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.model_file import ModelFile
from kg2rules.gnn.predictor import Predictor
from kg2rules.gnn.settings import check_shape


@dataclass(eq=False, repr=False)
class MGNN(Predictor):
    """A monotonic GNN with integer weights.

    ``allowed`` (heads, 2) says whether a predicate is predicted of two different entities, and of
    an entity with itself; a class has only the second.
    """

    vocabulary: Vocabulary
    network: Network
    allowed: np.ndarray
    calibration: Calibration = field(default_factory=lambda: Calibration((), ()))
    threshold: float = 0.5
    validation: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # how it was trained

    def __post_init__(self) -> None:
        self.network.round()
        _prove_bounds(self.network)

    def __repr__(self) -> str:
        shape = self.network.shape
        return f"<MGNN {shape.encoding}, {len(self.vocabulary)} predicates, width {shape.width}>"

    @property
    def depth(self) -> int:
        """The longest path between a fact's two entities that the model follows."""
        return self.network.shape.depth or self.reach

    @property
    def reach(self) -> int:
        """How many steps around an entity bear on its state."""
        return self.network.shape.rounds + 1

    def on(self, graph: Graph, device: str = "cpu") -> MGNNScorer:
        """Prepare to score facts about this graph."""
        network = self.network if device == "cpu" else deepcopy(self.network).to(device)
        return MGNNScorer(network, self.allowed, self.vocabulary.encode(graph))

    def on_coded(self, graph: CodedGraph) -> MGNNScorer:
        """The same for a graph in the model's own numbers, such as the bodies of rules."""
        return MGNNScorer(self.network, self.allowed, graph)

    def logits(self, graph: CodedGraph, facts: Ids, weights: Tensor | None = None) -> Tensor:
        """(B,) logits, differentiable in a weight per fact of the graph; -inf if impossible.

        Weight 1 keeps a fact and weight 0 deletes it. Gradients pass straight through rounding.
        """
        return MGNNScorer(self.network, self.allowed, graph, weights).sides(facts).amax(1)

    def to_file(self) -> ModelFile:
        """Weights as whole numbers of 1/UNIT."""
        tensors = {
            name: (values * UNIT).short().numpy() if values.is_floating_point() else values.numpy()
            for name, values in self.network.state_dict().items()
        }
        metadata = {
            "shape": asdict(self.network.shape),
            "vocabulary": asdict(self.vocabulary),
            "settings": self.settings,
            **self._scoring_to_json(),
        }
        return ModelFile("mgnn", {**tensors, "allowed": self.allowed}, metadata)

    @classmethod
    def from_file(cls, file: ModelFile) -> "MGNN":
        """Raise ValueError unless the file holds a model for which the guarantees hold."""
        metadata, tensors = file.metadata, dict(file.tensors)
        vocabulary, shape = Vocabulary.from_json(metadata["vocabulary"]), Shape(**metadata["shape"])
        check_shape(shape.encoding, shape.width, shape.rounds, shape.depth)
        allowed = tensors.pop("allowed")
        if allowed.dtype != bool or allowed.shape != (vocabulary.heads, 2):
            raise ValueError("the predicted predicates do not fit the vocabulary")
        relations = allowed[: len(vocabulary.relations)]
        if (relations[:, 1] & ~relations[:, 0]).any():
            raise ValueError("a relation is predicted only of an entity with itself")
        with torch.device("meta"):
            network = Network(shape, vocabulary)
        expected = {
            name: (tuple(values.shape), "int16" if values.is_floating_point() else "int32")
            for name, values in network.state_dict().items()
        }
        if expected != {name: (v.shape, str(v.dtype)) for name, v in tensors.items()}:
            raise ValueError("the weights do not fit the network")
        weights = {
            name: torch.tensor(v.astype(np.float32) / UNIT if v.dtype == np.int16 else v)
            for name, v in tensors.items()
        }
        network.load_state_dict(weights, assign=True)
        scoring = cls._scoring_from_json(metadata)
        return cls(vocabulary, network, allowed, **scoring, settings=dict(metadata["settings"]))


def _prove_bounds(network: Network) -> None:
    """Check the signs, that outputs are exact in float32, and that no sum wraps in clingo."""
    colours = {"relation": 2 * network.relations, "class": len(network.features.gate)}
    for name, values in network.state_dict().items():
        marks = name.endswith("marks")
        least, most = (-1, colours[name.partition("_")[0]] - 1) if marks else limits(name)
        if not ((least <= values) & (values <= most)).all():
            raise ValueError(f"{name} is not between {least} and {most}")
    for name, module in network.named_modules():
        if isinstance(module, Layer):
            messages = module.gate.sum(0) * MAX_STATE * UNIT**2
            total = module.mix.sum(0) * MAX_MESSAGE + module.own.sum(0) * MAX_STATE
            fits = (messages < 2**30).all() and (
                (total + module.bias.abs()) * UNIT**3 < 2**31
            ).all()
        elif isinstance(module, Readout):
            fits = ((module.weight.sum(1) * MAX_STATE + 2 * MAX_WEIGHT) * UNIT**2 <= 2**24).all()
        else:
            continue
        if not fits:
            raise ValueError(f"sums in {name} could overflow")
