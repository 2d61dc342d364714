"""Runs an engine in a process of its own: nothing else can stop clingo while it grounds."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module

from kg2rules.datalog.engines.limits import Limits
from kg2rules.datalog.syntax import Row, Rule
from kg2rules.errors import Kg2RulesError

_OUT_OF_MEMORY = 3  # the child's exit status


def evaluate(
    engine: str,
    rules: Sequence[Rule],
    facts: Mapping[str, Iterable[Row]],
    wanted: Mapping[str, int],
    limits: Limits,
) -> dict[str, set[Row]]:
    """What ``evaluate(rules, facts, wanted)`` of the engine's module returns."""
    task = pickle.dumps(([Rule(rule.head, rule.body) for rule in rules], facts, wanted))
    module = "kg2rules.datalog.engines.child"
    command = [
        sys.executable,
        "-P",
        "-m",
        module,
        engine,
        f"{limits.seconds}",
        f"{limits.megabytes}",
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        child = subprocess.run(
            command, input=task, capture_output=True, timeout=limits.seconds, env=environment
        )
    except subprocess.TimeoutExpired:
        raise limits.out_of_time(engine) from None
    if child.returncode == 0:
        result = pickle.loads(child.stdout)
        if isinstance(result, Kg2RulesError):
            raise result
        return result
    complaint = child.stderr.decode(errors="replace").strip()
    signs = ("MemoryError", "bad_alloc", "allocate memory")
    if child.returncode == _OUT_OF_MEMORY or any(sign in complaint for sign in signs):
        raise limits.out_of_memory(engine)
    reason = complaint.rpartition("\n")[2] or f"exit status {child.returncode}"
    raise Kg2RulesError(f"{engine} failed: {reason}")


def _serve(engine: str, seconds: float, megabytes: int) -> None:
    run = import_module(f"kg2rules.datalog.engines.{engine}").evaluate
    with suppress(ImportError, ValueError):  # not every system can bound a process
        import resource

        signal.alarm(int(seconds) + 5)  # in case the parent is killed
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
    try:
        try:
            result = run(*pickle.load(sys.stdin.buffer))
        except Kg2RulesError as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.flush()
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    os._exit(0)  # without taking millions of objects apart


if __name__ == "__main__":
    _serve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
