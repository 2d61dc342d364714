"""Why the model gives a fact its score."""

from dataclasses import dataclass

import numpy as np

from kg2rules.api.models import Model, cutoff_for, load_mgnn, read_for
from kg2rules.api.rules import LearnedRule, learned
from kg2rules.encoders.graph import Triple
from kg2rules.encoders.reading import Source, read_triples
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.minimal import explain
from kg2rules.explain.rules.program import Language
from kg2rules.gnn.threads import using_threads
from kg2rules.records import Records


@dataclass(frozen=True)
class Reason:
    """A minimal sound rule that derives the fact, and the graph's facts that its atoms matched.

    The rule reaches the threshold if the fact is ``predicted``, and else the fact's own score.
    A score of 0 needs no rule.
    """

    subject: str
    relation: str
    object: str
    score: float
    predicted: bool
    in_graph: bool
    rule: LearnedRule | None
    evidence: tuple[Triple, ...]

    def _repr_svg_(self) -> str:
        from kg2rules.report.drawing import draw

        return draw(self.evidence, (self.subject, self.relation, self.object))


def why(
    model: Model,
    graph: Source,
    facts: Source,
    *,
    threshold: float | None = None,
    threads: int | None = None,
) -> Records[Reason]:
    """The reason for each of these facts. To back a fact's whole score, give it as threshold."""
    loaded = load_mgnn(model)
    cutoff, coding = cutoff_for(loaded, threshold), read_for(loaded, graph)
    coded = np.array([coding.fact(*triple) for triple in read_triples(facts)], int).reshape(-1, 3)
    with using_threads(threads):
        scorer = loaded.on(coding.graph)
        outputs = scorer.outputs(coded)
        scores = loaded.scores(outputs)
        at = np.flatnonzero(scores > 0)
        cutoffs = np.array([min(cutoff, loaded.calibration.cutoff(score)) for score in scores[at]])
        rules = explain(loaded, scorer, coded[at], cutoffs)
        records, _ = learned(Language(loaded), rules)
    matcher, backing = Matcher(loaded.vocabulary, loaded.allowed, scorer.graph), {}
    for i, rule, record in zip(at.tolist(), rules, records, strict=True):
        (rows,) = matcher.derive(rule, only=coded[i : i + 1]).rows
        backing[i] = record, tuple(coding.names(scorer.graph.facts[rows]))
    flags = zip(
        scores.tolist(),
        (outputs >= cutoff).tolist(),
        scorer.graph.holds(coded).tolist(),
        strict=True,
    )
    return Records(
        Reason(*triple, *about, *backing.get(i, (None, ())))
        for i, (triple, about) in enumerate(zip(coding.names(coded), flags, strict=True))
    )
