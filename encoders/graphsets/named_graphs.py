"""The named graphs of an RDF dataset, with their classes from the default graph."""

from collections.abc import Mapping

from kg2rules.encoders.graph import Graph
from kg2rules.encoders.graphsets.graphset import GraphSet, Member
from kg2rules.encoders.graphsets.labels import Labelling, values_by_property
from kg2rules.encoders.graphsets.surroundings import entity_kinds


def from_named_graphs(dataset: Mapping[str, Graph], labelling: Labelling) -> GraphSet:
    """What a graph says about its own name is taken for labels too, and hidden from the network."""
    graphs = {name: graph for name, graph in dataset.items() if name}
    about = values_by_property(dataset[""]) if "" in dataset else {}
    for name, graph in graphs.items():
        if name in graph.entity_ids:
            for predicate, values in values_by_property(graph).items():
                if name in values:
                    about.setdefault(predicate, {}).setdefault(name, []).extend(values[name])
    columns = {
        predicate: [" + ".join(sorted(set(values.get(name, ())))) or None for name in graphs]
        for predicate, values in about.items()
    }
    prefixes = next(iter(graphs.values())).prefixes
    chosen, labels = labelling.choose(columns, len(graphs), prefixes)
    members = []
    for (name, whole), label in zip(graphs.items(), labels, strict=True):
        triples, literals = (
            [fact for fact in facts if fact[:2] != (name, chosen)]
            for facts in (whole.triples(), whole.literal_triples())
        )
        graph = Graph.from_triples(triples, literals) if name in whole.entity_ids else whole
        entities, relations = graph.entities, graph.relations
        edges = [(entities[s], relations[p], entities[o]) for s, p, o in graph.edges.tolist()]
        nodes = dict(zip(entities, map(entity_kinds(graph), range(len(entities))), strict=True))
        members.append(Member(name, label, nodes, edges))
    return GraphSet.of(members, directed=True, prefixes=prefixes)
