"""The R-GCN as a function of its tensors: an encoder of entities, and a ComplEx decoder.

    h'(v) = W h(v) + b + sum over colours c of (sum over u -c-> v of w W_c h(u)) / sqrt(1 + n)

Each relation gives two colours, one per direction, and W_c mixes a few shared bases. An edge's
weight w is 1 unless an explainer sets it. n is the sum of those w, so 0 equals deleting the edge.
A ReLU follows all layers but the last. An entity starts as its embedding plus the vectors of its
classes and literals.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.gnn.rgcn.kernels import messages

Tensors = Mapping[str, Tensor]


def shapes(
    vocabulary: Vocabulary, entities: int, layers: int, width: int, bases: int
) -> dict[str, tuple[int, ...]]:
    """The shape of each tensor of a network."""
    relations = len(vocabulary.relations)
    return {
        "embeddings": (entities, width),
        "features": (len(vocabulary) - relations, width),
        "start": (width,),
        "own": (layers, width, width),
        "bias": (layers, width),
        "bases": (layers, width, bases * width),
        "mix": (layers, 2 * relations, bases),
        "rotations": (relations, width),
        "offsets": (relations,),
    }


@dataclass(frozen=True, eq=False)
class Wiring:
    """Who sends to whom in a graph."""

    size: int
    binary: Tensor  # (E,) the rows of the graph's facts that are edges
    arcs: Ids  # (2E, 3) sender, colour, receiver: edge i forward at 2i, and back at 2i + 1
    groups: Tensor  # (2E,) equal where receiver and colour are
    unary: Tensor  # (U, 2) entity, feature

    @classmethod
    def of(cls, graph: CodedGraph, relations: int) -> "Wiring":
        """The wiring of a graph whose first ``relations`` predicates are binary."""
        is_edge = graph.facts[:, 1] < relations
        forward = graph.facts[is_edge].astype(np.int32) * np.array([1, 2, 1], np.int32)
        backward = forward[:, ::-1] + np.array([0, 1, 0], np.int32)
        arcs = np.stack([forward, backward], axis=1).reshape(-1, 3)
        keys = arcs[:, 2].astype(np.int64) * 2 * relations + arcs[:, 1]
        groups = np.unique(keys, return_inverse=True)[1]
        unary = graph.facts[~is_edge, :2].astype(np.int64) - [0, relations]
        binary = torch.from_numpy(np.flatnonzero(is_edge))
        return cls(graph.size, binary, arcs, torch.from_numpy(groups), torch.from_numpy(unary))


def encode(tensors: Tensors, wiring: Wiring, embeddings: Tensor, weights: Tensor | None) -> Tensor:
    """(n, d) final vectors, from (n, d) embeddings and (facts, 2) weights, forward and back."""
    w = torch.ones(len(wiring.arcs)) if weights is None else weights[wiring.binary].flatten()
    totals = torch.ones(len(w)).index_add(0, wiring.groups, w)
    scale = w * totals.index_select(0, wiring.groups).rsqrt()
    holders, features = wiring.unary.T
    h = embeddings + tensors["start"]
    h = h.index_add(0, holders, tensors["features"].index_select(0, features))
    for layer, mix in enumerate(tensors["mix"]):
        h = h.relu() if layer else h
        sent = (h @ tensors["bases"][layer]).view(wiring.size, mix.shape[1], h.shape[1])
        own = torch.addmm(tensors["bias"][layer], h, tensors["own"][layer])
        h = own + messages(sent, mix, scale, wiring.arcs)
    return h


def queries(anchors: Tensor, rotations: Tensor, inverse: Tensor | int = 0) -> Tensor:
    """(B, d) vectors whose product with an entity's is the logit, less the relation's offset.

    They ask r(anchor, ?), or r(?, anchor) where ``inverse`` is 1.
    """
    (a, b), (c, d) = anchors.chunk(2, dim=1), rotations.chunk(2, dim=1)
    d = d * (1 - 2 * torch.as_tensor(inverse)).reshape(-1, 1)
    return torch.cat([a * c - b * d, a * d + b * c], dim=1)


def decode(tensors: Tensors, vectors: Tensor, facts: Tensor) -> Tensor:
    """(B,) logits of (B, 3) facts."""
    subjects, relations, objects = facts.T
    asked = queries(vectors[subjects], tensors["rotations"][relations])
    return (asked * vectors[objects]).sum(dim=1) + tensors["offsets"][relations]
