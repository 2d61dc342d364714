"""The kernels against plain torch, two threads against one, and the time of each command."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import kg2rules as api
from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from benchmarks.hubs import hub_model, write_hub_graph
from benchmarks.planted import books
from kg2rules.encoders.vocabulary import Vocabulary
from kg2rules.gnn.mgnn import layer, products, propagation, readout
from kg2rules.gnn.mgnn.batches import Batches
from kg2rules.gnn.mgnn.initial import choose_marks, initialise
from kg2rules.gnn.mgnn.network import Network, Shape
from kg2rules.gnn.mgnn.trainer import descend
from kg2rules.gnn.task import Task
from kg2rules.gnn.threads import using_threads

GRAPHS = {split: f"grail/{split}/train.txt" for split in ("WN18RR_v1", "fb237_v1", "fb237_v4")}
GRAPHS["FB15k-237"] = "fb15k237/train.txt.gz"
PATHS = {
    "kernel": (propagation.propagate, products.weighted_sums, 1),
    "plain": (propagation.plain_propagate, products.plain_weighted_sums, 1),
    "two": (propagation.propagate, products.weighted_sums, 2),
}
STEPS, REPEATS = 20, 3
LARGE, TRAINING_STEPS, FACTS = 300_000, 100, 20

Command = tuple[list, Callable[[], object]]  # its arguments, and the same through the API


def step(path: Path) -> Row:
    """Milliseconds for a whole training step on each path: the best of a few runs, taking turns."""
    graph = api.read_graph(path)
    vocabulary = Vocabulary.of(graph)
    task = Task.of(vocabulary, vocabulary.encode(graph), range(vocabulary.heads), seed=0)
    network = Network(Shape("anchored", 32, 1, 3), vocabulary)
    batches = Batches(network, task, 0, None)
    choose_marks(network, task, [])
    runs: dict[str, list[Row]] = {name: [] for name in PATHS}
    for name, (propagate, sums, threads) in [*PATHS.items()] * REPEATS:
        initialise(network, batches.colours, 0)
        with (
            patch.object(layer, "propagate", propagate),
            patch.object(readout, "weighted_sums", sums),
            using_threads(threads),
        ):
            descend(batches, 1, {})
            with stopwatch() as row:
                descend(batches, STEPS, {})
        runs[name].append(row)
    best = {
        name: {clock: round(1000 * min(r[clock] for r in rows) / STEPS, 1) for clock in rows[0]}
        for name, rows in runs.items()
    }
    return best | {"load": round(os.getloadavg()[0], 1)}


@cache
def commands(size: str, folder: Path, hubs: Path) -> dict[str, Command]:
    """Prepare the inputs of one size. ``run`` comes first, as others read what it writes."""
    (folder := folder / size).mkdir()
    test, few, out = folder / "test.tsv", folder / "few.tsv", folder / "out"
    if size == "small":
        graph, model, held = (
            api.EXAMPLE,
            folder / "model.safetensors",
            pd.DataFrame(books().held_out),
        )
        api.train(graph, threads=1).save(model)
    else:
        write_hub_graph(folder, LARGE)
        graph, model, held = folder / "graph.tsv", hub_model(hubs), pd.read_table(test)
    held = held.set_axis(["subject", "relation", "object"], axis=1)
    held.sample(min(len(held), 500), random_state=0).to_csv(test, sep="\t", index=False)
    predictions = api.run(graph, out, model=model, threads=1).predictions
    api.Predictions(predictions[:: len(predictions) // FACTS][:FACTS]).save(few)
    s, p, o, _ = predictions[0]
    rules, store, new, given = (
        out / "rules.lp",
        out / "store.duckdb",
        folder / "new",
        (model, graph),
    )
    goal = "prediction(Pred,S,P,O,_), best_rule(Pred,Rule)"
    return {
        "info": (["info", graph], lambda: api.info(graph)),
        f"train --steps {TRAINING_STEPS}": (
            ["train", graph, "-o", new, "--steps", TRAINING_STEPS],
            lambda: api.train(graph, api.Training(steps=TRAINING_STEPS)).save(new),
        ),
        "predict": (["predict", *given, "-o", new], lambda: api.predict(*given).save(new)),
        "predict --subject": (
            ["predict", *given, "--subject", s],
            lambda: api.predict(*given, subject=s),
        ),
        "evaluate": (["evaluate", *given, "--test", test], lambda: api.evaluate(*given, test)),
        "extract": (["extract", *given, "-o", new], lambda: api.extract(*given).save(new)),
        "check": (["check", model, rules, graph], lambda: api.check(model, rules, graph)),
        "why": (["why", *given, "--fact", s, p, o], lambda: api.why(*given, [(s, p, o)])),
        "paths": (["paths", *given, "--links", few], lambda: api.explain_paths(*given, few)),
        "query": (["query", store, goal], lambda: api.query(store, goal)),
        "report": (["report", store, "-o", new], lambda: api.write_report(store, new)),
        "concepts --store": (
            ["concepts", graph, "--store", store],
            lambda: api.find_concepts(graph, store=store),
        ),
        "run --model": (
            ["run", graph, "--model", model, "-o", out],
            lambda: api.run(graph, out, model=model),
        ),
    }


def command(name: str, size: str, folder: Path, hubs: Path) -> Row:
    """A new process against a call in this one, which has imported and loaded everything."""
    words, call = commands(size, folder, hubs)[name]
    with using_threads(1), stopwatch() as through_api:
        call()
    return {"api": through_api, "cli": _process(words)}


def _process(words: list) -> Row:
    one = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    line = [sys.executable, "-m", "kg2rules", *map(str, words)]
    with stopwatch() as row:
        subprocess.run(line, check=True, capture_output=True, env=os.environ | one)
    return row


NAMES = [
    *(
        "info",
        f"train --steps {TRAINING_STEPS}",
        "predict",
        "predict --subject",
        "evaluate",
        "extract",
    ),
    *("check", "why", "paths", "query", "report", "concepts --store", "run --model"),
]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, help="keep the large graph's model here, or use it")
    options = parser.parse_args()
    results = Results("speed", options)
    for split, file in GRAPHS.items():
        results.measure(f"step/{split}", step, options.data / file)
    results.measure("--help", lambda: min((_process(["--help"]) for _ in range(5)), key=_cpu))
    with tempfile.TemporaryDirectory() as folder:
        hubs = options.model or Path(folder, "hubs.safetensors")
        for size in ("small", "large"):
            for name in NAMES:
                results.measure(f"{size}/{name}", command, name, size, Path(folder), hubs)

    rows, steps = results.rows, []
    for split in GRAPHS:
        if row := rows.get(f"step/{split}"):
            kernel, plain, two = (row[name] for name in PATHS)
            steps.append([split, _cpu(kernel), _cpu(plain), f"{_cpu(plain) / _cpu(kernel):.1f}x"])
            steps[-1] += [f"{kernel['seconds'] / two['seconds']:.2f}x", row["load"]]
    header = ["Graph", "Kernel, CPU ms", "Plain torch, CPU ms", "Speed-up", "Two threads", "Load"]
    write_table("scale.md", "step", header, steps)
    table = [["`--help`", f"{_cpu(rows['--help']):.2f}", "", "", ""]] if "--help" in rows else []
    for name in NAMES:
        found = [rows.get(f"{size}/{name}") for size in ("small", "large")]
        cells = [f"{_cpu(row[way]):.2f}" if row else "" for row in found for way in ("cli", "api")]
        table.append([f"`{name}`", *cells])
    header = ["Command", "Small: command", "Small: API", "Large: command", "Large: API"]
    write_table("scale.md", "commands", header, table)


def _cpu(row: Row) -> float:
    return row["cpu_seconds"]


if __name__ == "__main__":
    main()
