"""What a graph holds."""

from typing import Any

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.reading import Source, read_graph


def info(*graphs: Source) -> dict[str, Any]:
    """The size of the graph, and the triples of each relation, class and literal property."""
    graph = read_graph(*graphs)

    def counts(names: list[str], rows: Ids) -> dict[str, int]:
        sizes = np.bincount(rows[:, 1], minlength=len(names))
        return {names[i]: int(sizes[i]) for i in np.argsort(-sizes, kind="stable")}

    return {
        "triples": len(graph),
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "classes": len(graph.classes),
        "literals": len(graph.literals),
        "blank_nodes": sum(name.startswith("_:") for name in graph.entities),
        "by_relation": counts(graph.relations, graph.edges),
        "by_class": counts(graph.classes, graph.types),
        "by_property": counts(graph.properties, graph.literals),
        "prefixes": dict(graph.prefixes),
        "fingerprint": graph.fingerprint,
    }
