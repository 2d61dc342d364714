"""Accidents end with one clear line, and lose nothing."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from kg2rules import files
from kg2rules.api import pipeline
from kg2rules.errors import InputError
from kg2rules.gnn.mgnn import trainer
from tests.graphs import mutual, write_tsv

KG2RULES = [sys.executable, "-m", "kg2rules"]
RESULTS = ["model.safetensors", "predictions.tsv", "report.html", "rules.lp", "store.duckdb"]


@pytest.fixture(autouse=True)
def earlier(tmp_path, monkeypatch, saved_model):
    """The working folder, with a graph, a model, and earlier results in out/; and its contents."""
    monkeypatch.chdir(tmp_path)
    write_tsv("graph.tsv", mutual()[0])
    shutil.copy(saved_model, "model")
    os.mkdir("out")
    for name in RESULTS:
        Path("out", name).write_text(f"the earlier {name}")
    return contents()


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(result, reason):
    """With no line of progress, so before the work."""
    status, out, err = result
    assert (status, out, len(err.splitlines())) == (2, "", 1), err
    assert err.startswith("Error: ")
    assert reason in err


@pytest.mark.parametrize(
    "line",
    [
        "train graph.tsv -o graph.tsv",
        "train graph.tsv -o out/../graph.tsv",
        "train graph.tsv -o link",
        "train link -o graph.tsv",
        "train graph.tsv --valid out/predictions.tsv -o out/predictions.tsv",
        "train graph.tsv --context out/rules.lp -o out/rules.lp",
        "predict model graph.tsv -o model",
        "predict model graph.tsv --triples out/predictions.tsv -o out/predictions.tsv",
        "extract model graph.tsv -o graph.tsv",
        "extract model graph.tsv -o new.lp --facts model",
        "run graph.tsv out/predictions.tsv -o out",
        "run graph.tsv --model out/rules.lp -o out",
    ],
)
def test_an_output_never_replaces_an_input(line, cli):
    os.symlink("graph.tsv", "link")
    before = contents()
    assert_refused(cli(*line.split()), "is also an input")
    assert contents() == before


def test_two_outputs_of_one_name(cli, earlier):
    result = cli("extract", "model", "graph.tsv", "-o", "new.lp", "--facts", "out/../new.lp")
    assert_refused(result, "two outputs")
    assert contents() == earlier


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("train graph.tsv -o nowhere/model", "its folder does not exist"),
        ("train graph.tsv -o out", "is a folder"),
        ("predict model graph.tsv -o -", "not a regular file"),
        ("train graph.tsv -o " + "long" * 100, "too long"),
        ("run graph.tsv -o model", "Cannot make the folder"),
        ("run graph.tsv -o model/out", "Cannot make the folder"),
        ("run missing.tsv -o new", "missing.tsv"),
        ("run graph.tsv --model graph.tsv -o out", "not a kg2rules model"),
    ],
)
def test_mistakes_are_noticed_before_training(line, reason, cli, earlier):
    assert_refused(cli(*line.split()), reason)
    assert contents() == earlier


def test_a_run_keeps_its_model_and_other_files_and_drops_the_log_of_the_old_store(cli):
    shutil.copy("model", "out/model.safetensors")
    Path("out/notes.txt").write_text("mine")
    Path("out/store.duckdb.wal").write_text("left by a killed write")
    Path("out/predictions.tsv").chmod(0o600)
    model = os.stat("out/model.safetensors")
    status, out, _ = cli("run", "graph.tsv", "--model=out/model.safetensors", "-o", "out", "--json")
    assert (status, json.loads(out)["predictions"]) == (0, 6)
    assert sorted(os.listdir("out")) == sorted([*RESULTS, "notes.txt"])
    assert os.path.samestat(os.stat("out/model.safetensors"), model)
    assert Path("out/predictions.tsv").stat().st_mode & 0o777 == 0o600
    assert not any(b"the earlier" in Path("out", name).read_bytes()[:20] for name in RESULTS)


@pytest.mark.parametrize(
    ("accident", "status", "line"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (MemoryError(), 2, "Error: out of memory."),
        (InputError("No."), 2, "Error: No."),
    ],
)
def test_a_run_that_stops_half_way(accident, status, line, cli, earlier, monkeypatch):
    monkeypatch.setattr(pipeline, "check", Mock(side_effect=accident))  # with three files written
    found, out, err = cli("run", "graph.tsv", "--model", "model", "-o", "out")
    assert (found, out, err.splitlines()[-1]) == (status, "", line)
    assert contents() == earlier


def test_a_run_that_stops_after_training_goes_on_from_its_checkpoint(cli, monkeypatch):
    line = ["run", "graph.tsv", "-o", "out", "--steps", "3"]
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "check", Mock(side_effect=KeyboardInterrupt))
        assert cli(*line)[0] == 130
    status, _, err = cli(*line)
    assert (status, sorted(os.listdir("out"))) == (0, RESULTS)
    assert "Going on from step 3" in err


def test_ctrl_c_waits_until_all_files_have_moved(monkeypatch):
    def interrupted(source, target):
        os.kill(os.getpid(), signal.SIGINT) if source.name == RESULTS[1] else None
        move(source, target)

    move = files._move
    monkeypatch.setattr(files, "_move", interrupted)
    with pytest.raises(KeyboardInterrupt), files.replacing_all("out", RESULTS) as scratch:
        for name in RESULTS:
            (scratch / name).write_text("new")
    assert [path.read_text() for path in Path("out").iterdir()] == ["new"] * 5


@pytest.mark.parametrize(
    ("stop", "line"), [(signal.SIGINT, "Interrupted.\n"), (signal.SIGTERM, "Terminated.\n")]
)
def test_a_signal_during_training(stop, line, earlier):
    talkative = "import kg2rules.gnn.schedule as t; t._REPORT_SECONDS = 0.2"
    code = f"{talkative}; from kg2rules.cli.app import main; main()"
    command = [sys.executable, "-c", code, "run", "graph.tsv", "-o", "out", "--steps", "1000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(said for said in process.stderr if said.startswith("Training"))
            process.send_signal(stop)
            assert process.wait(120) == 128 + stop
            assert [said for said in process.stderr if not said.startswith("Training")] == [line]
        finally:
            process.kill()
    assert contents() == earlier


@pytest.mark.parametrize(("room", "name"), [(10_000, "model.safetensors"), (10**5, "store.duckdb")])
def test_a_disk_that_fills(room, name, cli, earlier):
    resource = pytest.importorskip("resource")
    cli("extract", "model", "graph.tsv", "-o", "out/rules.lp")  # numba writes its cache
    earlier, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, _, err = cli("run", "graph.tsv", "--model", "model", "-o", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2
    assert err.splitlines()[-1].startswith(f"Error: Cannot write out/{name}")
    assert contents() == earlier


def info(stdout, **environment):
    command, environment = [*KG2RULES, "info", "graph.tsv"], {**os.environ, **environment}
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment)


def test_a_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as closed:
        done = info(closed)
    assert (done.returncode, done.stderr) == (141, b"Stopped: the output's pipe was closed.\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_standard_output_on_a_full_disk():
    with open("/dev/full", "w") as full:
        done = info(full)
    assert (done.returncode, done.stderr) == (2, b"Error: the output: No space left on device.\n")


def test_a_pipe_gets_utf_8_in_any_locale():
    write_tsv("graph.tsv", [("東京", "near", "Zürich")])
    assert "東京 -> Zürich" in info(subprocess.PIPE, PYTHONIOENCODING="ascii").stdout.decode()
