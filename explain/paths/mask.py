"""Learning a weight for each edge of a computation graph, with the model frozen."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit, log_expit

from kg2rules.encoders.graph import Ids
from kg2rules.explain.paths.computation_graph import ComputationGraph
from kg2rules.explain.paths.settings import PathSettings

# From (masked, 2) weights: the logit of the model's verdict, and its gradient.
Probe = Callable[[np.ndarray], tuple[float, np.ndarray]]

_REWARDED = 5  # paths in the path loss
_START = 2.0  # weights start near 1
_BISECTIONS = 6
_IGNORED = 0.04  # a gradient below this share of the largest is as good as none
_SINK = 3.5  # how fast an edge falls behind the path that the model needs most
_LIFT = 2.5  # how fast a path rises that stands in for a deleted one


def best_paths(
    graph: ComputationGraph, mask: np.ndarray, count: int
) -> tuple[list[Ids], np.ndarray]:
    """The arcs and costs of the cheapest paths. An arc into v costs log deg(v) - log w."""
    return graph.paths(graph.tolls - log_expit(mask.ravel()), count)


def learn_mask(
    graph: ComputationGraph, probe: Probe, settings: PathSettings, random: np.random.Generator
) -> np.ndarray:
    """(masked, 2) logits m of the weights w = sigmoid(m): each fact forward, and back."""
    learn = _paper if settings.method == "paper" else _faithful
    return learn(graph, probe, settings, random)


def _paper(
    graph: ComputationGraph, probe: Probe, settings: PathSettings, random: np.random.Generator
) -> np.ndarray:
    """Adam on -log sigmoid(z) - alpha * mean(w on the best paths) + beta * mean(other w)."""
    mask = random.normal(0, (2 / len(graph.entities)) ** 0.5, (graph.masked, 2))
    parameter = torch.from_numpy(mask)
    optimiser = torch.optim.Adam([parameter], settings.learning_rate)
    for _ in range(settings.steps):
        weights = expit(mask)
        logit, gradient = probe(weights)
        paths, _ = best_paths(graph, mask, _REWARDED)
        uses = np.bincount(np.concatenate(paths), minlength=mask.size).reshape(mask.shape)
        off = uses == 0
        path_loss = settings.beta * off / max(1, off.sum()) - settings.alpha * uses / uses.sum()
        slope = path_loss - expit(-logit) * gradient
        parameter.grad = torch.from_numpy(slope * weights * (1 - weights))
        optimiser.step()
    return mask


def _faithful(
    graph: ComputationGraph, probe: Probe, settings: PathSettings, random: np.random.Generator
) -> np.ndarray:
    """The same two losses, with steps that keep the relative sizes of the model's gradient.

    A fact's *pull* is dz/dw over the largest one met so far: the prediction loss's gradient, with
    one scale for all facts. Even steps ask the model at w, and edges sink by the need that they
    lack. Odd steps ask it at 1 - w, where the leading paths are gone, and lift their stand-ins.
    """
    # Among equals, a maximum should pick one fact, and one of low degree.
    tolls = graph.tolls.reshape(-1, 2).sum(axis=1, keepdims=True)
    mask = np.tile(_START - 0.01 * tolls + random.normal(0, 0.001, tolls.shape), 2)
    scale, slope = np.finfo(float).tiny, _Slope(probe)
    for step in range(settings.steps):
        deleting = step % 2 == 1
        kept = np.tile(expit(mask.max(axis=1, keepdims=True)), 2)
        gradient = (slope.without(kept) if deleting else slope.at(kept)).sum(axis=1).repeat(2)
        if not deleting:
            felt = np.abs(gradient)
        scale = max(scale, np.abs(gradient).max())
        pull = gradient / scale
        need = _need(graph, pull)
        prediction = pull + (_LIFT * need if deleting else _SINK * (need - need.max()))
        change = prediction + settings.alpha * _reward(graph, mask, felt) - settings.beta
        mask += settings.learning_rate * change.reshape(mask.shape)
    return mask


def _need(graph: ComputationGraph, pull: np.ndarray) -> np.ndarray:
    """By arc: a path is needed as much as its least pull. Only the most pulled paths count."""
    with np.errstate(divide="ignore"):
        paths, _ = graph.paths(-np.log(pull.clip(0, 1)), _REWARDED)
    return _spread(paths, np.array([pull[path].min() for path in paths]), len(pull))


def _reward(graph: ComputationGraph, mask: np.ndarray, felt: np.ndarray) -> np.ndarray:
    """By arc: the path loss rewards the best paths, each by its odds against the first.

    It turns into a penalty for a path of which the model feels no edge, so that low degree alone
    cannot keep a path in the lead.
    """
    paths, costs = best_paths(graph, mask, _REWARDED)
    odds = np.exp(costs[0] - costs)
    if felt.any():
        odds *= [min(1, felt[path].max() / felt.max() / _IGNORED - 1) for path in paths]
    return _spread(paths, odds, mask.size) - _spread(paths, -odds, mask.size)


class _Slope:
    """The model's gradient, taken where it has one.

    A saturated model is flat near weight 1, and a dead one near 0. So all weights are scaled by a
    level, found once by bisection, at which the logit is on its way from the one to the other.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe, self.level, self.rise = probe, 1.0, 0.0
        self.last: np.ndarray | None = None

    def at(self, weights: np.ndarray) -> np.ndarray:
        """The gradient with these weights; where the model is flat, the last one that it gave."""
        weights = weights / weights.max()
        logit, gradient = self.probe(self.level * weights)
        if self.last is None:
            bottom = self.probe(0 * weights)[0]
            self.rise, low, high = logit - bottom, 0.0, 1.0
            for _ in range(_BISECTIONS):
                if self._is_steep(gradient, weights):
                    break
                too_high = (logit - bottom) / self.rise > 0.5
                low, high = (low, self.level) if too_high else (self.level, high)
                self.level = (low + high) / 2
                logit, gradient = self.probe(self.level * weights)
        if self.last is None or self._is_steep(gradient, weights):
            self.last = gradient
        return self.last

    def without(self, weights: np.ndarray) -> np.ndarray:
        """The gradient with each fact deleted as far as it has weight."""
        return self.probe(self.level * (1 - weights))[1]

    def _is_steep(self, gradient: np.ndarray, weights: np.ndarray) -> bool:
        return self.level * np.abs(gradient * weights).sum() >= abs(self.rise) / 2


def _spread(paths: list[Ids], values: np.ndarray, arcs: int) -> np.ndarray:
    """For each arc, the greatest value of a path through it, and at least 0."""
    spread = np.zeros(arcs)
    for path, value in zip(paths, values, strict=True):
        spread[path] = np.maximum(spread[path], value)
    return spread
