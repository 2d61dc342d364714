"""Collections of networkx graphs."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from kg2rules.encoders.graphsets.graphset import GraphSet, Member, distinct_names, value_tag
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.objects import UNNAMED_RELATION, is_a, networkx_edges
from kg2rules.errors import InputError

_KIND_WORDS = ("element", "symbol", "atom", "type", "class", "kind", "label")
_BOND_WORDS = ("bond", "bond_type", "order", "kind")


def is_networkx(item: object) -> bool:
    """Whether this is a networkx graph, or a pair of one and its class."""
    graph = item[0] if isinstance(item, tuple) and len(item) == 2 else item
    return is_a(graph, "networkx", "Graph")


def read_networkx(items: Sequence[Any], labelling: Labelling) -> GraphSet:
    """Graphs with their class in ``graph.graph``, or (graph, class) pairs."""
    if not all(map(is_networkx, items)):
        raise InputError("Give networkx graphs only, or pairs of a graph and its class.")
    graphs = [item[0] if isinstance(item, tuple) else item for item in items]
    about = [{"label": item[1]} if isinstance(item, tuple) else item.graph for item in items]
    columns = {
        str(key): [None if data.get(key) is None else str(data[key]) for data in about]
        for key in dict.fromkeys(key for data in about for key in data)
    }
    labels = labelling.choose(columns, len(graphs))[1]
    names = distinct_names([str(graph.name) for graph in graphs], size=len(graphs))
    directed = any(graph.is_directed() for graph in graphs)
    whole = (graph.to_directed(as_view=True) if directed else graph for graph in graphs)
    return GraphSet.of(map(_member, names, labels, whole), directed)


def _member(name: str, label: str | None, graph: Any) -> Member:
    names = {node: f"{name}/{node}" for node in graph}
    nodes = {names[node]: tuple(_tags(data)) for node, data in graph.nodes(data=True)}
    if len(nodes) < len(graph):
        raise InputError(f"Graph {name} has two nodes that read the same, such as 1 and '1'.")
    edges = [
        (names[s], _bond(data) if p == UNNAMED_RELATION else str(p), names[o])
        for (s, p, o), (*_, data) in zip(networkx_edges(graph), graph.edges(data=True), strict=True)
    ]
    return Member(name, label, nodes, edges)


def _bond(data: Mapping[Any, Any]) -> str:
    return str(next((data[word] for word in _BOND_WORDS if word in data), UNNAMED_RELATION))


def _tags(data: Mapping[Any, Any]) -> Iterator[str]:
    """What the node is, then its other attributes. Only text and whole numbers count."""
    for key in sorted(data, key=lambda key: (key not in _KIND_WORDS, str(key))):
        values = sorted(data[key], key=str) if isinstance(data[key], list | set) else [data[key]]
        for value in values:
            if isinstance(value, str) and key in _KIND_WORDS:
                yield value
            elif isinstance(value, str | Integral):
                yield f"{key} {value}" if key in _KIND_WORDS else value_tag(key, str(value))
