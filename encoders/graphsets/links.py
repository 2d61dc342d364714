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
        near, first_tag = random.permutation(reached)[:200].tolist(), cutter.kind(source)[:1]
        alike = [e for e in near if cutter.kind(e)[:1] == first_tag][: TRIES // 2]
        others = (e for e in alike + anywhere.tolist() if o not in cutter.kind(e))
        yield from ((graph.entities[e], p, o) for e in others)
        return
    known, usual = {source, *cutter.objects(source, p)}, cutter.range(p)
    pools: list[Ids] = [reached[np.isin(reached, usual)], usual, reached, anywhere]
    for pool, count in zip(pools, [TRIES - 3, 2, 1, TRIES], strict=True):
        drawn = random.choice(pool, min(len(pool), 4 * count), replace=False).tolist()
        yield from islice(((s, p, graph.entities[e]) for e in drawn if e not in known), count)


def _enclosing(cutter: Surroundings, link: Triple, label: str) -> Member:
    """The ends are tagged with their roles, and with what is asked of them."""
    graph, (s, p, o) = cutter.graph, link
    source = graph.entity_ids[s]
    if p == RDF_TYPE:
        nodes, roles = cutter.around(source), {source: ("subject", f"{local_name(o)}?")}
    else:
        target, question = graph.entity_ids[o], f"{local_name(p)}?"
        nodes = cutter.between(source, target)
        roles = {target: ("object", question), source: ("subject", question)}
    kinds = {node: (*role, *cutter.kind(node)) for node, role in roles.items()}
    name = " ".join(shorten(term, graph.prefixes) for term in link)
    return cutter.member(name, label, nodes, kinds)
