"""Any name survives the whole pipeline, and our outputs are valid inputs."""

import csv
import json
import shlex
import unicodedata
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kg2rules
from kg2rules.encoders.vocabulary import Vocabulary
from tests.graphs import mutual, write_tsv

AWKWARD = [
    *["007", "7", "NA", "null", "#1", " padded ", "=1+1", "'=1+1", "-x", "ex:a", "_:b1", "not"],
    *['say "hi"', '"quoted"', "back\\slash\\", "tab\there", "two\nlines", "cr\rlf\r\n", "a,b;c"],
    *["東京", "İß", "\U0001f600", "\x1b[2J", "\u202ertl", "a\u2028b", "% note", "X", "{0} %s"],
    *["<img src=x>", "</script><blink>", "'); DROP TABLE triple; --", '"). #include "x". a("'],
]
RELATION = 'is "friend"\tof\\ <blink>\n東'


def renamed(saved_model, relation):
    """The saved model, for a relation of another name."""
    model = kg2rules.load_model(saved_model)
    return replace(model, vocabulary=Vocabulary((relation,), (), (), ()))


@pytest.fixture(scope="module")
def done(saved_model, tmp_path_factory):
    """A run on graph.tsv, in which each awkward name is in one prediction; and the predictions."""
    folder = tmp_path_factory.mktemp("names")
    missing = {(b, RELATION, a) for a, b in zip(AWKWARD[::2], AWKWARD[1::2], strict=True)}
    graph = mutual(relation=RELATION)
    write_tsv(folder / "graph.tsv", [*graph[0], *graph[1], *(fact[::-1] for fact in missing)])
    run = kg2rules.run(folder / "graph.tsv", folder, model=renamed(saved_model, RELATION))
    return run, missing


@pytest.fixture
def command(done, cli, monkeypatch):
    """Run a command line in that run's folder, for its standard output."""
    monkeypatch.chdir(done[0].folder)

    def run(line, *more):
        status, out, err = cli(*line.split(), *more)
        assert status == 0, out + err
        return out

    return run


def test_predictions_and_both_engines(done):
    run, missing = done
    assert {fact[:3] for fact in run.predictions} == missing
    assert set(kg2rules.read_triples(run.folder / "predictions.tsv")) == missing
    assert run.check.passed
    assert len(run.check.engines) == 2


def test_no_cell_is_a_formula(done):
    with open(done[0].folder / "predictions.tsv", encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter="\t") for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell[0] in "=+-@"]


@pytest.mark.parametrize("engine", ["duckdb", "clingo", "pydatalog"])
def test_the_store_in_each_engine(engine, done):
    goal = "predicted(S,P,O), prediction(_N,S,P,O,_), evidence(_N,_,O,P,S), path(_,_N,1,_)"
    assert set(kg2rules.query(done[0].folder, goal, engine=engine)) == done[1]


def test_names_stay_text_in_the_report(done):
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed((done[0].folder / "report.html").read_text("utf-8"))
    assert not {"img", "blink"} & set(tags)
    assert all(name in "".join(texts) for name in ["<img src=x>", "</script><blink>", "東京"])


@pytest.mark.parametrize(
    "line",
    [
        "run graph.tsv --model model.safetensors -o again",
        "paths model.safetensors graph.tsv --links predictions.tsv",
        "query . prediction(_,S,P,O,_)",
    ],
)
def test_names_stay_text_on_a_terminal(line, command):
    out = command(line)
    assert 'is "friend"\\tof' in out
    assert not {"\x1b", "\r", "\u202e"} & set(out)


def test_predictions_are_valid_inputs(command, done):
    on_graph, missing = "model.safetensors graph.tsv", done[1]
    scored = json.loads(command(f"predict {on_graph} --triples predictions.tsv --json"))
    assert [tuple(record.values()) for record in scored] == done[0].predictions
    explained = json.loads(command(f"paths {on_graph} --links predictions.tsv --json"))
    assert {tuple(one["paths"][0]["edges"][0][::-1]) for one in explained} == missing
    assert json.loads(command(f"evaluate {on_graph} --test predictions.tsv --json"))["mrr"] == 1
    assert json.loads(command(f"predict {on_graph} predictions.tsv --json")) == []
    piped = done[0].folder / "piped.txt"
    piped.write_bytes(command(f"predict {on_graph}").encode())
    assert set(kg2rules.read_triples(piped)) == missing


def test_rules_are_valid_inputs(command, done):
    command("extract model.safetensors graph.tsv -o extracted.lp --facts facts.lp")
    command("check model.safetensors extracted.lp graph.tsv --engine clingo")
    goal = "predicted(S,P,O), not triple(S,P,O)"
    answers = json.loads(command("query . --rules extracted.lp --json", goal))
    assert {tuple(answer.values()) for answer in answers} == done[1]


def test_names_as_arguments(command, done):
    for s, p, o in sorted(done[1]):
        why = command("why model.safetensors graph.tsv --json --fact", s, p, o)
        assert json.loads(why)["evidence"] == [[o, p, s]]


def test_the_commands_that_a_run_suggests_work(saved_model, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my graph.txt").write_text("O'Neil!friend!Zoë B\n-x!friend!$HOME\n", "cp1252")
    options = ["--model", saved_model, "--separator", "!", "--charset", "cp1252"]
    _, out, _ = cli("run", "my graph.txt", *options)
    lines = [shlex.split(line) for line in out.partition("or try:\n")[2].splitlines()]
    assert [(line[1], cli(*line[1:])[0]) for line in lines] == [("why", 0), ("query", 0)]


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)


@settings(max_examples=8)
@given(st.lists(NAMES, min_size=7, max_size=7, unique_by=lambda n: unicodedata.normalize("NFC", n)))
def test_arbitrary_names(saved_model, tmp_path_factory, names):
    relation, *entities = names
    graph = [(a, relation, b) for a, b in zip(entities[::2], entities[1::2], strict=True)]
    folder, missing = tmp_path_factory.mktemp("names"), {fact[::-1] for fact in graph}
    source = write_tsv(folder / "graph.tsv", graph)
    assert kg2rules.run(source, folder, model=renamed(saved_model, relation)).check.passed
    assert set(kg2rules.read_triples(folder / "predictions.tsv")) == missing
    assert set(kg2rules.query(folder, "prediction(_,S,P,O,_), predicted(S,P,O)")) == missing
