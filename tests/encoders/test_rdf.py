import gzip
import json
import re

import pytest
import rdflib
from rdflib.compare import isomorphic

from kg2rules.encoders.objects import to_rdflib
from kg2rules.encoders.reading import read_graph, read_named_graphs, read_triples
from kg2rules.encoders.source import File
from kg2rules.errors import InputError, LimitError

EX = "http://example.org/"
PREFIX = f"@prefix ex: <{EX}> .\n"
STATEMENTS = [
    'ex:a a ex:Book ; ex:title "Caf\u00e9\\t\\"1\\""@fr ; ex:pages 12 .',
    "ex:a ex:cites ex:b, [ ex:cites [ ex:pages 1 ] ] .",
    "ex:b ex:cites [ ex:cites [ ex:pages 2 ] ], ( ex:a ex:a ) .",
    'ex:b ex:cites "a book" .',
]
TURTLE = PREFIX + "\n".join(STATEMENTS)
XML = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e/">\n'


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("extension", "syntax"),
    [
        *zip(["ttl", "nt", "trig", "rdf"], ["turtle", "nt", "trig", "xml"], strict=True),
        *(("NQ", "nt"), ("jsonld", "json-ld"), ("owl", "xml"), ("owl", "turtle")),
        *(("txt", "nt"), ("txt", "json-ld")),
    ],
)
def test_every_format_agrees_with_rdflib(write, extension, syntax):
    expected = rdflib.Graph().parse(data=TURTLE)
    text = expected.serialize(format=syntax)
    windows = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    for name, content in [("g.{}", text), ("g.{}", windows), ("g.{}.gz", gzip.compress(windows))]:
        graph = read_graph(write(name.format(extension), content))
        assert isomorphic(to_rdflib(graph.triples(), literals=graph.literal_triples()), expected)


def test_classes_and_literals_are_kept_apart(write):
    graph = read_graph(write("g.ttl", PREFIX + 'ex:a a ex:C ; ex:p ex:b, 007, "x", "x" .'))
    assert (graph.entities, graph.classes) == ([EX + "a", EX + "b"], [EX + "C"])
    assert graph.relations == graph.properties == [EX + "p"]
    assert graph.values == ['"007"^^<http://www.w3.org/2001/XMLSchema#integer>', '"x"']
    assert (len(graph), graph.prefixes) == (4, {"ex": EX})


def test_order_of_statements_changes_no_name(write):
    backwards = PREFIX + "\n".join(reversed(STATEMENTS))
    one, other = read_graph(write("a.ttl", TURTLE)), read_graph(write("b.ttl", backwards))
    assert one.fingerprint == other.fingerprint
    assert one.entities[:6] == [f"_:b{n}" for n in range(1, 7)]


def test_blank_nodes_of_different_files_stay_distinct(write):
    a = write("a.ttl", PREFIX + "_:x ex:p ex:a . _:x-2 ex:p [] .")
    b = write("b.ttl", PREFIX + "_:x ex:p [] .")
    graph = read_graph(a, b)
    assert sum(name.startswith("_:") for name in graph.entities) == 5
    assert graph.fingerprint == read_graph(b, a, a).fingerprint
    assert ("_:x", EX + "p", EX + "a") in set(graph.triples())


def test_relative_iris_do_not_depend_on_the_folder(write):
    path = write("g.ttl", "<a> <p> <#me> .")
    assert read_triples(path) == [("file:///a", "file:///p", "file:///g.ttl#me")]
    assert read_triples(File(path, base=EX)) == [(EX + "a", EX + "p", EX + "#me")]


