"""Gradient descent on the float network."""

import logging
import time
from collections.abc import Callable

import torch
from torch import Tensor

from kg2rules.gnn.mgnn.network import Network
from kg2rules.gnn.mgnn.objective import X

_LOG = logging.getLogger(__name__)
_RATE = 0.03


def initialise(network: Network, seed: int) -> None:
    """Small random gates, and matrices near the identity, so that signals travel far."""
    generator = torch.Generator().manual_seed(seed)
    width = network.shape.width

    def uniform(like: Tensor, scale: float) -> Tensor:
        return torch.rand(like.shape, generator=generator) * scale

    def start(layer: torch.nn.Module, gate: float, mix: float, own: float) -> None:
        layer.gate.copy_(
            torch.nn.functional.softplus(torch.randn(layer.gate.shape, generator=generator) + gate)
        )
        for matrix, diagonal in [(layer.mix, mix), (layer.own, own)]:
            matrix.copy_(uniform(matrix, 0.2 / width) + diagonal * torch.eye(*matrix.shape))

    with torch.no_grad():
        start(network.features, -2.5, 1, 0)
        network.features.own.zero_()
        for layer in network.rounds:
            start(layer, -2, 0.3, 1)
        for layer in network.steps:
            start(layer, X.get("gm", -1.5), 0.8, 0.5)
        for layer in network.scales:
            start(layer, 0, 0, 0)
            layer.bias.fill_(1)
        for readout in (network.relation_readout, network.class_readout):
            readout.weight.copy_(uniform(readout.weight, 0.05))
            readout.bias.fill_(-8 if readout is network.relation_readout else -3)


def descend(
    network: Network,
    loss: Callable[[int], Tensor],
    steps: range,
    rate: float = 1,
    sparsity: float = 0,
    seconds: float | None = None,
) -> None:
    """Adam, with the weights put back within their signs after each step.

    The rate rises over the first tenth of the steps (or of the seconds) and then falls to 0.
    ``sparsity`` is the weight of an L1 penalty.
    """
    groups: dict[float, list[Tensor]] = {}
    for name, values in network.named_parameters():
        part = name.rpartition(".")[2]
        speed = (
            X.get("wlr", 0.2)
            if part in ("own", "mix")
            else 4
            if name.endswith("readout.bias")
            else 1
        )
        groups.setdefault(speed, []).append(values)
    parameters = [{"params": values, "speed": speed} for speed, values in groups.items()]
    optimiser = torch.optim.AdamW(
        parameters,
        betas=(0.9, X.get("b2", 0.999)),
        eps=X.get("eps", 1e-4),
        weight_decay=X.get("wd", 0.0),
        fused=True,
    )
    weights = [values for name, values in network.named_parameters() if not name.endswith("bias")]
    started = reported = time.perf_counter()
    for done, step in enumerate(steps):
        now = time.perf_counter()
        progress = max((done + 0.5) / len(steps), (now - started) / seconds if seconds else 0)
        if progress >= 1:
            break
        lr = rate * X.get("lr", _RATE) * min(progress / 0.1, (1 - progress) / 0.9)
        for group in optimiser.param_groups:
            group["lr"] = lr * group["speed"]
        optimiser.zero_grad()
        value = loss(step)
        value.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
        for values in weights:
            if values.grad is not None:
                values.grad += sparsity
        optimiser.step()
        network.project()
        if now - reported > 5:
            reported = now
            _LOG.info("Training: %d%%, loss %.2f", 100 * progress, value.item())
