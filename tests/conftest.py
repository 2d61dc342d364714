import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from kg2rules.cli.app import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

IN_WORKER = "PYTEST_XDIST_WORKER" in os.environ


def pytest_addoption(parser):
    about = "the kg2rules-out of an earlier `kg2rules run`, to save running the example"
    parser.addoption("--example-run", metavar="DIR", help=about)


@pytest.fixture(scope="session", autouse=IN_WORKER)
def one_thread():
    """Parallel workers take a thread each, unless a test asks for more."""
    from kg2rules.gnn.threads import using_threads

    with using_threads(1):
        yield


@pytest.fixture(scope="session")
def example_run(request, tmp_path_factory):
    """The folder that `kg2rules run` writes for the example. All tests share it: only read it."""
    if earlier := request.config.getoption("--example-run"):
        return Path(earlier).resolve()
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if IN_WORKER else base) / "kg2rules-out"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            run = [sys.executable, "-m", "kg2rules", "run", "--threads", "1"]
            subprocess.run(run, cwd=folder.parent, check=True, timeout=600)
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command line in this process, for its status, standard output and standard error."""
    monkeypatch.setattr(logging.getLogger("kg2rules"), "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kg2rules", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop, warnings.catch_warnings():
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def saved_model():
    """An MGNN file of format 1, trained on `tests.graphs.mutual`. It is never written again."""
    return Path(__file__).parent / "saved" / "format-1.safetensors"
