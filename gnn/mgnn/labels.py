"""Learning only a few classes, of which some entities are given and the others are wanted.

Such labels tend to follow those of related entities. Among hundreds of features, descent from
random weights does not find that, and fits the few labelled entities by their other features.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kg2rules.gnn.mgnn.network import Network

_GATE = 0.5
_SPARSITY = 0.003  # of the sum of the weights; more makes rules shorter, but less often right


def is_labelling(network: Network, allowed: np.ndarray) -> bool:
    """Whether only classes are predicted, and half of the channels are enough for one each."""
    few = allowed[:, 1].sum() <= network.shape.width // 2
    return bool(few and not allowed[:, 0].any() and network.shape.encoding != "pairs")


@torch.no_grad()
def wire_labels(network: Network, allowed: np.ndarray) -> None:
    """Give each class one of the last channels, which starts by passing it along every relation."""
    links = 2 * network.relations
    for i, output in enumerate(np.flatnonzero(allowed[network.relations :, 1]).tolist(), 1):
        k = network.shape.width - i
        for layer in (network.features, *network.rounds):
            for values in layer.parameters():
                values[..., k] = 0
            layer.mix[k, k] = 1
        network.features.gate[links + output, k] = 1
        for layer in network.rounds:
            layer.gate[:links, k] = _GATE
        network.class_readout.weight[:, k] = 0
        network.class_readout.weight[output, k] = 1


def label_penalty(network: Network) -> Tensor:
    """The L1 penalty on every weight that a class depends on."""
    parts: list[nn.Module] = [network.features, *network.rounds, network.class_readout]
    sums = [v.sum() for part in parts for n, v in part.named_parameters() if not n.endswith("bias")]
    return _SPARSITY * torch.stack(sums).sum()
