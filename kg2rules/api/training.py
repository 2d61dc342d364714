"""Learning a model from a graph."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kg2rules.api.models import check_device, listed, warn
from kg2rules.encoders.coding import UNKNOWN, Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids, Triple
from kg2rules.encoders.names import expand, resolve
from kg2rules.encoders.reading import Source, read_graph, read_triples
from kg2rules.encoders.vocabulary import Vocabulary
from kg2rules.errors import InputError
from kg2rules.explain.rules.lessons import count_lessons
from kg2rules.files import PathLike
from kg2rules.gnn.mgnn.training import train_mgnn
from kg2rules.gnn.predictor import Predictor
from kg2rules.gnn.rgcn.training import train_rgcn
from kg2rules.gnn.settings import Training
from kg2rules.gnn.task import Task
from kg2rules.gnn.threads import using_threads

_FEW = 10


def train(
    graph: Source,
    settings: Training | None = None,
    *,
    valid: Source | None = None,
    negatives: Source | None = None,
    examples: Source | None = None,
    targets: Sequence[str] = (),
    checkpoint: PathLike | None = None,
    threads: int | None = None,
) -> Predictor:
    """Learn to complete graphs like this one.

    ``examples`` are facts that complete the graph, and ``targets`` the only relations or classes
    to learn. ``valid`` holds true facts to validate on; without it, some are held out. With false
    facts in ``negatives``, scores and the threshold are set to tell those from the true ones.
    A long training of an MGNN keeps its state in the file ``checkpoint``, and goes on from there.
    """
    settings, read = settings or Training(), read_graph(graph)
    check_device(settings.device)
    given = {"examples": examples, "valid": valid, "negatives": negatives}
    triples = {name: read_triples(source) for name, source in given.items() if source is not None}
    vocabulary = Vocabulary.of(read, _expanded(triples.get("examples", []), read))
    coding = Coding(vocabulary, read).with_entities_of(
        [t for part in triples.values() for t in part]
    )
    facts = {name: _known(coding, name, part) for name, part in triples.items()}
    own = examples is None or (settings.model_type, settings.encoding) == ("mgnn", "anchored")
    heads = _heads(coding, settings, [targets] if isinstance(targets, str) else targets)
    task = Task.of(vocabulary, vocabulary.encode(coding.graph), heads, settings.seed, own, **facts)
    if (held := len(task.validation.facts)) < _FEW:
        warn(f"Facts to validate on: {held}. That is too few to trust the figures or the scores.")
    with using_threads(threads):
        if settings.model_type == "mgnn":
            return train_mgnn(
                task, settings, count_lessons, Path(checkpoint) if checkpoint else None
            )
        return train_rgcn(coding.graph, task, settings)


def _expanded(triples: list[Triple], graph: Graph) -> list[Triple]:
    """With the graph's prefixes spelled out in relations and classes."""
    known = {*graph.relations, *graph.classes}

    def full(name: str) -> str:
        return name if name in known else expand(name, graph.prefixes)

    return [(s, full(p), full(o)) for s, p, o in triples]


def _known(coding: Coding, name: str, triples: list[Triple]) -> Ids:
    facts = coding.code(triples)
    unknown = facts[:, 1] == UNKNOWN
    if unknown.all():
        raise InputError(f"No fact given as {name} has a relation or class of the graph.")
    if unknown.any():
        names = {
            o if p == RDF_TYPE else p for (_, p, o), u in zip(triples, unknown, strict=True) if u
        }
        warn(
            f"Left out {unknown.sum():,} facts given as {name}, since the graph lacks"
            f" {listed(sorted(names), coding.graph.prefixes)}."
        )
    return facts[~unknown]


def _heads(coding: Coding, settings: Training, targets: Sequence[str]) -> Ids:
    """The predicates to learn, of those that this kind of model can predict."""
    vocabulary, relations = coding.vocabulary, len(coding.vocabulary.relations)
    first = relations if settings.encoding == "entities" else 0
    able = np.arange(first, relations if settings.model_type == "rgcn" else vocabulary.heads)
    if vocabulary.heads and not len(able):
        lacking, kind = ("classes", "entities encoding") if first else ("relations", "R-GCN")
        raise InputError(f"The graph has no {lacking}, and the {kind} predicts nothing else.")
    wanted: list[int] = []
    for target in targets:
        names = {*vocabulary.relations, *vocabulary.classes, RDF_TYPE}
        name = resolve(target, names, coding.graph.prefixes, "relation or class")
        found = [
            p
            for p in able.tolist()
            if vocabulary.keys[p][1] == name or (name == RDF_TYPE and p >= relations)
        ]
        if not found:
            raise InputError(
                f"This model cannot predict {target}: the entities encoding predicts only classes,"
                " and an R-GCN only relations."
            )
        wanted += found
    return np.unique(wanted) if wanted else able
