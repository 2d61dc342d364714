"""A trained HELP network with frozen centroids."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import torch

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.help.alphabet import Alphabet, CodedSet
from kg2rules.gnn.help.codebook import SPARE, Codebook
from kg2rules.gnn.help.layout import Layout
from kg2rules.gnn.help.network import CODE_WIDTH, Architecture, Network, Pooling, snap
from kg2rules.gnn.model_file import ModelFile

KIND = "help"
MAX_WEIGHT = 256  # keeps sums on the grid within the 53 bits of float64
MAX_LEVELS = 4
MAX_CLUSTERS = 256
BATCH_NODES = 8192  # small enough for the processor's cache


class Outcome(NamedTuple):
    """What the network makes of a set of graphs."""

    classes: Ids  # (G,) positions in the model's classes
    scores: np.ndarray  # (G,) the softmax of that class
    poolings: list[Pooling]  # a concept is labelled by its number within its level


@dataclass(frozen=True, eq=False)
class Help:
    """Weights and centroids are kept in float32, and rounded to the grid for use."""

    architecture: Architecture
    alphabet: Alphabet
    classes: tuple[str, ...]
    weights: dict[str, np.ndarray]
    codebooks: list[Codebook]

    def apply(self, graphs: CodedSet) -> Outcome:
        """Each graph's class and concepts, which depend on that graph alone."""
        layout = graphs.layout
        weights = {name: _on_grid(value) for name, value in self.weights.items()}
        network = Network(weights, _on_grid(graphs.features))
        codebooks = [
            Codebook(_on_grid(book.centroids).numpy(), book.concepts, book.takes_leaves)
            for book in self.codebooks
        ]
        logits, concepts = [], []
        starts = np.unique(layout.graphs[::BATCH_NODES])[1:]
        for batch in np.split(np.arange(layout.graphs[-1] + 1), starts):
            outputs, poolings = network.classify(layout.select(batch), codebooks)
            logits.append(outputs)
            concepts.append([pooling.upper.labels[pooling.parents] for pooling in poolings])
        scores, classes = torch.vstack(logits).softmax(dim=1).max(dim=1)
        return Outcome(classes.numpy(), scores.numpy(), _pool_all(layout, concepts))

    def to_file(self) -> ModelFile:
        """Everything that is saved."""
        tensors = dict(self.weights)
        for level, codebook in enumerate(self.codebooks):
            tensors |= {f"{level}.{name}": value for name, value in vars(codebook).items()}
        sizes, names = asdict(self.architecture), asdict(self.alphabet)
        return ModelFile(KIND, tensors, {"sizes": sizes, "names": names, "classes": self.classes})

    @classmethod
    def from_file(cls, file: ModelFile) -> "Help":
        """The inverse of ``to_file``. Raises ValueError or LookupError if anything is amiss."""
        architecture, names = Architecture(**file.metadata["sizes"]), file.metadata["names"]
        alphabet = Alphabet(tuple(names["tags"]), tuple(names["relations"]), names["directed"])
        classes = tuple(file.metadata["classes"])
        _require(
            all(type(size) is int and size > 0 for size in vars(architecture).values()), "size"
        )
        _require(
            architecture.levels <= MAX_LEVELS and architecture.clusters <= MAX_CLUSTERS, "size"
        )
        _require(set(map(type, [*alphabet.tags, *alphabet.relations, *classes])) == {str}, "name")
        _require(type(alphabet.directed) is bool and len(set(classes)) == len(classes) > 1, "name")

        def tensor(name: str, shape: tuple[int, ...], kind: str) -> np.ndarray:
            value = file.tensors[name]
            fits = value.shape == shape and value.dtype == kind
            _require(fits and bool((np.abs(value) <= MAX_WEIGHT).all()), f"tensor {name}")
            return value

        shapes = architecture.shapes(alphabet, len(classes))
        weights = {name: tensor(name, shape, "float32") for name, shape in shapes.items()}
        codebooks = []
        for level in range(architecture.levels):
            size, width = len(file.tensors[f"{level}.centroids"]), architecture.width
            centroids = tensor(f"{level}.centroids", (size, width + 2 * CODE_WIDTH), "float32")
            concepts = tensor(f"{level}.concepts", (size,), "int64")
            end = min(size, architecture.clusters)
            _require(0 <= concepts.min() <= concepts.max() < end, "concept")
            _require(size <= SPARE * architecture.clusters, "number of centroids")
            takes_leaves = tensor(f"{level}.takes_leaves", (size,), "bool")
            codebooks.append(Codebook(centroids, concepts, takes_leaves))
        return cls(architecture, alphabet, classes, weights, codebooks)


def _on_grid(values: np.ndarray) -> torch.Tensor:
    return snap(torch.tensor(values, dtype=torch.float64))


def _pool_all(layout: Layout, batches: list[list[Ids]]) -> list[Pooling]:
    """The poolings of the whole set, from the concepts of each batch at each level."""
    poolings = []
    for concepts in zip(*batches, strict=True):
        poolings.append(Pooling.of(layout, np.concatenate(concepts)))
        layout = poolings[-1].upper
    return poolings


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")
