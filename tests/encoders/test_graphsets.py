import contextlib
import shutil
import zipfile

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.graphsets.links import enclosing_subgraphs
from kg2rules.encoders.graphsets.neighbourhoods import neighbourhoods
from kg2rules.encoders.graphsets.reading import read_data
from kg2rules.encoders.graphsets.surroundings import MAX_NODES
from kg2rules.errors import InputError, Kg2RulesError, LimitError

TU = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "0\n1\n1\n0\n1\n",
    "edge_labels": "0\n0\n1\n1\n0\n0\n",
    "label_readme": "Node labels were converted to integer values using this map:\n\n"
    "Component 0:\n\t0\tC\n\t1\tO\n\n\nClass labels were converted to integer values using "
    "this map:\n\n\t-1\tno\n\t1\tyes\n",
}
TU_READ = [
    ("1", "yes", {"1/1": ("C",), "1/2": ("O",)}, {("1/1", "type 0", "1/2")}),
    (
        *("2", "no", {"2/1": ("O",), "2/2": ("C",), "2/3": ("O",)}),
        {("2/1", "type 1", "2/2"), ("2/2", "type 0", "2/3")},
    ),
]
SMILES = (
    'name,smiles,active\nwater,O,1\nbad,C1CC,1\n"nitro, methane",C[N+](=O)[O-],0\nb,CC,0\nc,C,\n'
)


def by_name(graphs):
    """(name, label, kinds of nodes, edges) for each graph."""
    found = [
        (name, label, {}, set()) for name, label in zip(graphs.names, graphs.labels, strict=True)
    ]
    names = graphs.node_names
    for name, graph, kind in zip(names, graphs.node_graphs, graphs.node_kinds, strict=True):
        found[graph][2][name] = graphs.kinds[kind]
    for s, p, o in graphs.edges:
        found[graphs.node_graphs[s]][3].add((names[s], graphs.relations[p], names[o]))
    return found


def read(data, **labelling):
    return by_name(read_data(data, Labelling(**labelling)))


def write_tu(folder, change=str, **files):
    folder.mkdir(exist_ok=True)
    for part, text in {**TU, **files}.items():
        if text is not None:
            (folder / f"X_{part}.txt").write_bytes(change(text).encode())
    return folder


def write(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "change", [str, lambda t: "\ufeff" + t.replace("\n", "\r\n") + " \r\n", str.rstrip]
)
def test_tu_folder_and_zip(tmp_path, change):
    folder = write_tu(tmp_path / "X", change)
    (folder / "._X_A.txt").write_bytes(b"\0")
    assert read(folder) == read(tmp_path) == TU_READ
    assert read(shutil.make_archive(str(tmp_path / "x"), "zip", tmp_path, "X")) == TU_READ


def test_tu_nodes_may_come_in_any_order(tmp_path):
    files = dict.fromkeys(TU) | {"A": "1,3\n", "graph_indicator": "3\n1\n3\n"}
    graphs = read_data(write_tu(tmp_path, **files), Labelling())
    assert by_name(graphs)[1] == ("3", None, {"3/1": (), "3/2": ()}, {("3/1", "edge", "3/2")})
    assert graphs.skipped == ["2: no nodes"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"A": None}, "no file NAME_A.txt"),
        ({"graph_indicator": None}, "lacks X_graph_indicator.txt"),
        ({"A": "1, 9\n"}, "edge 1 is wrong: nodes are 1 to 5"),
        ({"A": "1, 2\n2, 3\n"}, "edge 2 is wrong: its ends are in different graphs"),
        ({"A": "1; 2\n"}, "whole numbers with commas"),
        ({"graph_indicator": "0\n0\n1\n1\n1\n"}, "counted from 1"),
        ({"node_labels": "0\n"}, "1 lines, where 5 are expected"),
        ({"graph_labels": "0.5\n1.5\n"}, "whole numbers"),
    ],
)
def test_faults_in_tu_files_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(write_tu(tmp_path, **files))


def test_damaged_and_overgrown_zips_are_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot unpack"):
        read(write(tmp_path / "cut.zip", "PK\x03\x04"))
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X_A.txt", "")
        archive.writestr("X_graph_indicator.txt", "1\n" * 2**24)
    with pytest.raises(LimitError, match="unpacks to over"):
        read(tmp_path / "big.zip")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(list(TU)),
    st.integers(0, 30),
    st.integers(0, 30),
    st.text("0123-9,. \n#e\0é", max_size=24),
)
def test_a_garbled_tu_file_is_read_or_refused(tmp_path_factory, part, start, end, text):
    folder = tmp_path_factory.getbasetemp() / "garbled"
    with contextlib.suppress(Kg2RulesError):
        graphs = read(write_tu(folder, **{part: TU[part][:start] + text + TU[part][end:]}))
        assert all({s, o} <= nodes.keys() for *_, nodes, edges in graphs for s, _, o in edges)


@pytest.mark.parametrize(
    "text",
    [
        SMILES,
        "\ufeff" + SMILES.replace("\n", "\r\n"),
        SMILES.replace("smiles", "SMILES").replace(",", ";").replace("; ", ", "),
    ],
)
def test_smiles(tmp_path, text):
    graphs = read_data(write(tmp_path / "m.csv", text), Labelling())
    water, nitro, _, unlabelled = by_name(graphs)
    assert (water[1], sorted(water[2].values())) == ("1", [("H",), ("H",), ("O",)])
    assert nitro[:2] == ("nitro, methane", "0")
    assert list(nitro[2].values()) == [("C",), ("N", "+1"), ("O",), ("O", "-1")]
    assert sorted(relation for _, relation, _ in nitro[3]) == ["double", "single", "single"]
    assert unlabelled[1] is None
    assert graphs.skipped == ["line 3: not a valid SMILES: C1CC"]