def test_named_graphs(write):
    text = PREFIX + "ex:g1 a ex:C . ex:g1 { _:x ex:p 1 } ex:g2 { _:x ex:p ex:b, ex:c }"
    graphs = read_named_graphs(write("g.trig", text))
    assert {name: len(g) for name, g in graphs.items()} == {"": 1, EX + "g1": 1, EX + "g2": 2}
    assert graphs[EX + "g2"].entities == ["_:x", EX + "b", EX + "c"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.ttl", PREFIX + "ex:a ex:p ex:b .\nex:a other:p ex:b ."),
        ("g.nt", "<a:a> <a:p> <a:b> .\n\n<a:a> <a:p> <a b> .\n"),
        ("g.jsonld", '{\n"@id": "a:a",\n"a:p" 1}'),
        ("g.rdf", XML + "<e:A>\n</e:B></r:RDF>"),
        ("g.rdf", XML + "<e:A/>\n<e:A/>"),
        ("g.rdf", XML + '<e:A/>\n<e:A r:about="a b"/>\n<e:A/>\n</r:RDF>'),
    ],
)
def test_a_syntax_error_names_file_and_line(write, name, content):
    with pytest.raises(InputError, match=f"{name}, line 3: not valid"):
        read_graph(write(name, content))


def test_xml_has_one_kind_of_line_end(write):
    path = write("g.rdf", XML + "<e:A><e:p>a\r\nb</e:p></e:A></r:RDF>")
    assert read_graph(path).values == ['"a\\nb"']


def test_xml_in_its_declared_encoding(write):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + XML + '<e:A e:p="\u00e9"/></r:RDF>'
    path = write("g.rdf", text.encode("latin-1"))
    with pytest.raises(InputError, match="--charset"):
        read_graph(path)
    assert read_graph(File(path, charset="latin-1")).values == ['"\u00e9"']


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: [a, {}], lambda a: {"@import": a}])
def test_a_context_is_supplied_and_never_fetched(write, wrap):
    context = write("context.jsonld", json.dumps({"@context": {"name": EX + "name"}}))
    document = {"@context": wrap(context.as_uri()), "@id": EX + "a", "name": "A"}
    path = write("g.jsonld", json.dumps(document))
    with pytest.raises(InputError, match=re.escape(context.as_uri()) + ".*--context"):
        read_graph(path)
    assert read_triples(File(path, context=context)) == [(EX + "a", EX + "name", '"A"')]


def test_plain_json_is_not_silently_empty(write):
    with pytest.raises(InputError, match="@context"):
        read_graph(write("g.json", '[{"subject": "a", "relation": "r", "object": "b"}]'))


def test_an_external_entity_is_not_read(write):
    doctype = f'<!DOCTYPE r [<!ENTITY x SYSTEM "{write("other.txt", "text").as_uri()}">]>'
    with pytest.raises(InputError, match="not valid"):
        read_graph(write("g.rdf", doctype + XML + "<e:A><e:p>&x;</e:p></e:A></r:RDF>"))


ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
CHAIN = {f"t{i}": f"t{i + 1}:x" for i in range(20_000)}
PAST_LIMITS = {
    "line.tsv": lambda: "x" * 6_000_000,
    "term.nt": lambda: '<a:a> <a:p> "' + "x" * 20_000_000 + '" .',
    "packed.nt.gz": lambda: gzip.compress(b"\n" * 20_000_000),
    "deep.jsonld": lambda: '{"a:p":' * 200 + "1" + "}" * 200,
    "deeper.jsonld": lambda: "[" * 100_000,
    "chain.jsonld": lambda: json.dumps({"@context": CHAIN, "t0": 1}),
    "deep.rdf": lambda: XML + "<e:A><e:p>" * 200,
    "entities.rdf": lambda: f'<!DOCTYPE r [<!ENTITY e0 "x">{ENTITIES}]>{XML}</r:RDF>',
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_limits(write, name):
    with pytest.raises(LimitError, match=name):
        read_graph(write(name, PAST_LIMITS[name]()))


@pytest.mark.parametrize("depth", [1, 1000, 50_000])
def test_triples_inside_triples_are_refused(write, depth):
    text = "<a:a> <a:p> " + "<<( <a:a> <a:p> " * depth + "<a:b>" + " )>>" * depth + " .\n"
    with pytest.raises(InputError, match="RDF-star"):
        read_graph(write("g.nt", text))
