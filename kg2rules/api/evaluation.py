"""Quality on test facts."""

from typing import Any

import numpy as np

from kg2rules.api.models import Model, check_device, cutoff_for, load_model, read_for, warn
from kg2rules.encoders.coding import UNKNOWN
from kg2rules.encoders.graph import RDF_TYPE, Ids
from kg2rules.encoders.reading import Source, read_triples
from kg2rules.errors import InputError
from kg2rules.gnn.metrics import PROTOCOL, classification_quality, ranking_quality, ranks
from kg2rules.gnn.predictor import Scorer
from kg2rules.gnn.threads import using_threads


def evaluate(
    model: Model,
    graph: Source,
    test: Source,
    *,
    filter: Source = (),
    negatives: Source | None = None,
    threshold: float | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> dict[str, Any]:
    """Filtered ``mrr`` and ``hits@k`` of true facts, with the ``protocol`` in words.

    ``filter`` holds more true facts, which do not count as wrong answers. With false facts in
    ``negatives`` come precision, recall, accuracy, F1, average precision and ROC-AUC.
    """
    check_device(device)
    loaded = load_model(model)
    cutoff, coding = cutoff_for(loaded, threshold), read_for(loaded, graph)
    true = list(dict.fromkeys(read_triples(test)))
    false = [] if negatives is None else read_triples(negatives)
    if not true or (negatives is not None and not false):
        raise InputError(f"There are no {'negative' if true else 'test'} facts.")
    size, coding = len(coding.graph.entities), coding.with_entities_of(true + false)
    if new := len(coding.graph.entities) - size:
        warn(
            f"{new:,} entities of the test facts are not in the graph, so nothing is known of them."
        )
    facts, others = coding.code(true), coding.code(read_triples(filter))
    known = facts[:, 1] != UNKNOWN
    if not known.any():
        raise InputError(f"The model knows no relation of the test facts, such as {true[0][1]}.")
    if not known.all():
        warn(
            f"The model does not know the predicate of {(~known).sum():,} test facts."
            " They count as misses."
        )
    with using_threads(threads):
        scorer = loaded.on(coding.graph, device)
        if leaked := int(scorer.graph.holds(facts[known]).sum()):
            warn(
                f"The graph already has {leaked:,} of the {len(facts):,} test facts. The model sees"
                " them there, which can inflate the figures. Take them out of the graph."
            )
        found = ranks(scorer, loaded.vocabulary, facts[known], others[(others != UNKNOWN).all(1)])
        missed = sum(
            1 if p == RDF_TYPE else 2 for (_, p, _), ok in zip(true, known, strict=True) if not ok
        )
        result: dict[str, Any] = ranking_quality(np.r_[found, np.full(missed, np.inf)])
        if false:
            outputs = _outputs(scorer, facts), _outputs(scorer, coding.code(false))
            result |= classification_quality(*outputs, cutoff)
            result["threshold"] = threshold or loaded.threshold
    counts = {"facts": len(facts), "queries": len(found) + missed, "facts_in_graph": leaked}
    return {**result, **counts, "entities": scorer.graph.size, "protocol": PROTOCOL}


def _outputs(scorer: Scorer, facts: Ids) -> Ids:
    known, outputs = facts[:, 1] != UNKNOWN, np.full(len(facts), Scorer.NEVER)
    outputs[known] = scorer.outputs(facts[known])
    return outputs
