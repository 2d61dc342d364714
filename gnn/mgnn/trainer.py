"""Gradient descent on the float network, which a checkpoint lets go on after an interruption."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from kg2rules.gnn.mgnn.batches import Batches
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.network import Network, limits
from kg2rules.gnn.mgnn.objective import batch_loss
from kg2rules.gnn.model_file import ModelFile, reading
from kg2rules.gnn.schedule import Schedule
from kg2rules.gnn.threads import ahead, torch_on_one_thread

_LOG = logging.getLogger(__name__)
_RATE = 0.03
_PULL, _FEW_FACTS = 0.5, 8000  # with more facts, the pull falls as 1 / sqrt(facts)
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Checkpoint:
    """A file with the state of one training, which ``key`` tells from all others."""

    path: Path
    key: str

    def save(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        """Write the weights and Adam's moments."""
        tensors = {
            f"{i}.{name}": tensor.detach().cpu().numpy()
            for i, values in enumerate(_parameters(optimiser))
            for name, tensor in {"values": values, **optimiser.state[values]}.items()
        }
        ModelFile("checkpoint", tensors, {"key": self.key, "step": step}).write(self.path)

    def restore(self, optimiser: torch.optim.Optimizer) -> int:
        """The step to go on from: 0 unless the file is of this training."""
        if not self.path.exists():
            return 0
        parameters = _parameters(optimiser)
        with reading(self.path) as file:
            if file.kind != "checkpoint":
                raise ValueError("a checkpoint is to be kept under this name")
            if file.metadata["key"] != self.key:
                return 0
            for label, array in file.tensors.items():
                i, name = label.split(".")
                values = parameters[int(i)]
                tensor = torch.tensor(array, device=values.device)
                if name == "values":
                    values.data.copy_(tensor)
                else:
                    optimiser.state[values][name] = tensor[0] if name == "step" else tensor
            _LOG.info("Going on from step %d of %s.", file.metadata["step"], self.path)
            return int(file.metadata["step"])


def descend(
    batches: Batches,
    steps: int,
    fixed: Mapping[Layer, list[int]],
    penalty: Callable[[Network], Tensor] | None = None,
    seconds: float | None = None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Adam on all but the ``fixed`` channels, with the weights put back within their signs."""
    network, groups = batches.network, dict[float, list[Tensor]]()
    for name, values in network.named_parameters():
        groups.setdefault(_speed(name), []).append(values)
    parameters = [{"params": values, "speed": speed} for speed, values in groups.items()]
    # A large eps keeps faint, steady gradients from wiping out what rare relations have learned.
    optimiser = torch.optim.Adam(parameters, eps=1e-4, fused=True)
    first = checkpoint.restore(optimiser) if checkpoint else 0
    bounds = [(values.detach(), *limits(name)) for name, values in network.named_parameters()]
    masks = [
        (values, _free(layer, fixed[layer])) for layer in fixed for values in layer.parameters()
    ]
    pull = network.anchored * _PULL * min(1, (_FEW_FACTS / len(batches.task.positives)) ** 0.5)
    schedule, saved = Schedule(steps, seconds, first), time.perf_counter()
    with torch_on_one_thread(), closing(ahead(batches, range(first, steps))) as prepared:
        for (step, share), batch in zip(schedule, prepared, strict=False):
            rate = _RATE * share
            for group in optimiser.param_groups:
                group["lr"] = rate * group["speed"]
            optimiser.zero_grad()
            loss = batch_loss(batches, batch) + (penalty(network) if penalty else 0)
            loss.backward()
            for values, free in masks:
                if values.grad is not None:
                    values.grad *= free
            torch.nn.utils.clip_grad_norm_(_parameters(optimiser), 2, foreach=True)
            optimiser.step()
            _pull_together(network.relation_readout.weight.detach(), rate * pull)
            for tensor, least, most in bounds:
                tensor.clamp_(least, most)
            schedule.report(loss)
            if checkpoint and time.perf_counter() - saved >= CHECKPOINT_SECONDS:
                saved = time.perf_counter()
                checkpoint.save(optimiser, step + 1)


def _pull_together(weight: Tensor, share: float) -> None:
    """Move each output's weights towards the mean: a rare relation has little else to go by."""
    weight.lerp_(weight.mean(0), share)


def _free(layer: Layer, channels: list[int]) -> Tensor:
    free = torch.ones_like(layer.bias)
    free[channels] = 0
    return free


def _speed(parameter: str) -> float:
    """Every message passes the matrices, so they move slowly; a readout's bias has far to go."""
    if parameter.endswith((".own", ".mix")):
        return 0.1
    return 4 if parameter.endswith("readout.bias") else 1


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [values for group in optimiser.param_groups for values in group["params"]]
