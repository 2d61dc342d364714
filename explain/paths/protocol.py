"""What the path explainer asks of a torch model that is not one of ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Subgraph:
    """Some of a graph's edges, or all of them, over nodes numbered from 0."""

    entities: Tensor  # (N,) each node's position in ``names``
    edges: Tensor  # (E, 3) subject node, position in ``relations``, object node
    names: Sequence[str]  # the entities of the whole graph, sorted; the same in every call
    relations: Sequence[str]  # those of the whole graph, sorted, then those that only links have


class LinkModel(Protocol):
    """A module or function that scores links, and lets each message be scaled."""

    def __call__(self, graph: Subgraph, weights: Tensor, links: Tensor) -> Tensor:
        """(B,) logits, differentiable in the weights, of (B, 3) links coded like ``graph.edges``.

        ``weights`` is (E, 2), from 0 to 1. Column 0 scales the message from an edge's subject
        to its object, and column 1 the message back.
        """
        ...
