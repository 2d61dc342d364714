import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client, LocalCluster

from benchmarks.harness import ROOT
from kg2rules import executor
from kg2rules.api import paths
from kg2rules.api.extraction import extract
from kg2rules.api.pipeline import EXAMPLE
from kg2rules.api.predictions import predict
from kg2rules.errors import InputError
from kg2rules.executor import LOCAL, Cluster, ClusterError, executor_for
from kg2rules.explain.rules import cover
from kg2rules.gnn import answers


class Workers:
    """A scheduler on 127.0.0.1, and worker processes that nothing restarts."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.cluster = LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_port=0,
            scheduler_kwargs={"dashboard": False},
        )  # fmt: skip
        self.address = self.cluster.scheduler_address
        self.client = Client(self.address, set_as_default=False)

    def start(self, count):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads", "2"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(self.folder)]
        settings = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
        self.processes = [process for process in self.processes if process.poll() is None]
        while len(self.processes) < count:
            self.processes.append(
                subprocess.Popen(command, env=settings, stderr=subprocess.DEVNULL)
            )
        self.client.wait_for_workers(count, timeout=120)

    def parts_done(self):
        """By worker."""
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.client.close()
        self.cluster.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Workers(tmp_path_factory.mktemp("workers"))
    yield started
    started.close()


@pytest.fixture
def workers(cluster, monkeypatch):
    monkeypatch.setattr(answers, "_LEAST_PART", 20)
    monkeypatch.setattr(cover, "_PART", 2)
    monkeypatch.setattr(paths, "_BATCH", 1)
    cluster.start(2)
    return cluster


@pytest.fixture
def jobs(example_run):
    """Each job as a function of the scheduler."""
    model = example_run / "model.safetensors"
    links = [fact[:3] for fact in predict(model, EXAMPLE) if "#type" not in fact.relation][:12]
    return {
        "predict": lambda address: list(predict(model, EXAMPLE, scheduler=address)),
        "extract": lambda address: extract(model, EXAMPLE, scheduler=address).text,
        "paths": lambda address: [
            link.to_json() for link in paths.explain_paths(model, EXAMPLE, links, scheduler=address)
        ],
    }


def test_local_parts_run_in_order_and_only_when_asked_for():
    seen = []
    results = LOCAL.map(lambda log, part: log.append(part) or -part, range(3), seen)
    assert (next(results), seen) == (0, [0])
    assert list(results) == [-1, -2]


@pytest.mark.parametrize("job", ["predict", "extract", "paths"])
def test_a_cluster_gives_the_local_result(workers, jobs, job):
    before = sum(workers.parts_done().values())
    assert jobs[job](workers.address) == jobs[job](None) != []
    assert sum(workers.parts_done().values()) >= before + 10


def test_parts_go_to_both_workers_and_come_back_in_order(workers):
    def slow(offset, part):
        time.sleep(0.05)
        return offset + part, os.getpid()

    with executor_for(workers.address) as shared:
        sums, processes = zip(*shared.map(slow, range(40), 100), strict=True)
    assert sums == tuple(range(100, 140))
    assert set(processes) == {process.pid for process in workers.processes}


def test_commands_take_the_scheduler(workers, cli, example_run, tmp_path):
    model, rules = example_run / "model.safetensors", tmp_path / "rules.lp"
    fact = predict(model, EXAMPLE, relation="recommend")[0][:3]
    for command in (["predict"], ["paths", "--fact", *fact], ["extract", "-o", rules]):
        before, arguments = workers.parts_done(), [command[0], model, EXAMPLE, *command[1:]]
        status, out, _ = cli(*arguments, "--scheduler", workers.address)
        assert workers.parts_done() != before
        assert (status, out) == (0, cli(*arguments)[1])


def test_an_error_in_a_part_reaches_the_caller(workers):
    def refuse(part):
        raise InputError(f"Not {part}.")

    with pytest.raises(InputError, match="Not 7"), executor_for(workers.address) as shared:
        list(shared.map(refuse, [7]))


@pytest.mark.parametrize("job", ["predict", "extract", "paths"])
def test_a_worker_that_is_killed_at_work_changes_nothing(workers, jobs, job, tmp_path, monkeypatch):
    marker, plain_map, maps = tmp_path / "killed", Cluster.map, []

    def dying_map(self, function, parts, *shared):
        def fatal(*arguments):
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return function(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)

        maps.append(function)
        searching = job == "extract" and len(maps) == 1  # kill while rules are being found
        return plain_map(self, function if searching else fatal, parts, *shared)

    monkeypatch.setattr(Cluster, "map", dying_map)
    assert jobs[job](workers.address) == jobs[job](None)
    assert len(workers.client.nthreads()) == 1
    assert [process.poll() for process in workers.processes].count(-signal.SIGKILL) == 1


def test_a_cluster_without_workers_or_that_goes_away_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "CONNECT_SECONDS", 1)
    empty = Workers(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(executor, "WORKER_SECONDS", 0.1)
        with pytest.raises(ClusterError, match="no worker"), executor_for(empty.address) as shared:
            list(shared.map(abs, [1]))
    closer = threading.Thread(target=lambda: (time.sleep(0.2), empty.close()))
    with pytest.raises(ClusterError, match="was lost"), executor_for(empty.address) as shared:
        closer.start()
        list(shared.map(abs, [1]))
    closer.join()


def test_an_address_without_a_scheduler_is_refused(cli, example_run, monkeypatch):
    monkeypatch.setattr(executor, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        model = example_run / "model.safetensors"
        status, out, err = cli("predict", model, EXAMPLE, "--scheduler", address)
    assert (status, out) == (2, "")
    assert f"No dask scheduler answers at {address}." in err
