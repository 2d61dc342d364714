"""Concepts as facts of the store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kg2rules.datalog.store import Store
from kg2rules.datalog.tables import Table
from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids
from kg2rules.encoders.graphsets.graphset import GraphSet, is_value
from kg2rules.explain.concepts.analysis import Analysis, Concept
from kg2rules.explain.concepts.findings import Findings

NAME = Table("concept_name", "a name made from the commonest shape", Concept=int, Name=str)
SHAPE = Table(
    "concept_shape",
    "a frequent shape of the concept, with one occurrence of it",
    **dict.fromkeys(["Concept", "Shape", "Rank", "Share", "Example"], int),
)
NODE = Table("shape_node", "a node of the shape", Shape=int, Node=int, Label=str)
EDGE = Table("shape_edge", "an edge of the shape", Shape=int, Source=int, Relation=str, Target=int)
PART = Table(
    "concept_part", "this share of occurrences holds Part", Concept=int, Part=int, Share=int
)
BEARING = Table(
    "concept_bearing",
    "the network puts this share of graphs in the class, with and without the concept",
    **{"Concept": int, "Class": str, "Share": int, "ShareWithout": int},
)
LABEL = Table("graph_label", "the class given for a graph", Graph=str, Class=str)
HELD_OUT = Table("held_out", "the concept network was not trained on the graph", Graph=str)


def write_concepts(store: Store, found: Findings, about: Mapping[str, int]) -> None:
    """Replace the store's concepts. ``about`` has the prediction that a graph encloses."""
    rows = found.classified
    tables = {
        **_occurrence_tables(found.analysis),
        **_concept_tables(found.concepts),
        "classified": [(row.graph, row.predicted, _per_mille(row.score)) for row in rows],
        "about": list(about.items()),
        LABEL: [(row.graph, row.label) for row in rows if row.label is not None],
        HELD_OUT: [(row.graph,) for row in rows if row.held_out],
    }
    store.replace(tables, {"concepts": found.summary()})


def source_facts(graphs: GraphSet | Graph) -> dict[str, Any]:
    """The facts of the data. In a collection, the labels of nodes are their ``rdf:type``."""
    if isinstance(graphs, Graph):
        return {"triple": graphs.triples(), "literal": graphs.literal_triples()}
    names = np.array(graphs.node_names, object)
    s, p, o = graphs.edges.T
    edges = pd.DataFrame({"S": names[s], "P": np.array(graphs.relations, object)[p], "O": names[o]})
    tags = [(i, tag) for i, kind in enumerate(graphs.kinds) for tag in kind if not is_value(tag)]
    nodes = pd.DataFrame({"S": names, "P": RDF_TYPE, "kind": graphs.node_kinds})
    types = nodes.merge(pd.DataFrame(tags, columns=["kind", "O"])).drop(columns="kind")
    return {"triple": pd.concat([edges, types]).drop_duplicates()}


def _occurrence_tables(analysis: Analysis) -> dict[Any, Any]:
    graphs, firsts = analysis.graphs, analysis.first_occurrences
    concepts, owners, members, parents = [], [], [], []
    holders: Ids = np.arange(len(graphs.node_graphs))
    for depth, level in enumerate(analysis.levels):
        concepts.append(analysis.first_concepts[depth] + level.concepts)
        owners.append(level.graphs)
        holders = level.pooling.parents[holders]
        members.append(firsts[depth] + holders)
        parents.append(firsts[depth] + level.pooling.parents[: len(holders) if depth else 0])
    ids, parent_ids = np.arange(1, firsts[-1]), np.concatenate(parents)
    nodes = np.tile(np.arange(len(holders)), len(members))
    return {
        "occurrence": {
            "Occ": ids,
            "Concept": np.concatenate(concepts),
            "Graph": _named(graphs.names, np.concatenate(owners)),
        },
        "member": {"Occ": np.concatenate(members), "Entity": _named(graphs.node_names, nodes)},
        "part_of": {"Occ": ids[: len(parent_ids)], "ParentOcc": parent_ids},
    }


def _concept_tables(concepts: list[Concept]) -> dict[Any, Any]:
    ranked = [(c.id, rank, shape) for c in concepts for rank, shape in enumerate(c.shapes, 1)]
    shapes = list(enumerate(ranked, 1))
    return {
        "concept": [(c.id, c.level) for c in concepts],
        NAME: [(c.id, c.name) for c in concepts],
        SHAPE: [(c, i, rank, _per_mille(s.share), s.example) for i, (c, rank, s) in shapes],
        NODE: [(i, *node) for i, (*_, s) in shapes for node in enumerate(s.nodes, 1)],
        EDGE: [(i, *edge) for i, (*_, s) in shapes for edge in s.edges],
        PART: [
            (c.id, part, _per_mille(share)) for c in concepts for part, share in c.parts.items()
        ],
        BEARING: [(c.id, b.label, *map(_per_mille, b[1:])) for c in concepts for b in c.bearing],
    }


def _named(names: list[str], positions: Ids) -> pd.Series:
    return pd.Series(np.array(names, object)[positions], dtype=object)


def _per_mille(share: float) -> int:
    return round(share * 1000)
