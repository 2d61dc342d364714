"""Training HELP, in rounds: fit the centroids, pool every batch once, then descend.

The last round trains only what lies above the concepts. The saved centroids therefore give the
very occurrences that the classifier was last trained on.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.functional import cross_entropy, mse_loss

from kg2rules.encoders.graph import Ids
from kg2rules.errors import InputError
from kg2rules.gnn.help.alphabet import Alphabet, CodedSet
from kg2rules.gnn.help.codebook import Codebook
from kg2rules.gnn.help.layout import Layout
from kg2rules.gnn.help.model import MAX_CLUSTERS, MAX_LEVELS, Help
from kg2rules.gnn.help.network import CODE_WIDTH, Architecture, Network, Pooling, group_means
from kg2rules.gnn.threads import using_threads

BATCH_GRAPHS = 64
BATCH_NODES = 6000
MIN_BATCHES = 8  # in an epoch, so that small collections get enough steps
EPOCHS = 60  # by default, within these numbers of steps:
MIN_STEPS, MAX_STEPS = 800, 3000
ROUND_STEPS = 300
MIN_ROUNDS = 3
SETTLING = 0.15  # the share of steps in the last round
LAST_STARTS = 8  # of k-means, for the centroids that are kept
SAMPLE_NODES = 20_000  # on which centroids are fitted
LEARNING_RATE = 0.007
WARM_UP = 100  # steps; at the full rate from the start, all states collapse into one
WEIGHT_DECAY = 0.05
SMOOTHING = 0.1
CONCEPT_LOSS = 1.0
COMMITMENT = 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConceptSettings:
    """How concepts are learned."""

    clusters: int = 32  # the most concepts at a level
    levels: int = 2
    width: int = 48
    steps: int | None = None  # by default 60 epochs, but from 800 to 3,000 steps
    purity: float = 0.7  # a concept grows if one shape then has this share; less gives larger ones
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.purity, int | float) or not 0 < self.purity <= 1:
            raise InputError(f"purity takes a share above 0 and up to 1, not {self.purity}.")
        bounds = {
            "clusters": (2, MAX_CLUSTERS),
            "levels": (1, MAX_LEVELS),
            "width": (4, 512),
            "steps": (1, 10**7),
            "seed": (0, 2**32 - 1),
        }
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            fits = isinstance(value, int) and low <= value <= high
            if not fits and not (name == "steps" and value is None):
                raise InputError(
                    f"{name} takes a whole number from {low} to {high:,}, not {value}."
                )


def train(
    alphabet: Alphabet,
    graphs: CodedSet,
    classes: Sequence[str],
    targets: Ids,
    settings: ConceptSettings,
) -> Help:
    """Learn from the graphs whose target, a position in ``classes``, is not negative.

    Training takes one thread: steps are too small to share, and a seed then fixes the model.
    """
    architecture = Architecture(settings.width, settings.levels, settings.clusters)
    random = np.random.default_rng(settings.seed)
    kept = architecture.shapes(alphabet, len(classes))
    shapes = dict(kept)
    for level in range(settings.levels):
        shapes |= architecture.readout_shapes(f"{level}.readout", len(classes))
    weights = {name: _initial(name, shape, random) for name, shape in shapes.items()}
    network = Network(weights, torch.from_numpy(graphs.features))
    with using_threads(1), threadpool_limits(1), torch.enable_grad():
        codebooks = _descend(network, graphs.layout, targets, settings, random)
    trained = {name: weights[name].detach().numpy() for name in kept}
    return Help(architecture, alphabet, tuple(classes), trained, codebooks)


def batch_count(layout: Layout, chosen: Ids) -> int:
    """The number of batches in an epoch over these graphs."""
    nodes = np.bincount(layout.graphs)[chosen].sum()
    wanted = max(len(chosen) / BATCH_GRAPHS, nodes / BATCH_NODES, MIN_BATCHES)
    return min(math.ceil(wanted), len(chosen))


def _initial(name: str, shape: tuple[int, ...], random: np.random.Generator) -> torch.Tensor:
    role = name.rpartition(".")[2]
    spreads = {"tags": 1, "gates": 0.3, "degree": 0.3, "bias": 0.1, "size": 0}
    spread = {**spreads, "codes": CODE_WIDTH**-0.5}.get(role, 0.6 / max(shape[0], 1) ** 0.5)
    values = random.normal(role == "gates", spread, shape)
    return torch.tensor(values, dtype=torch.float32, requires_grad=role != "codes")


def _descend(
    network: Network,
    layout: Layout,
    targets: Ids,
    settings: ConceptSettings,
    random: np.random.Generator,
) -> list[Codebook]:
    """Train the weights in place, and return the centroids that go with them."""
    labelled = np.flatnonzero(targets >= 0)
    epoch = batch_count(layout, labelled)
    steps = settings.steps or min(max(EPOCHS * epoch, MIN_STEPS), MAX_STEPS)
    settling = math.ceil(SETTLING * steps)
    rounds = np.array_split(_rates(steps - settling), max(MIN_ROUNDS, steps // ROUND_STEPS))
    rounds = [*filter(len, rounds), _rates(settling) / 2]
    learned = [weight for weight in network.weights.values() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learned, weight_decay=WEIGHT_DECAY, fused=True)
    for number, rates in enumerate(rounds, 1):
        starts = 1
        if number == len(rounds):
            starts = LAST_STARTS
            for name, weight in network.weights.items():
                weight.requires_grad_(name.startswith((f"{settings.levels}.", "readout.")))
        with torch.no_grad():
            codebooks = _fit_codebooks(network, layout, labelled, settings, starts, random)
            parts = np.array_split(random.permutation(labelled), epoch)[: len(rates)]
            poolings = [network.classify(layout.select(part), codebooks)[1] for part in parts]
        for rate, (pooled, part) in zip(rates.tolist(), cycle(zip(poolings, parts, strict=True))):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            _loss(network, pooled, targets[part]).backward()
            optimizer.step()
        if steps > MIN_STEPS and number % 3 == 0:
            logger.info(f"Finished round {number} of {len(rounds)}.")
    return codebooks


def _rates(steps: int) -> np.ndarray:
    """Learning rates that warm up, and fall along a cosine."""
    step = np.arange(steps)
    falling = (1 + np.cos(np.pi * step / max(steps, 1))) / 2
    return LEARNING_RATE * np.minimum((step + 1) / WARM_UP, falling)


def _fit_codebooks(
    network: Network,
    layout: Layout,
    labelled: Ids,
    settings: ConceptSettings,
    starts: int,
    random: np.random.Generator,
) -> list[Codebook]:
    order = random.permutation(labelled)
    nodes = np.cumsum(np.bincount(layout.graphs)[order])
    layout = layout.select(order[: np.searchsorted(nodes, SAMPLE_NODES) + 1])
    states, codebooks = network.embed(layout), []
    for level in range(settings.levels):
        points = network.points(level, states, layout)
        limits = settings.clusters, settings.purity, starts
        codebooks.append(Codebook.fit(points, layout, *limits, random))
        pooling = Pooling.of(layout, codebooks[-1].assign(points, layout))
        states, layout = network.lift(level, states, pooling), pooling.upper
    return codebooks


def _loss(network: Network, poolings: list[Pooling], targets: Ids) -> torch.Tensor:
    """The error of the network, and of a readout at each level that sees only the concepts.

    That readout gets each concept's mean state in place of the occurrence's own, and its gradient
    passes straight through. So concepts come to hold what decides the class.
    """

    def error(name: str, states: torch.Tensor, layout: Layout) -> torch.Tensor:
        logits = network.readout(name, states, layout)
        return cross_entropy(logits, torch.from_numpy(targets), label_smoothing=SMOOTHING)

    states, losses = network.embed(poolings[0].lower), []
    for level, pooling in enumerate(poolings):
        own, concepts = group_means(states, pooling.parents), pooling.upper.labels
        typical = group_means(own.detach(), concepts).index_select(0, torch.from_numpy(concepts))
        seen = own + (typical - own.detach())
        losses.append(CONCEPT_LOSS * error(f"{level}.readout", seen, pooling.upper))
        losses.append(COMMITMENT * mse_loss(own, typical))
        states = network.lift(level, states, pooling)
    return sum(losses, error("readout", states, poolings[-1].upper))
