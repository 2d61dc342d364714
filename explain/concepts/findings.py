"""Learning concepts or applying saved ones, and what comes of it."""

import logging
import warnings
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kg2rules.datalog.printer import program_text
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.encoders.graphsets.labels import MAX_CLASSES, MIN_GRAPHS
from kg2rules.encoders.names import shorten
from kg2rules.errors import InputError, Kg2RulesWarning
from kg2rules.explain.concepts.analysis import Analysis, Concept
from kg2rules.explain.concepts.metrics import Level, completeness, measure
from kg2rules.explain.concepts.model import ConceptModel
from kg2rules.explain.concepts.program import ClassProgram
from kg2rules.explain.concepts.splits import Split, random_split
from kg2rules.gnn.help.alphabet import MAX_TAGS, Alphabet
from kg2rules.gnn.help.training import ConceptSettings, train
from kg2rules.records import Records

logger = logging.getLogger(__name__)


class Classified(NamedTuple):
    """The network's class for a graph. The score is its softmax, which is not calibrated."""

    graph: str
    predicted: str
    score: float
    label: str | None
    held_out: bool


class Findings:
    """Concepts in a collection of graphs, with their quality on those that were held out.

    ``completeness`` and ``conformity`` cover the concepts of all levels; ``levels`` has each.
    ``agreement`` is how often the class ``program`` gives the network's class.
    """

    def __init__(
        self, model: ConceptModel, analysis: Analysis, split: Split, held_out: Ids
    ) -> None:
        self.model, self.analysis, self.held_out = model, analysis, held_out
        graphs, counts = analysis.graphs, analysis.counts
        self.skipped = graphs.skipped
        targets = graphs.targets(model.network.classes)
        labelled = held_out[targets[held_out] >= 0]
        self.accuracy = _mean(analysis.classes[labelled] == targets[labelled])
        own = graphs.targets(graphs.classes)
        self.majority = _mean(own[labelled] == np.bincount(own[labelled], minlength=1).argmax())
        self.completeness = completeness(counts, own, split.train, split.test)
        self.levels: Records[Level] = Records(
            measure(analysis.levels, analysis.clusters, own, split.train, split.test, held_out)
        )
        figures = [(level.conformity, level.concepts) for level in self.levels]
        self.conformity = sum(c * n for c, n in figures) / sum(n for _, n in figures)
        self.agreement = float((model.program.predict(counts) == analysis.classes)[held_out].mean())

    def __repr__(self) -> str:
        return f"<{len(self.concepts)} concepts in {len(self.analysis.graphs):,} graphs>"

    def _repr_html_(self) -> Any:
        tables = self.levels.to_frame(), self.concepts.to_frame().iloc[:, :5]
        return "".join(table.to_html(index=False) for table in tables)

    @cached_property
    def concepts(self) -> Records[Concept]:
        """Each concept that occurs, with its shapes, its parts and its bearing on the classes."""
        return Records(self.analysis.concepts(self.model.names))

    @cached_property
    def classified(self) -> Records[Classified]:
        """One record for each graph, in the order given."""
        found, graphs = self.analysis, self.analysis.graphs
        classes = [self.model.network.classes[i] for i in found.classes.tolist()]
        held_out = np.isin(np.arange(len(graphs)), self.held_out).tolist()
        scores = found.scores.round(3).tolist()
        return Records(map(Classified, graphs.names, classes, scores, graphs.labels, held_out))

    @cached_property
    def program(self) -> str:
        """Datalog that derives ``concept_class(Graph,Class)`` from the facts of the store."""
        comment = (
            "An approximation of the concept network, unlike the rules of an MGNN: it gives the\n"
            f"network's class for {self.agreement:.1%} of {len(self.held_out):,} held-out graphs."
        )
        model = self.model
        return program_text(model.program.datalog(model.names, model.network.classes, comment))

    def summary(self) -> dict[str, Any]:
        """The figures and the program, as JSON."""
        figures = ("accuracy", "majority", "completeness", "conformity", "agreement", "program")
        return {
            "graphs": len(self.analysis.graphs),
            "held_out": len(self.held_out),
            "classes": list(self.model.network.classes),
            "directed": self.model.network.alphabet.directed,
            **{name: getattr(self, name) for name in figures},
            "levels": [level._asdict() for level in self.levels],
        }


def check_learnable(graphs: GraphSet) -> None:
    """Refuse a collection that is too small, or whose labels are not classes."""
    count, classes = sum(label is not None for label in graphs.labels), len(graphs.classes)
    if count < MIN_GRAPHS or classes < 2:
        raise InputError(
            f"Learning concepts takes at least {MIN_GRAPHS} labelled graphs of two classes or "
            f"more. Labelled graphs here: {count:,}; classes: {classes}."
        )
    if classes > min(MAX_CLASSES, count // 2):
        raise InputError(
            f"{count:,} graphs have {classes:,} different labels, which is too many for classes "
            f"(at most {MAX_CLASSES}, and one for two graphs). Group them, or choose with --class."
        )


def learn(graphs: GraphSet, split: Split, settings: ConceptSettings) -> Findings:
    """Train on ``split.train``, and hold out ``split.test``."""
    sizes = Counter(label for label in graphs.labels if label is not None)
    listed = [
        f"{shorten(name, graphs.prefixes)} ({count:,})" for name, count in sizes.most_common(5)
    ]
    listed += [f"{len(sizes) - 5} more"] * (len(sizes) > 5)
    logger.info(f"Learning concepts from graphs of the classes {', '.join(listed)}.")
    targets = np.full(len(graphs), -1)
    targets[split.train] = graphs.targets(graphs.classes)[split.train]
    alphabet = Alphabet.of(graphs)
    if rare := alphabet.unknown(graphs):
        message = f"Only the {MAX_TAGS} commonest node labels are used; {len(rare):,} are not"
        warnings.warn(f"{message}, such as {rare[0]}.", Kg2RulesWarning, stacklevel=3)
    network = train(alphabet, alphabet.encode(graphs), graphs.classes, targets, settings)
    analysis = Analysis(network, graphs)
    program = ClassProgram.fit(analysis.counts, analysis.classes, split.train, split.valid)
    model = ConceptModel(network, analysis.names(), program, graphs.label)
    return Findings(model, analysis, split, split.test)


def apply(model: ConceptModel, graphs: GraphSet, seed: int) -> Findings:
    """All graphs count as held out. Completeness takes its trees from a split of them."""
    if unknown := model.network.alphabet.unknown(graphs):
        message = f"The model has not seen {len(unknown):,} of the node labels and relations"
        warnings.warn(f"{message}, such as {unknown[0]}.", Kg2RulesWarning, stacklevel=3)
    if others := [name for name in graphs.classes if name not in model.network.classes]:
        message = f"The model lacks the class {others[0]}, so accuracy leaves those graphs out."
        warnings.warn(message, Kg2RulesWarning, stacklevel=3)
    split = random_split(graphs.targets(graphs.classes), seed)
    return Findings(model, Analysis(model.network, graphs), split, np.arange(len(graphs)))


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
