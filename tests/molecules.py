"""Made-up molecules, whose class is whether they carry a nitro group."""

import networkx as nx
import numpy as np

GROUPS = {"nitro": ("N", "OO"), "amino": ("N", "HH"), "methyl": ("C", "HHH"), "hydroxy": ("O", "H")}


def molecules(count, seed=0):
    """Carbon rings with two groups each. Every second one is toxic."""
    random, graphs = np.random.default_rng(seed), []
    for number in range(count):
        graph = nx.cycle_graph(int(random.integers(4, 8)))
        nx.set_node_attributes(graph, "C", "element")
        groups = random.choice(list(GROUPS)[1:], 2).tolist()
        groups[0] = "nitro" if number % 2 else groups[0]
        for place, (centre, leaves) in zip((0, 2), map(GROUPS.get, groups), strict=True):
            stem = len(graph)
            graph.add_node(stem, element=centre)
            graph.add_edge(place, stem)
            for leaf, element in enumerate(leaves, stem + 1):
                graph.add_node(leaf, element=element)
                graph.add_edge(stem, leaf)
        graph.graph.update(name=f"m{number}", label="toxic" if number % 2 else "safe")
        graphs.append(graph)
    return graphs
