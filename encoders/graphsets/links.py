"""The subgraphs that enclose predicted links, and similar links that are not predicted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids, Triple
from kg2rules.encoders.graphsets.graphset import GraphSet, Member, distinct_names
from kg2rules.encoders.graphsets.surroundings import MAX_HUB, Surroundings
from kg2rules.encoders.names import local_name, shorten

PREDICTED, NOT_PREDICTED = "predicted", "not predicted"
TRIES = 8  # rivals that are drawn for each link


def enclosing_subgraphs(
    graph: Graph,
    links: Sequence[Triple],
    among_predicted: Callable[[list[Triple]], set[Triple]],
    seed: int = 0,
) -> GraphSet:
    """A graph for each of the predicted links, in order, then up to as many for rivals.

    A rival has the link's subject and relation, and another object, near the subject if possible.
    ``among_predicted`` picks out the rivals that are predicted too. A class membership is enclosed
    by the entity's neighbourhood, and its rival is another entity.
    """
    cutter, random = Surroundings(graph), np.random.default_rng(seed)
    options = [list(islice(_rivals(cutter, link, random), TRIES)) for link in links]
    taken = {*links, *among_predicted([rival for rivals in options for rival in rivals])}
    labelled = dict.fromkeys(links, PREDICTED)
    for rivals in options:
        if rival := next((r for r in rivals if r not in taken and r not in labelled), None):
            labelled[rival] = NOT_PREDICTED
    members = [_enclosing(cutter, link, label) for link, label in labelled.items()]
    graphs = GraphSet.of(members, directed=True, prefixes=graph.prefixes)
    return replace(graphs, names=distinct_names(graphs.names, size=len(graphs)), overlapping=True)


def _rivals(cutter: Surroundings, link: Triple, random: np.random.Generator) -> Iterator[Triple]:
    """Facts like the link that the graph lacks, most alike first."""
    graph, (s, p, o) = cutter.graph, link
    source = graph.entity_ids[s]
    reached = cutter.neighbours(np.array([source]))
    for _ in range(2):
        some = random.permutation(reached[cutter.degrees[reached] <= MAX_HUB])[:50]
        reached = np.union1d(reached, cutter.neighbours(some))
    anywhere = random.integers(len(graph.entities), size=TRIES)
    if p == RDF_TYPE:
        alike = [
            e
            for e in random.permutation(reached)[:200]
            if cutter.kinds[e][:1] == cutter.kinds[source][:1]
        ]
        others = (e for e in [*alike[: TRIES // 2], *anywhere] if o not in cutter.kinds[e])
        yield from ((graph.entities[e], p, o) for e in others)
        return
    edges = graph.edges[
        graph.edges[:, 1] == (graph.relations.index(p) if p in graph.relations else -1)
    ]
    known = {source, *edges[edges[:, 0] == source, 2].tolist()}
    pools: list[Ids] = [np.intersect1d(reached, edges[:, 2]), edges[:, 2], reached, anywhere]
    for pool, count in zip(pools, [TRIES - 3, 2, 1, TRIES], strict=True):
        drawn = random.choice(pool, min(len(pool), 4 * count), replace=False).tolist()
        yield from islice(((s, p, graph.entities[e]) for e in drawn if e not in known), count)


def _enclosing(cutter: Surroundings, link: Triple, label: str) -> Member:
    graph, (s, p, o) = cutter.graph, link
    source = graph.entity_ids[s]
    if p == RDF_TYPE:
        nodes, roles = cutter.around(source), [(source, f"would-be {local_name(o)}")]
    else:
        target, relation = graph.entity_ids[o], local_name(p)
        nodes = cutter.between(source, target)
        roles = [(target, f"{relation} object"), (source, f"{relation} subject")]
    kinds = {node: (role, *cutter.kinds[node]) for node, role in roles}
    name = " ".join(shorten(term, graph.prefixes) for term in link)
    return cutter.member(name, label, nodes, kinds)
