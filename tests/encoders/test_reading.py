import json
from collections import namedtuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from kg2rules.cli.app import app
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.names import expand, parse_literal, resolve, shorten
from kg2rules.encoders.objects import to_rdflib
from kg2rules.encoders.reading import read_graph, read_triples
from kg2rules.encoders.source import File
from kg2rules.errors import InputError

EX = "http://example.org/"
TRIPLES = [("a", "r", "b"), ("b", "q", "7")]
Scored = namedtuple("Scored", "subject relation object score")

name = st.sampled_from(["a", "b", "B", "é", '"a"', "r", RDF_TYPE])
triple_lists = st.lists(st.tuples(name, name, name))


@settings(derandomize=True, deadline=None)
@given(triple_lists, triple_lists)
def test_a_graph_is_the_sorted_set_of_its_triples(triples, literals):
    graph = Graph.from_triples(triples, literals)
    edges = sorted({t for t in triples if t[1] != RDF_TYPE})
    assert list(graph.triples()) == edges + sorted(set(triples) - set(edges))
    assert list(graph.literal_triples()) == sorted(set(literals))
    assert graph.entities == sorted({t[0] for t in triples + literals} | {t[2] for t in edges})
    assert read_graph(graph, triples[::-1]).fingerprint == graph.fingerprint


@pytest.mark.parametrize(
    "source",
    [
        TRIPLES,
        iter(TRIPLES),
        np.array(TRIPLES),
        [["a", "r", "b"], ["b", "q", 7]],
        [TRIPLES[:1], Graph.from_triples(TRIPLES[1:])],
        [Scored(*triple, 0.5) for triple in TRIPLES],
        [{"tail": o, "head": s, "relation": p} for s, p, o in TRIPLES],
        pd.DataFrame(TRIPLES),
        pd.DataFrame([(o, 1.0, s, p) for s, p, o in TRIPLES], columns=["O", "weight", "S", "P"]),
        nx.DiGraph([(s, o, {"relation": p}) for s, p, o in TRIPLES]),
        nx.MultiDiGraph([(s, o, p, {}) for s, p, o in TRIPLES]),
    ],
)
def test_python_objects(source):
    assert read_triples(source) == TRIPLES


def test_undirected_networkx_graph_with_attributes():
    source = nx.Graph([(1, 2)])
    source.nodes[1].update(type="Book", title='"A"')
    graph = read_graph(source)
    assert set(graph.triples()) == {("1", "edge", "2"), ("2", "edge", "1"), ("1", RDF_TYPE, "Book")}
    assert list(graph.literal_triples()) == [("1", "title", r'"\"A\""')]


def test_rdflib_in_and_out(tmp_path):
    text = f'@prefix ex: <{EX}> . ex:a a ex:C ; ex:p ex:b, "http://example.org/b", "x"@en, 1 .'
    (tmp_path / "g.ttl").write_text(text)
    source = rdflib.Graph().parse(data=text)
    assert read_graph(source).fingerprint == read_graph(tmp_path / "g.ttl").fingerprint
    assert set(read_graph(source).prefixes) == {"ex", "rdf"}
    source.add((rdflib.BNode(), rdflib.URIRef(EX + "p"), rdflib.BNode()))
    graph = read_graph(source)
    assert set(to_rdflib(graph.triples(), literals=graph.literal_triples())) == set(source)


def test_names_that_are_not_iris_become_valid_rdf():
    line = to_rdflib([("a b", "r", '"c"', 0.5)]).serialize(format="nt")
    assert line == "<urn:kg2rules:a%20b> <urn:kg2rules:r> <urn:kg2rules:%22c%22> .\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (3, "Cannot read a graph from int"),
        ([("a", "b")], "Expected"),
        ([("a", "r", None)], "missing value"),
        ([("a", "r", "b\0")], "NUL"),
        ([(rdflib.Literal("a"), "r", "b")], "only be the object"),
        (pd.DataFrame([("a", "r", None)]), "Row 0.*keep_default_na"),
        (pd.DataFrame([(1, 2, 3, 4)]), "Select"),
        ("https://example.org/g.ttl", "Download it"),
        (".", "folder"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        read_graph(source)


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "graph.tsv").touch()
    assert len(read_graph(tmp_path / "graph.tsv")) == 0
    with pytest.raises(InputError, match=r"Did you mean graph\.tsv"):
        read_graph(tmp_path / "grahp.tsv")


@pytest.mark.parametrize(
    "setting", [{"format": "x"}, {"charset": "rot13"}, {"separator": "ab"}, {"columns": "0,1,2"}]
)
def test_bad_settings(setting):
    with pytest.raises(InputError):
        File("g.csv", **setting)


def test_prefixes_are_made_up_where_none_are_declared():
    names = ["http://a.org/people/x", "http://b.org/people/x", "http://www.shop.org/ontology#sells"]
    prefixes = read_graph([(names[0], names[2], names[1])]).prefixes
    assert [shorten(name, prefixes) for name in names] == ["people:x", "people2:x", "shop:sells"]


@pytest.mark.parametrize(
    ("term", "short"),
    [
        (EX + "a", "ex:a"),
        (EX + "sub/a", "sub:a"),
        (RDF_TYPE, "rdf:type"),
        ('"1"^^<http://www.w3.org/2001/XMLSchema#integer>', '"1"^^xsd:integer'),
        *((term, term) for term in ["/m/0x", "concept:city", "_:b1", '"ex:a"', "http://b.org/a"]),
    ],
)
def test_short_forms(term, short):
    prefixes = {"ex": EX, "sub": EX + "sub/"}
    assert (shorten(term, prefixes), expand(short, prefixes)) == (short, term)


def test_resolving_arguments():
    known, prefixes = [EX + "likes", EX + "name", "http://b.org/name", "ex:own"], {"ex": EX}
    for text in ("likes", "ex:likes", f"<{EX}likes>", EX + "likes"):
        assert resolve(text, known, prefixes) == EX + "likes"
    assert resolve("ex:own", known, prefixes) == "ex:own"
    with pytest.raises(InputError, match="could be"):
        resolve("name", known, prefixes)
    with pytest.raises(InputError, match=r"Unknown relation ex:Like\. Did you mean ex:likes\?"):
        resolve("ex:Like", known, prefixes, "relation")
    with pytest.raises(InputError, match=r"zzz\.$"):
        resolve(EX + "zzz", known, prefixes)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8")))
def test_a_literal_gives_back_its_text(text):
    (value,) = read_graph([("a", "p", rdflib.Literal(text, lang="en"))]).values
    assert parse_literal(value) == (text, "en", None)


def test_info_takes_the_reading_options(tmp_path):
    (tmp_path / "g.txt").write_text("a:b:r\nb:c:r\n", encoding="utf-16")
    arguments = ["info", str(tmp_path / "g.txt"), "--separator", ":", "--columns", "1,3,2"]
    arguments += ["--charset", "utf-16"]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (found["triples"], found["entities"], found["relations"]) == (2, 3, 1)
    assert "a -> b" in CliRunner().invoke(app, arguments).stdout