def test_the_label_column_is_never_guessed_among_several(tmp_path):
    path = write(tmp_path / "m.csv", "smiles,a,b\nC,0,x\nN,1,x\nO,0,w\nS,1,w\n")
    with pytest.raises(InputError, match="--label: a, b"):
        read(path)
    assert [graph[1] for graph in read(path, label="B")] == ["x", "x", "w", "w"]
    assert [graph[1] for graph in read(path, label="b", classes=("w",))] == [None, None, "w", "w"]


@pytest.mark.parametrize(
    "text", ["a,smiles,CCO\nb,smiles,CC\na,like,b\n", "a,b,c\nc,b,a\nc,b,smiles"]
)
def test_triples_that_mention_smiles_are_not_molecules(tmp_path, text):
    assert len(read_data(write(tmp_path / "g.csv", text), Labelling()).edges) == 3


@pytest.mark.parametrize("inside", [False, True])
def test_named_graphs_get_their_labels_and_never_show_them(tmp_path, inside):
    lines = ["@prefix : <x:> ."]
    for i in range(10):
        label = f':g{i} :outcome "{"ab"[i % 2]}" .'
        body = f':u :knows :v{i} . :u a :Person ; :age "7" .'
        lines.append(f":g{i} {{ {body} {label} }}" if inside else f":g{i} {{ {body} }} {label}")
    nodes = {"x:u": ("x:Person", "x:age = 7"), "x:v1": ()}
    found = read(write(tmp_path / "g.trig", "\n".join(lines)))
    assert found[1] == ("x:g1", "b", nodes, {("x:u", "x:knows", "x:v1")})


def test_networkx_graphs_and_pairs():
    first = nx.MultiDiGraph([("a", "b", "likes")], name="one")
    first.nodes["a"].update(type="Person", age=7, height=1.8)
    second = nx.Graph([(1, 2, {"bond": "knows"})], name="two")
    assert read([(first, 0), (second, True)]) == [
        ("one", "0", {"one/a": ("Person", "age = 7"), "one/b": ()}, {("one/a", "likes", "one/b")}),
        (
            "two",
            "True",
            {"two/1": (), "two/2": ()},
            {("two/1", "knows", "two/2"), ("two/2", "knows", "two/1")},
        ),
    ]


def test_the_built_in_sets_follow_the_paper():
    graphs = read_data("hierarchical", Labelling())
    sizes = np.bincount(graphs.node_graphs)
    assert (len(graphs), len(graphs.classes), sizes.min(), sizes.max()) == (2560, 21, 18, 31)
    for _, label, _, edges in read("expressivity")[:50]:
        graph = nx.Graph([edge[::2] for edge in edges])
        assert {degree for _, degree in graph.degree} == {2}
        assert nx.is_connected(graph) == (label == "one cycle")


@pytest.fixture(scope="module")
def club():
    """Forty people in a row, who all know a hub and belong to one of two teams."""
    triples = []
    for i in range(40):
        person, team = f"p{i}", f"Team{i % 2}"
        triples += [(person, "next", f"p{i + 1}"), ("hub", "knows", person)]
        triples += [(person, RDF_TYPE, "Person"), (person, RDF_TYPE, team), (person, "in", team)]
    return Graph.from_triples(triples)


def test_a_neighbourhood_hides_the_class_of_its_centre(club):
    graphs = by_name(neighbourhoods(club, Labelling()))
    assert len(graphs) == 40
    for name, label, nodes, edges in graphs:
        number = int(name[1:])
        assert (label, nodes[name]) == (f"Team{number % 2}", ("centre", "Person"))
        assert len(nodes) == MAX_NODES and f"p{number + 1}" in nodes
        assert edges == {t for t in club.triples() if t[1] != RDF_TYPE and {*t[::2]} <= {*nodes}}


def test_a_labelling_relation_is_hidden_everywhere(club):
    graphs = neighbourhoods(club, Labelling("in"))
    assert graphs.classes == ["Team0", "Team1"]
    assert graphs.relations == ["knows", "next"]
    with pytest.raises(InputError, match="Did you mean knows"):
        neighbourhoods(club, Labelling("nows"))


def test_links_are_enclosed_by_their_short_paths_and_rivals_are_neither_known_nor_predicted(club):
    links = [(f"p{i}", "next", f"p{i + 3}") for i in range(10)] + [("p40", RDF_TYPE, "Team0")]
    predicted = {*links, *((f"p{i}", "next", f"p{j}") for i in range(10) for j in range(0, 40, 2))}
    graphs = by_name(enclosing_subgraphs(club, links, predicted.intersection))
    assert [graph[1] for graph in graphs] == ["predicted"] * 11 + ["not predicted"] * 11
    plain = nx.Graph([t[::2] for t in club.triples() if t[1] != RDF_TYPE])
    for name, label, nodes, _ in graphs:
        s, p, o = name.replace("rdf:type", RDF_TYPE).split()
        assert ((s, p, o) in predicted) == (label == "predicted")
        assert (s, p, o) not in set(club.triples())
        if p != RDF_TYPE:
            on_paths = {node for path in nx.all_simple_paths(plain, s, o, 3) for node in path}
            assert set(nodes) <= on_paths and len(nodes) == min(len(on_paths), MAX_NODES)
            assert (nodes[s][:2], nodes[o][:2]) == (("subject", "next?"), ("object", "next?"))
