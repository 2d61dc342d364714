import json
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from typer.testing import CliRunner

from kg2rules.api.concepts import find_concepts
from kg2rules.api.querying import query
from kg2rules.cli.app import app
from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import RDF_TYPE, Graph
from kg2rules.errors import InputError, Kg2RulesWarning, OutputError
from kg2rules.explain.concepts.links import add_link_concepts
from kg2rules.explain.concepts.model import ConceptModel
from kg2rules.gnn.help.training import ConceptSettings
from kg2rules.gnn.model_file import reading
from tests.molecules import molecules

QUICK = ConceptSettings(steps=80)
TINY = ConceptSettings(steps=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("concepts")


@pytest.fixture(scope="module")
def found(folder):
    return find_concepts(molecules(100), QUICK, output=folder)


@pytest.fixture(scope="module")
def families():
    """Thirty lines of three generations. The eldest is Happy if they keep something."""
    triples = []
    for i in range(30):
        triples += [(f"a{i}", "parent", f"b{i}"), (f"b{i}", "parent", f"c{i}")]
        triples += [(f"b{i}", "friend", f"b{(i + 1) % 30}")]
        triples += [(f"a{i}", "keeps" if i % 2 else "owes", f"x{i}")]
        triples += [(f"a{i}", RDF_TYPE, "Happy" if i % 2 else "Sad")]
    return Graph.from_triples(triples)


def predictions_store(path, graph, count):
    with Store.create(path, "a model", graph.fingerprint) as store:
        rows = [(i + 1, f"a{i}", "grandparent", f"c{i}", 900) for i in range(count)]
        store.replace({"triple": graph.triples(), "prediction": rows})
    return path


def test_the_deciding_group_is_a_named_concept_that_bears_on_its_class(found):
    assert found.accuracy == found.completeness == found.agreement == 1
    nitro = next(concept for concept in found.concepts if concept.name == "NO2")
    assert (nitro.level, nitro.occurrences, nitro.bearing[0]) == (1, 50, ("toxic", 1, 0))
    assert (sorted(nitro.shapes[0].nodes), len(nitro.shapes[0].edges)) == (["N", "O", "O"], 2)
    assert any(nitro.id in concept.parts for concept in found.concepts if concept.level == 2)


def test_the_facts_partition_each_graph_into_connected_nested_parts(found, folder):
    with Store.open(folder) as store:
        levels, members = dict(store.rows("concept")), {}
        occurrences = {occ: (levels[c], graph) for occ, c, graph in store.rows("occurrence")}
        for occ, entity in store.rows("member"):
            members.setdefault(occ, set()).add(entity)
        parents = dict(store.rows("part_of"))
        whole = nx.Graph([t[::2] for t in store.rows("triple") if t[1] != RDF_TYPE])
        assert store.metadata("concepts") == found.summary()
    places = Counter((occurrences[occ][0], e) for occ in members for e in members[occ])
    assert places == Counter((level, node) for level in (1, 2) for node in whole)
    for occ, (level, graph) in occurrences.items():
        assert nx.is_connected(whole.subgraph(members[occ]))
        assert {entity.partition("/")[0] for entity in members[occ]} == {graph}
        assert occ not in parents if level == 2 else members[occ] <= members[parents[occ]]


def test_the_class_program_runs_in_the_store(found, folder):
    goal = "concept_class(G,C), classified(G,C,_), held_out(G)"
    answers = query(folder, goal, engine="clingo")
    assert len(answers) == found.agreement * len(found.held_out) == 10
    assert "approximation" in found.program
    assert (folder / "classes.lp").read_text() == found.program


def test_a_saved_model_gives_the_same_results_for_one_unlabelled_graph(found, folder):
    graph = molecules(4)[3]
    del graph.graph["label"]
    alone = find_concepts([graph], model=folder / "concepts.safetensors")
    assert alone.classified[0][:3] == found.classified[3][:3]
    assert (alone.analysis.counts[0] == found.analysis.counts[3]).all()
    assert "NO2" in [concept.name for concept in alone.concepts]
    assert (alone.accuracy, alone.completeness) == (None, None)
    graph.nodes[0]["element"] = "Xe"
    with pytest.warns(Kg2RulesWarning, match="has not seen 1 .* Xe"):
        find_concepts([graph], model=found.model)


@pytest.mark.parametrize(
    "damage",
    [
        {"0.0.matrix": lambda value: value * np.nan},
        {"0.0.gates": lambda value: value[1:]},
        {"1.concepts": lambda value: value + 200},
        {"1.concepts": lambda value: value - 1},
        {"0.centroids": lambda value: value[:0]},
        {"classes": lambda value: value[:1]},
        {"sizes": lambda value: {**value, "levels": 10**9}},
        {"program": lambda value: {**value, "default": 2}},
        {"program": lambda value: {**value, "cases": [[0, [[999, 0, 1]]]]}},
        {"concepts": lambda value: {"1": 1}},
    ],
)
def test_a_damaged_model_is_refused(found, folder, tmp_path, damage):
    def damaged(parts):
        return {name: damage.get(name, lambda v: v)(value) for name, value in parts.items()}

    with reading(folder / "concepts.safetensors") as file:
        file = replace(file, tensors=damaged(file.tensors), metadata=damaged(file.metadata))
    file.write(tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        ConceptModel.load(tmp_path / "model")


def test_a_failed_run_leaves_the_earlier_results(found, folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr("kg2rules.api.concepts.write_report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        find_concepts(molecules(20, seed=1), TINY, output=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_bad_outputs_are_refused_before_training(found, folder, families, tmp_path, monkeypatch):
    monkeypatch.setattr("kg2rules.api.concepts.learn", None)
    predictions_store(tmp_path / "store.duckdb", families, 1)
    with pytest.raises(OutputError, match="would be lost"):
        find_concepts(molecules(20), output=tmp_path)
    with pytest.raises(OutputError, match="Cannot make the folder"):
        find_concepts(molecules(20), output=tmp_path / "store.duckdb")
    with pytest.raises(InputError, match="another graph"):
        find_concepts(molecules(20), store=folder)


@pytest.mark.parametrize(
    ("labels", "message"),
    [("abab", "at least 10 labelled"), ("a" * 12, "two classes"), (range(12), "too many")],
)
def test_labels_that_cannot_be_learned_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        find_concepts([(nx.path_graph(2), label) for label in labels])


def test_graphs_without_edges_and_with_only_loops():
    graphs = [(nx.empty_graph(1 + i % 2 * 4), i % 2) for i in range(20)]
    assert find_concepts(graphs, QUICK).accuracy == 1
    graphs = [(nx.DiGraph([(0, 0, {"relation": "rs"[i % 2]})]), i % 2) for i in range(20)]
    assert find_concepts(graphs, QUICK).accuracy == 1


def test_entities_are_classified_by_their_neighbourhoods(families):
    learned = find_concepts(families, QUICK)
    assert learned.accuracy == 1
    with pytest.warns(Kg2RulesWarning, match="has not seen 2 .* Happy"):  # only centres had a class
        applied = find_concepts(families, model=learned.model)
    assert len(applied.classified) == len(families.entities)
    assert {row[:4] for row in learned.classified} < {row[:4] for row in applied.classified}


def test_concepts_around_predictions_are_about_them_and_hold_their_entities(families, tmp_path):
    path = predictions_store(tmp_path / "store.duckdb", families, 30)
    with Store.extend(path, "a model", families.fingerprint) as store:
        learned = add_link_concepts(families, store)
    assert learned.accuracy == 1
    goal = "about(G,Pred), occurrence(O,_,G), member(O,E)"
    pairs = {(answer.Pred, answer.E) for answer in query(path, goal)}
    assert pairs == {(i + 1, f"{generation}{i}") for i in range(30) for generation in "abc"}
    assert find_concepts(families, model=learned.model, store=path).accuracy == 1
    with pytest.raises(InputError, match="did not learn from the neighbourhoods"):
        find_concepts(families, model=learned.model)


@pytest.mark.parametrize("count", [0, 3])
def test_too_few_predictions_give_no_concepts(families, tmp_path, count):
    path = predictions_store(tmp_path / "store.duckdb", families, count)
    with Store.extend(path, "a model", families.fingerprint) as store:
        assert add_link_concepts(families, store) is None
        assert store.size("concept") == 0


def test_the_command_lists_bad_rows_and_applies_its_own_model(tmp_path):
    rows = [f"{'C' * (1 + i // 2)}{'NO'[i % 2]},{'=ab'[i % 2]}x" for i in range(20)]
    (tmp_path / "m.csv").write_text("\n".join(["smiles,kind", *rows, "C(,ax"]))
    command = ["concepts", str(tmp_path / "m.csv")]
    with pytest.warns(Kg2RulesWarning, match="Left out 1 of 21 graphs:\n  line 22"):
        first = CliRunner().invoke(app, [*command, "--steps", "60", "-o", str(tmp_path), "--json"])
        second = CliRunner().invoke(
            app, [*command, "--model", str(tmp_path / "concepts.safetensors")]
        )
    summary = json.loads(first.stdout)
    assert (summary["accuracy"], summary["completeness"], len(summary["skipped"])) == (1, 1, 1)
    assert 0 < summary["conformity"] <= 1
    assert "accuracy 100.0%" in second.stdout and "mean size" in second.stdout
    assert "\t'=x\t" in (tmp_path / "classes.tsv").read_text()
