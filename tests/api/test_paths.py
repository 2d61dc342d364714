"""Paths of our own models, through the API and the command line."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from kg2rules.api.paths import explain_paths, explain_top_predictions
from kg2rules.api.training import train
from kg2rules.cli.app import app
from kg2rules.datalog.store import Store
from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.encoders.tables import write_table
from kg2rules.errors import InputError
from kg2rules.gnn.settings import Training

# People know the books of their club. Friends have a lower degree than clubs, and say nothing.
random = np.random.default_rng(0)
KNOWS = [(f"p{p}", "knows", f"b{b}") for p in range(40) for b in range(40) if p % 8 == b % 8]
LINKS, EXAMPLES = KNOWS[::20], [fact for i, fact in enumerate(KNOWS) if i % 20]
PAIRS = KNOWS + [(f"p{p}", "", f"b{b}") for p, b in random.integers(40, size=(200, 2))]
TRIPLES = [(f"p{i}", "member", f"club{i % 8}") for i in range(40)]
TRIPLES += [(f"b{i}", "readBy", f"club{i % 8}") for i in range(40)]
TRIPLES += [(s, "friend", f"f{i}") for i, (s, _, _) in enumerate(PAIRS)]
TRIPLES += [(f"f{i}", "owns", o) for i, (_, _, o) in enumerate(PAIRS)]
TRIPLES += [(f"b{i}", RDF_TYPE, "Book") for i in range(40)]
GRAPH = Graph.from_triples(TRIPLES)


def trained(model_type):
    settings = Training(model_type=model_type, steps=120, layers=2, width=16)
    return train(GRAPH, settings, examples=EXAMPLES, targets=["knows"], threads=1)


@pytest.fixture(scope="module")
def mgnn():
    return trained("mgnn")


@pytest.fixture(scope="module", params=["mgnn", "rgcn"])
def model(request, mgnn):
    return mgnn if request.param == "mgnn" else trained("rgcn")


def test_the_mgnn_is_explained_by_its_rule_and_not_by_the_decoy(mgnn):
    for each in explain_paths(mgnn, GRAPH, LINKS):
        assert [relation for _, relation, _ in each.paths[0].edges] == ["member", "readBy"]
        assert each.paths[1].edges[0][1] == "friend"
        assert each.score_without_paths < mgnn.threshold <= each.score


@pytest.mark.filterwarnings("ignore::kg2rules.errors.Kg2RulesWarning")
def test_fidelity_is_what_the_model_scores_on_the_changed_graphs(model):
    def score(triples, link):
        coding = Coding(model.vocabulary, Graph.from_triples(triples))
        return model.scores(model.on(coding.graph).outputs(coding.code([link]))).item()

    for each in explain_paths(model, GRAPH, LINKS[:4]):
        entities = {entity for path in each.paths for entity in path.entities}
        classes = [fact for fact in TRIPLES if fact[1] == RDF_TYPE and fact[0] in entities]
        assert each.score == score(TRIPLES, each.link)
        assert each.score_only_paths == score([*each.edges, *classes], each.link)
        assert each.score_without_paths == score({*TRIPLES} - {*each.edges}, each.link)


def test_results_depend_on_neither_the_batch_nor_the_threads(model):
    together = explain_paths(model, GRAPH, LINKS[:4], threads=2)
    assert [explain_paths(model, GRAPH, [link], threads=1)[0] for link in LINKS[:4]] == together


def test_facts_that_no_path_can_explain(model):
    found = explain_paths(model, GRAPH, [("b0", "rdf:type", "Book"), ("p0", "member", "club1")])
    assert found[0].known and found[0].link == ("b0", RDF_TYPE, "Book")
    assert "has one" in found[0].reason and "no output" in found[1].reason
    with pytest.raises(InputError, match="Did you mean knows"):
        explain_paths(model, GRAPH, [("p0", "know", "b0")])


def test_top_predictions_get_paths_within_a_budget(mgnn, tmp_path, monkeypatch):
    monkeypatch.setattr("kg2rules.api.paths._BUDGET", 0)
    monkeypatch.setattr("kg2rules.api.paths._WANTED", 3)
    facts = [("p0", RDF_TYPE, "Book"), *LINKS]
    with Store.create(tmp_path / "store.duckdb", None, None) as store:
        assert explain_top_predictions(mgnn, GRAPH, store) == 0
        store.replace({"prediction": [(i, *fact, 900) for i, fact in enumerate(facts, 1)]})
        assert explain_top_predictions(mgnn, GRAPH, store) == 3
        assert [row[1:3] for row in store.rows("path")] == [(2, 1), (3, 1), (4, 1)]
        assert {row[3] for row in store.rows("path_edge")} == {"member", "readBy"}


def test_the_command(model, tmp_path):
    files = [tmp_path / name for name in ("model", "graph.tsv", "links.tsv", "store.duckdb")]
    model.save(files[0])
    write_table(files[1], ["subject", "relation", "object"], TRIPLES)
    write_table(files[2], ["subject", "relation", "object", "score"], [(*x, 1) for x in LINKS[:2]])

    def paths(*options):
        arguments = ["paths", *map(str, [*files[:2], *options])]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    found = json.loads(paths("--links", files[2], "--top", 1, "--store", files[3], "--json"))
    assert [(x["subject"], x["relation"], x["object"]) for x in found] == LINKS[:2]
    edges = [tuple(edge) for x in found for path in x["paths"] for edge in path["edges"]]
    with Store.open(files[3]) as store:
        assert [row[2:] for row in store.rows("path_edge")] == edges
        assert store.model == model.fingerprint
    assert "p0 -member-> club0 <-readBy- b0" in paths("--fact", "p0", "knows", "b0", "--paper")
    assert "length limit is 1" in paths("--fact", "p0", "knows", "b0", "--max-length", 1)
    with pytest.raises(InputError, match="--links FILE or --fact"):
        paths()
