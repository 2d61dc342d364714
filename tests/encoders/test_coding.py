from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.vocabulary import Vocabulary


def test_coded_facts_of_every_kind_get_their_names_back():
    triples = [("a", "likes", "b"), ("b", "likes", "b"), ("a", RDF_TYPE, "Reader")]
    literals = [("a", "age", '"7"'), *((name, "colour", '"red"') for name in "abcde")]
    graph = Graph.from_triples(triples, literals)
    vocabulary = Vocabulary.of(graph)
    assert vocabulary.values == (("colour", '"red"'),)
    coding, facts = Coding(vocabulary, graph), vocabulary.encode(graph).facts
    assert set(coding.names(facts)) == {*triples, *literals}
    assert list(coding.names(facts[:0])) == []
