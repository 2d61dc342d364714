import networkx as nx
import numpy as np
import pytest

from kg2rules.datalog.engines import evaluate
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import program_text
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.graphsets.objects import read_networkx
from kg2rules.encoders.graphsets.synthetic import hierarchical
from kg2rules.errors import InputError
from kg2rules.explain.concepts.findings import learn
from kg2rules.explain.concepts.metrics import measure
from kg2rules.explain.concepts.names import name_concepts
from kg2rules.explain.concepts.program import ClassProgram
from kg2rules.explain.concepts.shapes import Occurrences
from kg2rules.explain.concepts.splits import given_split, random_split
from kg2rules.gnn.help.alphabet import Alphabet
from kg2rules.gnn.help.network import Pooling
from kg2rules.gnn.help.training import ConceptSettings


def occurrences(graphs, concepts=None):
    """Each graph's components as occurrences of its concept; with the kinds and the alphabet."""
    collection = read_networkx(graphs, Labelling(optional=True))
    alphabet = Alphabet.of(collection)
    coded = alphabet.encode(collection)
    concepts = np.array(concepts or [0] * len(graphs))[collection.node_graphs]
    return Occurrences(Pooling.of(coded.layout, concepts)), coded.kinds, alphabet


def renumbered(graph, random):
    copy = type(graph)()
    copy.add_nodes_from(
        (node, graph.nodes[node]) for node in random.permutation(list(graph)).tolist()
    )
    copy.add_edges_from(graph.edges(data=True))
    return copy


def test_shapes_are_exact_where_weisfeiler_leman_is_blind():
    random = np.random.default_rng(0)
    regular = [nx.complete_bipartite_graph(3, 3), nx.circular_ladder_graph(3)]
    shapes = occurrences([renumbered(graph, random) for graph in regular * 8])[0].shapes
    assert len({*shapes[::2]}) == len({*shapes[1::2]}) == 1
    assert shapes[0] != shapes[1]


def test_shapes_are_the_isomorphism_classes_with_labels_relations_and_directions():
    random, graphs = np.random.default_rng(0), []
    for _ in range(80):
        graph = nx.DiGraph()
        for u, v in [(0, 1), (1, 2), (2, 0)][: random.integers(2, 4)]:
            graph.add_edge(*random.permutation([u, v]).tolist(), relation=random.choice([*"rrrs"]))
        nx.set_node_attributes(graph, {n: random.choice([*"aaab"]) for n in graph}, "type")
        graphs.append(graph)
    shapes = occurrences(graphs)[0].shapes
    assert 10 < len(set(shapes)) < 70
    for i, j in zip(*np.triu_indices(len(graphs), 1), strict=True):
        same = nx.is_isomorphic(graphs[i], graphs[j], dict.__eq__, dict.__eq__)
        assert (shapes[i] == shapes[j]) == same


def test_conformity_and_sizes_by_hand():
    paths = [nx.path_graph(n) for n in [2] * 7 + [3] * 2 + [4] + [1] * 5]
    level = occurrences(paths, [0] * 10 + [1] * 5)[0]
    every = np.arange(15)
    found = measure([level], 2, every // 10, every, every, every)[0]
    assert found.conformity == pytest.approx((0.9 + 1) / 2)  # a tenth is not more than a tenth
    assert (found.concepts, found.mean_size, found.pooled) == (2, 29 / 15, 24 / 29)


def test_counts_of_occurrences_see_what_counts_of_nodes_cannot():
    pair = [nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))]
    every = np.arange(8)
    found = measure([occurrences(pair * 4)[0]], 1, every % 2, every[:4], every[4:], every)[0]
    assert (found.completeness, found.completeness_by_nodes) == (1, 0.5)


def test_plain_shapes_get_their_usual_names():
    named = {
        "node": nx.empty_graph(1),
        "4-path": nx.path_graph(4),
        "5-star": nx.star_graph(4),
        "6-cycle": nx.cycle_graph(6),
        "4-clique": nx.complete_graph(4),
        "house": nx.house_graph(),
        "6 nodes with 10 edges": nx.wheel_graph(6),
    }
    level, *rest = occurrences(list(named.values()), list(range(len(named))))
    assert list(name_concepts([level], *rest)[0].values()) == list(named)


def test_the_planted_motifs_become_concepts():
    graphs = hierarchical(400)
    split = random_split(graphs.targets(graphs.classes), 0)
    found = learn(graphs, split, ConceptSettings(steps=100))
    edges = {c.name: len(c.shapes[0].edges) for c in found.concepts if c.level == 1}
    assert (edges["house"], edges["5-clique"], edges["triangle"]) == (6, 10, 3)
    assert found.levels[0].conformity == 1 and found.levels[0].mean_size > 2


@pytest.mark.parametrize("engine", ["duckdb", "clingo", "pydatalog"])
@pytest.mark.parametrize("constant", [False, True])
def test_the_printed_class_program_derives_what_the_tree_predicts(engine, constant):
    counts = np.random.default_rng(0).integers(4, size=(300, 5)) * [0, 1, 1, 1, 0] + [0, 0, 0, 0, 1]
    targets = np.where(counts[:, 1] == 0, 0, 1 + ((counts[:, 2] == 2) | (counts[:, 3] > 2)))
    targets *= not constant
    program = ClassProgram.fit(counts, targets, np.arange(200), np.arange(200, 300))
    assert (program.predict(counts) == targets).all()
    classes, names = ['a "b"\\', "日本", "c"], {1: "NO2", 2: "not", 3: "not"}
    text = program_text(program.datalog(names, classes, "about"))
    found = [(c, str(g)) for (g, c), count in np.ndenumerate(counts[:40]) for _ in range(count)]
    facts = {"occurrence": [(i, *row) for i, row in enumerate(found)]}
    derived = evaluate(parse_program(text, "classes.lp"), facts, ["concept_class"], engine)
    assert derived["concept_class"] == {(str(g), classes[t]) for g, t in enumerate(targets[:40])}


def test_a_random_split_keeps_classes_in_proportion_and_leaves_out_the_unlabelled():
    targets = np.repeat([0, -1, 1], [80, 7, 20])
    split = random_split(targets, 0)
    assert [np.bincount(targets[part]).tolist() for part in split] == [[64, 16], [8, 2], [8, 2]]
    assert len(set(np.concatenate(split))) == 100


@pytest.mark.parametrize("test", [[0], [9], [-1], [3], [], "2", [[2]], [2.5], None])
def test_a_faulty_split_is_refused(test):
    targets = np.array([0, 1, 0, -1])
    assert given_split({"train": [0], "val": [1], "test": [2]}, targets).test == [2]
    with pytest.raises(InputError, match="split"):
        given_split({"train": [0], "val": [1], "test": test}, targets)
