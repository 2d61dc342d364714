"""The neighbourhoods of a knowledge graph's entities, labelled by the entities' classes."""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np

from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.encoders.graphsets.labels import Labelling, values_by_property
from kg2rules.encoders.graphsets.surroundings import Surroundings
from kg2rules.errors import InputError, Kg2RulesWarning

MAX_ENTITIES = 5000  # to learn from
MIN_MEMBERS = 10  # of a class that is chosen unasked
CENTRE = "centre"


def neighbourhoods(graph: Graph, labelling: Labelling) -> GraphSet:
    """One graph for each entity with a class, named after it; for a saved model, for every entity.

    An entity with several classes gets the rarest. The network sees no fact of the labelling
    property, except that with ``rdf:type`` it sees the classes of the entities around the centre.
    """
    about = values_by_property(graph)
    prefixes, label = graph.prefixes, labelling.label or RDF_TYPE
    if label not in about and (labelling.optional or label == RDF_TYPE):
        about[label] = {}
    label = replace(labelling, label=label).name_in(about, prefixes)
    sizes = Counter(value for values in about[label].values() for value in set(values))
    wanted = labelling.wanted(set(sizes), prefixes)
    if not labelling.classes:
        wanted = {value for value in wanted if sizes[value] >= MIN_MEMBERS}
    labels = {
        entity: min(chosen, key=lambda value: (sizes[value], value))
        for entity, values in about[label].items()
        if (chosen := wanted.intersection(values))
    }
    if not labels and not labelling.optional:
        raise InputError(
            f"No class has {MIN_MEMBERS} entities to learn from. Name the property that holds the "
            "class with --label, or give the --store of a run to explain its predictions."
        )
    entities = graph.entities if labelling.optional else _sample(sorted(labels))
    cutter = Surroundings(graph if label == RDF_TYPE else _without(graph, label))
    hidden = set(labelling.classes if labelling.optional else labels.values())
    members = []
    for entity in entities:
        centre = graph.entity_ids[entity]
        kind = (CENTRE, *(t for t in cutter.kind(centre) if label != RDF_TYPE or t not in hidden))
        members.append(
            cutter.member(entity, labels.get(entity), cutter.around(centre), {centre: kind})
        )
    graphs = GraphSet.of(members, directed=True, prefixes=prefixes)
    return replace(graphs, overlapping=True, label=label)


def _sample(entities: list[str]) -> list[str]:
    if len(entities) <= MAX_ENTITIES:
        return entities
    message = f"Concepts come from {MAX_ENTITIES:,} of the {len(entities):,} entities with a class."
    warnings.warn(message, Kg2RulesWarning, stacklevel=2)
    chosen = np.random.default_rng(0).choice(len(entities), MAX_ENTITIES, replace=False)
    return [entities[i] for i in sorted(chosen)]


def _without(graph: Graph, predicate: str) -> Graph:
    """The graph less the facts of one predicate. Entities keep their numbers."""
    edges = graph.edges[np.array(graph.relations, object)[graph.edges[:, 1]] != predicate]
    literals = graph.literals[np.array(graph.properties, object)[graph.literals[:, 1]] != predicate]
    return replace(graph, edges=edges, literals=literals)
