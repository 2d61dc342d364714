"""The HELP network (Jürß et al. 2023): two layers, then pooling of concepts, and so on upwards.

One layer, for a node v of degree d with arcs (v, c, u), where c is a relation and its direction:

    h'(v) = relu(normalise(A h(v) + B (1 + log d) / d * sum of g_c * h(u) + b))

In float64, every value is rounded to a multiple of 1 / GRID before it is summed. Sums are then
exact, so that a result depends neither on the batch, nor on the order of nodes, nor on threads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm, leaky_relu

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.help.alphabet import Alphabet
from kg2rules.gnn.help.codebook import Codebook
from kg2rules.gnn.help.layout import Layout
from kg2rules.gnn.help.messages import GatedSum

GRID = 4096
LAYERS = 2  # in a block
CODE_WIDTH = 16
LABEL_WEIGHT = 5.0  # in clustering, of a node's own label
LEAF_WEIGHT = 7.0  # and of its leaves' labels, against a state about 5 long
UPPER_LEAF_WEIGHT = 3.0  # above level 1, where many labels already compete for the clusters

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network."""

    width: int
    levels: int
    clusters: int

    @property
    def concepts(self) -> int:
        """The most concepts that there can be."""
        return self.levels * self.clusters

    def shapes(self, alphabet: Alphabet, classes: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight. Codes are fixed random vectors that stand for labels."""
        width, tags = self.width, len(alphabet.tags)
        shapes: dict[str, tuple[int, ...]] = {"tags": (tags, width)}
        for level in range(self.levels + 1):
            shapes[f"{level}.degree"] = (width,)
            for layer in range(LAYERS):
                shapes[f"{level}.{layer}.gates"] = (alphabet.colours, width)
                shapes[f"{level}.{layer}.neighbours"] = (width, width)
                shapes[f"{level}.{layer}.matrix"] = (width, width)
                shapes[f"{level}.{layer}.bias"] = (width,)
        for level in range(self.levels):
            shapes[f"{level}.size"] = (width,)
            shapes[f"{level}.codes"] = (self.clusters if level else tags + 1, CODE_WIDTH)
        return shapes | self.readout_shapes("readout", classes)

    def readout_shapes(self, name: str, classes: int) -> dict[str, tuple[int, ...]]:
        """The weights that ``readout`` uses under this name."""
        return {
            f"{name}.0.matrix": (self.width, 2 * self.width),
            f"{name}.0.bias": (2 * self.width,),
            f"{name}.1.matrix": (2 * self.width, classes),
            f"{name}.1.bias": (classes,),
        }


@dataclass(frozen=True, eq=False)
class Pooling:
    """One step upwards. Each node of ``upper`` is an occurrence of the concept that labels it."""

    lower: Layout
    parents: Ids  # (N,) the node of ``upper`` that each node of ``lower`` is part of
    upper: Layout

    @classmethod
    def of(cls, layout: Layout, concepts: Ids) -> "Pooling":
        """Merge connected nodes that share a concept."""
        parents = layout.within(concepts).components()
        return cls(layout, parents, layout.pooled(parents, concepts))


@dataclass(frozen=True, eq=False)
class Network:
    """Weights, at work on nodes whose labels are rows of ``features``."""

    weights: Weights
    features: Tensor  # (kinds, tags)

    def classify(
        self, layout: Layout, codebooks: Sequence[Codebook]
    ) -> tuple[Tensor, list[Pooling]]:
        """(G, classes) logits, and the concepts at each level."""
        states, poolings = self.embed(layout), []
        for level, codebook in enumerate(codebooks):
            concepts = codebook.assign(self.points(level, states, layout), layout)
            poolings.append(Pooling.of(layout, concepts))
            states, layout = self.lift(level, states, poolings[-1]), poolings[-1].upper
        return self.readout("readout", states, layout), poolings

    def embed(self, layout: Layout) -> Tensor:
        """(N, width) states of the input nodes."""
        features = self.features.index_select(0, torch.from_numpy(layout.labels))
        return self._block(0, features @ self.weights["tags"], layout)

    def lift(self, level: int, states: Tensor, pooling: Pooling) -> Tensor:
        """The states of the occurrences, from the mean and the number of their members."""
        sizes = self._column(np.log(np.bincount(pooling.parents)))
        pooled = group_means(states, pooling.parents) + sizes * self.weights[f"{level}.size"]
        return self._block(level + 1, snap(pooled), pooling.upper)

    def readout(self, name: str, states: Tensor, layout: Layout) -> Tensor:
        """(G, classes) logits from log(1 + sum of states), which tells presence and number."""
        totals = snap(group_sums(states, layout.graphs, layout.graphs[-1] + 1).log1p())
        hidden = leaky_relu(self._affine(f"{name}.0", totals), 0.125)
        return self._affine(f"{name}.1", snap(hidden))

    def points(self, level: int, states: Tensor, layout: Layout) -> np.ndarray:
        """What is clustered: each node's state, its label, and the labels of its leaves.

        A leaf knows nothing that its neighbour does not, so only its label counts.
        """
        codes = self.weights[f"{level}.codes"]
        if level == 0:
            codes = codes[-1] + self.features @ codes[:-1]
        own = codes.index_select(0, torch.from_numpy(layout.labels))
        stems, leaves = layout.leaves
        damping = self._column(2 / np.bincount(stems, minlength=len(layout)).clip(2))
        weight = UPPER_LEAF_WEIGHT if level else LEAF_WEIGHT
        around = weight * damping * group_sums(own[leaves], stems, len(layout))
        inner = states.detach().index_fill(0, torch.from_numpy(leaves), 0)
        return snap(torch.hstack([inner, LABEL_WEIGHT * own, around])).numpy()

    def _block(self, level: int, states: Tensor, layout: Layout) -> Tensor:
        degrees = layout.degrees.clip(1)
        logs = np.log(degrees)
        damping = self._column((1 + logs) / degrees)
        states = snap(states.addcmul(self._column(logs), self.weights[f"{level}.degree"]))
        for name in (f"{level}.{layer}" for layer in range(LAYERS)):
            messages = GatedSum.apply(states, self.weights[f"{name}.gates"], layout.arcs)
            own = self._affine(name, states)
            total = own.addmm_(snap(messages * damping), self.weights[f"{name}.neighbours"])
            states = snap(layer_norm(total, total.shape[1:]).relu_())
        return states

    def _affine(self, name: str, inputs: Tensor) -> Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], inputs, self.weights[f"{name}.matrix"])

    def _column(self, values: np.ndarray) -> Tensor:
        """(N, 1), in the type of the weights. It is not rounded, so a product with it must be."""
        return torch.from_numpy(values[:, None]).to(self.features.dtype)


def snap(values: Tensor) -> Tensor:
    """Round float64 to the grid. Training, in float32, is left alone."""
    return (values * GRID).round_().div_(GRID) if values.dtype == torch.float64 else values


def group_sums(rows: Tensor, groups: Ids, size: int) -> Tensor:
    """(size, D) sums of (N, D) rows."""
    return rows.new_zeros(size, rows.shape[1]).index_add_(0, torch.from_numpy(groups), rows)


def group_means(rows: Tensor, groups: Ids) -> Tensor:
    """Means of (N, D) rows, for each group up to the last one."""
    sizes = torch.from_numpy(np.bincount(groups).clip(1)[:, None]).to(rows.dtype)
    return group_sums(rows, groups, len(sizes)) / sizes
