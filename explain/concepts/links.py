"""Concepts that tell a link predictor's top predictions from links that it does not predict."""

import logging
from dataclasses import replace

import pandas as pd

from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import Graph, Triple
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.encoders.graphsets.labels import MIN_GRAPHS
from kg2rules.encoders.graphsets.links import NOT_PREDICTED, enclosing_subgraphs
from kg2rules.explain.concepts.facts import write_concepts
from kg2rules.explain.concepts.findings import Findings, learn
from kg2rules.explain.concepts.splits import random_split
from kg2rules.gnn.help.training import ConceptSettings

QUICK_LINKS = 200
QUICK = ConceptSettings(clusters=24, width=32, steps=240, purity=0.5)

logger = logging.getLogger(__name__)


def predicted_subgraphs(
    graph: Graph, store: Store, top: int, seed: int
) -> tuple[GraphSet, dict[str, int]]:
    """The subgraphs around the store's best predictions and their rivals; and each one's Pred."""

    def among_predicted(facts: list[Triple]) -> set[Triple]:
        frame = pd.DataFrame(facts, columns=["S", "P", "O"], dtype=object)
        store.sql.register("_rivals", frame)
        rows = store.stream("SELECT S, P, O FROM prediction SEMI JOIN _rivals USING (S, P, O)")
        found = {(str(s), str(p), str(o)) for s, p, o in rows} if facts else set()
        store.sql.unregister("_rivals")
        return found

    rows = store.stream(f"SELECT Pred, S, P, O FROM prediction ORDER BY Pred LIMIT {int(top)}")
    best = {(str(s), str(p), str(o)): int(str(number)) for number, s, p, o in rows}
    graphs = enclosing_subgraphs(graph, list(best), among_predicted, seed)
    return graphs, dict(zip(graphs.names, best.values(), strict=False))


def add_link_concepts(graph: Graph, store: Store, seed: int = 0) -> Findings | None:
    """Learn concepts around the best predictions of the store, in bounded work, and write them.

    The store must hold all predictions, since a link that it lacks counts as not predicted.
    """
    graphs, about = predicted_subgraphs(graph, store, QUICK_LINKS, seed)
    if graphs.labels.count(NOT_PREDICTED) < MIN_GRAPHS // 2:
        logger.info("Too few predictions, or links like them, to learn concepts from.")
        return None
    split = random_split(graphs.targets(graphs.classes), seed)
    found = learn(graphs, split, replace(QUICK, seed=seed))
    write_concepts(store, found, about)
    return found
