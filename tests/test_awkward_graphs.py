"""Awkward graphs get a true answer or a plain reason."""

import json
import random

import pytest

import kg2rules
from tests.graphs import STEPS, mutual, write_tsv


def random_edges(count, relations, entities):
    choose = random.Random(0).randrange
    return [
        (f"e{choose(entities)}", f"r{i % relations}", f"e{choose(entities)}") for i in range(count)
    ]


def run(cli, folder, triples, steps=40):
    """The predictions of a run, which the rules must derive; and what the run printed."""
    graph = write_tsv(folder / "graph.tsv", triples)
    status, out, err = cli("run", graph, "-o", folder / "out", "--steps", steps)
    assert status == 0, out + err
    predictions = set(kg2rules.read_triples(folder / "out" / "predictions.tsv"))
    assert set(kg2rules.query(folder / "out", "predicted(S,P,O), not triple(S,P,O)")) == predictions
    assert not predictions & set(triples)
    return predictions, out + err


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("empty.tsv", "", "there are 0"),
        ("prefixes.ttl", "@prefix ex: <http://example.org/> .", "there are 0"),
        ("two.tsv", "a\tr\tb\nb\tr\tc\n", "at least 5 facts"),
        ("literals.nt", "".join(f'<urn:{i}> <urn:p> "{i}" .\n' for i in range(30)), "literals"),
    ],
)
@pytest.mark.parametrize("command", ["run", "train"])
def test_too_little_to_learn_from(command, name, text, reason, cli, tmp_path):
    (tmp_path / name).write_text(text)
    status, out, err = cli(command, tmp_path / name, "-o", tmp_path / "out")
    assert (status, out) == (2, "")
    assert reason in err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_ten_triples(cli, tmp_path):
    _, printed = run(cli, tmp_path, [(f"e{i}", f"r{i % 2}", f"e{i + 1}") for i in range(10)])
    assert "too few" in printed


def test_one_relation(cli, tmp_path):
    triples, missing = mutual()
    assert run(cli, tmp_path, triples, steps=STEPS)[0] == missing


def test_self_loops(cli, tmp_path):
    triples, missing = mutual()
    loops = [(f"e{i}", relation, f"e{i}") for i in range(60) for relation in ("p", "friend")]
    predictions, _ = run(cli, tmp_path, triples + loops[3:], steps=STEPS)
    assert missing <= predictions <= missing | set(loops)


def test_one_giant_hub(cli, tmp_path):
    """Every two entities are two steps apart, which must not make friends of them."""
    triples, missing = mutual()
    triples += [(f"person{i}", "lives_in", "hub") for i in range(1000)]
    assert run(cli, tmp_path, triples, steps=STEPS)[0] == missing


def test_five_thousand_relations(cli, tmp_path):
    predictions, _ = run(cli, tmp_path, random_edges(5000, 5000, 2500), steps=5)
    assert not predictions


def test_nothing_learnable(cli, tmp_path):
    predictions, printed = run(cli, tmp_path, random_edges(600, 3, 300), steps=STEPS)
    assert not predictions
    assert "No new fact" in printed


@pytest.mark.parametrize("command", ["predict", "extract", "why", "paths", "evaluate", "run"])
def test_no_shared_relation(command, cli, saved_model, tmp_path):
    graph = write_tsv(tmp_path / "graph.tsv", [("a", "cites", "b"), ("b", "cites", "c")])
    fact, output = ["--fact", "a", "cites", "c"], ["-o", tmp_path / "out"]
    rest = {"why": fact, "paths": fact, "evaluate": ["--test", graph]}.get(command, output)
    status, _, err = cli(command, *["--model"] * (command == "run"), saved_model, graph, *rest)
    assert status == 2
    assert "shares no relation with the model. It has cites; the model knows friend" in err


def test_unknown_relations_are_counted(cli, saved_model, tmp_path):
    triples = [*mutual()[0], ("p1", "cites", "p2"), ("p2", "cites", "p3")]
    status, _, err = cli("predict", saved_model, write_tsv(tmp_path / "graph.tsv", triples))
    assert status == 0
    assert "ignores their 2 triples: cites" in err


def test_test_facts_in_the_graph(cli, saved_model, tmp_path):
    triples, missing = mutual()
    graph = write_tsv(tmp_path / "graph.tsv", triples)

    def evaluate(facts):
        test = write_tsv(tmp_path / "test.tsv", facts)
        _, out, err = cli("evaluate", saved_model, graph, "--test", test, "--json")
        return json.loads(out)["facts_in_graph"], "inflate" in err

    assert evaluate(missing) == (0, False)
    assert evaluate([*missing, *triples[:3]]) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        ("predict --subject person12x", "person12"),
        ("predict --subject person1 --relation freind", "friend"),
        ("why --fact person1 friend persn12", "person12"),
        ("paths --fact person1 fiend person12", "friend"),
    ],
)
def test_unknown_name_in_a_question(arguments, nearest, cli, saved_model, tmp_path):
    command, *rest = arguments.split()
    _, out, err = cli(command, saved_model, write_tsv(tmp_path / "g.tsv", mutual()[0]), *rest)
    assert f"Did you mean {nearest}?" in out + err
