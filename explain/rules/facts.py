"""The graph, the predictions and their rules, as facts for the store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.explain.rules.cover import Derivation


def graph_facts(graph: Graph) -> dict[str, Any]:
    """``triple`` and ``literal``."""
    edges, types, literals = graph.edges, graph.types, graph.literals
    kinds = np.r_[edges[:, 1], np.full(len(types), len(graph.relations))]
    objects = np.r_[edges[:, 2], types[:, 1] + len(graph.entities)]
    return {
        "triple": {
            "S": _column(graph.entities, np.r_[edges[:, 0], types[:, 0]]),
            "P": _column([*graph.relations, RDF_TYPE], kinds),
            "O": _column(graph.entities + graph.classes, objects),
        },
        "literal": {
            "S": _column(graph.entities, literals[:, 0]),
            "P": _column(graph.properties, literals[:, 1]),
            "Value": _column(graph.values, literals[:, 2]),
        },
    }


def prediction_facts(coding: Coding, facts: Ids, per_mille: Ids) -> dict[str, Any]:
    """``prediction``, numbered from 1 in the order given."""
    numbers = np.arange(1, len(facts) + 1)
    return {"prediction": {"Pred": numbers, **_named(coding, facts), "Score": per_mille}}


def evidence_facts(
    coding: Coding, graph: CodedGraph, derivations: Sequence[Derivation]
) -> dict[str, Any]:
    """``derives`` and ``evidence``, with the rules numbered from 1 in the order given."""
    derives, evidence = [np.empty((2, 0), np.int64)], [np.empty((3, 0), np.int64)]
    for number, (_, matches, predictions) in enumerate(derivations, 1):
        derives.append(np.stack([np.full(len(predictions), number), predictions + 1]))
        rows = np.sort(matches.rows[~matches.known])  # two atoms may have matched one fact
        match, atom = np.nonzero(np.diff(rows, prepend=-1))
        evidence.append(
            np.stack([predictions[match] + 1, np.full(len(match), number), rows[match, atom]])
        )
    prediction, rule, row = np.concatenate(evidence, 1)
    return {
        "derives": dict(zip(("Rule", "Pred"), np.concatenate(derives, 1), strict=True)),
        "evidence": {"Pred": prediction, "Rule": rule, **_named(coding, graph.facts[row])},
    }


def _named(coding: Coding, facts: Ids) -> dict[str, np.ndarray]:
    return dict(zip("SPO", coding.columns(facts), strict=True))


def _column(names: list[str], numbers: Ids) -> pd.Categorical:
    codes, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(codes[numbers], distinct)
