"""New facts, answers to questions, and scores of given facts."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TextIO

import numpy as np

from kg2rules.api.models import Model, check_device, cutoff_for, listed, load_model, read_for, warn
from kg2rules.encoders.coding import UNKNOWN, Coding
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.objects import to_rdflib
from kg2rules.encoders.reading import Source, read_triples
from kg2rules.encoders.tables import PREDICTIONS_HEADER, write_table
from kg2rules.errors import InputError
from kg2rules.executor import executor_for
from kg2rules.files import PathLike
from kg2rules.gnn.answers import answers, new_facts
from kg2rules.gnn.predictor import Predictor, Scorer
from kg2rules.gnn.threads import using_threads
from kg2rules.records import Records

if TYPE_CHECKING:
    import rdflib

TOP = 10  # answers to a question


class Prediction(NamedTuple):
    """A fact, and the confidence from 0 to 1 that it is true."""

    subject: str
    relation: str
    object: str
    score: float


class Predictions(Records[Prediction]):
    """Facts with their scores."""

    columns = Prediction._fields

    def save(self, output: PathLike | TextIO) -> None:
        """Write them as TSV."""
        write_table(output, PREDICTIONS_HEADER, self)

    def to_rdflib(self) -> "rdflib.Graph":
        """The facts, without their scores."""
        return to_rdflib(self)


def predict(
    model: Model,
    graph: Source,
    *,
    threshold: float | None = None,
    subject: str | None = None,
    relation: str | None = None,
    object: str | None = None,
    top: int | None = None,
    triples: Source | None = None,
    device: str = "cpu",
    threads: int | None = None,
    scheduler: str | None = None,
) -> Predictions:
    """The facts that the graph lacks and whose score reaches the threshold, best first.

    With a subject or an object, the ``top`` answers to that question, whatever their scores unless
    a threshold is given. With ``triples``, those facts in their order, each with its score.
    ``scheduler`` is the address of a dask cluster, which shares the search for all new facts.
    """
    question = subject, relation, object
    return Predictions(
        stream_predictions(
            model, graph, threshold, question, top, triples, device, threads, scheduler
        )
    )


def stream_predictions(
    model: Model,
    graph: Source,
    threshold: float | None,
    question: tuple[str | None, str | None, str | None],
    top: int | None,
    triples: Source | None,
    device: str,
    threads: int | None,
    scheduler: str | None = None,
) -> Iterable[Prediction]:
    """As ``predict``. All the work is done on return, but records are made as they are read."""
    if top is not None and top < 1:
        raise InputError(f"Ask for at least one answer, not {top}.")
    if triples is not None and (top or threshold or question != (None, None, None)):
        raise InputError("Given triples are all scored. Leave out the question, top and threshold.")
    check_device(device)
    loaded = load_model(model)
    cutoff, coding = cutoff_for(loaded, threshold), read_for(loaded, graph)
    subject, relation, object = question
    among = coding.predicates(relation, object) if relation is not None else None
    of_class = among is not None and among[0] >= len(loaded.vocabulary.relations)
    ends = [
        None if name is None else coding.entity(name)
        for name in (subject, None if of_class else object)
    ]
    with using_threads(threads), executor_for(scheduler) as executor:
        scorer = loaded.on(coding.graph, device)
        if triples is not None:
            return _scored(loaded, coding, scorer, triples)
        if subject is None and object is None:
            facts, outputs = new_facts(scorer, cutoff, executor=executor)
            keep = np.isin(facts[:, 1], among) if among else slice(None)
            facts, outputs = facts[keep][:top], outputs[keep][:top]
        else:
            least, most = (cutoff, top) if threshold else (Scorer.NEVER + 1, top or TOP)
            facts, outputs = answers(
                scorer, loaded.vocabulary, ends[0], among, ends[1], least, most
            )
    return named(loaded, coding, facts, outputs)


def named(model: Predictor, coding: Coding, facts: Ids, outputs: Ids) -> Iterator[Prediction]:
    """Coded facts and their outputs, as records."""
    scores = map(float, model.scores(outputs))
    return (
        Prediction(*triple, score)
        for triple, score in zip(coding.names(facts), scores, strict=True)
    )


def _scored(model: Predictor, coding: Coding, scorer: Scorer, source: Source) -> list[Prediction]:
    triples = read_triples(source)
    facts = coding.code(triples)
    known = (facts != UNKNOWN).all(1)
    if not known.all():
        strange = [triple for triple, ok in zip(triples, known, strict=True) if not ok]
        names = listed([" ".join(triple) for triple in strange], {}, 3)
        hint = ""
        try:
            coding.fact(*strange[0])
        except InputError as error:
            hint = f" {error}"
        warn(
            f"{len(strange):,} of the facts have an unknown name and get the score 0:"
            f" {names}.{hint}"
        )
    if held := scorer.graph.holds(facts[known]).sum():
        warn(f"The graph already has {held:,} of the facts, which bears on their scores.")
    scores = np.zeros(len(facts))
    scores[known] = model.scores(scorer.outputs(facts[known]))
    return [
        Prediction(*triple, score) for triple, score in zip(triples, scores.tolist(), strict=True)
    ]
