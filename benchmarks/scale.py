"""Time and memory on generated graphs with hubs, with one model trained on a small one."""

import multiprocessing
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

import kg2rules
from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from benchmarks.hubs import hub_graph, hub_model, write_hub_graph

# Triples and skew.
CASES = [(100_000, 2), (1_000_000, 2), (10_000_000, 2), (100_000, 3), (1_000_000, 3)]
STAGES = ["read", "predict", "extract", "store", "query"]
GOAL = 'prediction(_,X,"citizenOf",C,_), triple(X,"friend",Y), triple(Y,"citizenOf",C)'


def measure(size: int, skew: int, model: Path) -> Row:
    """One graph. Generating it, working on it and querying it each get a new process."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, spawn.Pool(1, maxtasksperchild=1) as pool:
        folder = Path(name)
        row = pool.apply(write_hub_graph, (folder, size, skew))
        row |= pool.apply(_work, (folder, pool.apply(hub_model, (model,))))
        row |= pool.apply(_query, (folder,))
        held, predicted = (pd.read_table(folder / f"{n}.tsv") for n in ("test", "predictions"))
    right = len(held.merge(predicted))
    return row | {"precision": right / len(predicted), "recall": right / len(held)}


def _work(folder: Path, model_file: Path) -> Row:
    """The steps of ``run`` that grow with the graph, after a small graph has loaded the kernels."""
    from kg2rules.api.extraction import covering_rules
    from kg2rules.api.models import load_mgnn, read_for
    from kg2rules.api.predictions import named
    from kg2rules.datalog.store import Store
    from kg2rules.encoders.tables import PREDICTIONS_HEADER, write_table
    from kg2rules.explain.rules.cover import cover
    from kg2rules.explain.rules.facts import evidence_facts, graph_facts, prediction_facts
    from kg2rules.gnn.answers import new_facts
    from kg2rules.gnn.threads import using_threads

    row: Row = {}
    model, stage = load_mgnn(model_file), partial(_stage, row)
    cutoff = model.calibration.cutoff(model.threshold)
    with using_threads(1):
        kg2rules.extract(model, hub_graph(3000)[0])
        with stage("read"):
            coding = read_for(model, folder / "graph.tsv")
        with stage("predict"):
            scorer = model.on(coding.graph)
            facts, outputs = new_facts(scorer, cutoff)
            found = named(model, coding, facts, outputs)
            write_table(folder / "predictions.tsv", PREDICTIONS_HEADER, found)
        with stage("extract"):
            derivations = cover(model, scorer, facts, cutoff)
            covering_rules(model, derivations, model.threshold).save(folder / "rules.lp")
    graph = scorer.graph
    del scorer
    with stage("store"), Store.create(folder / "store.duckdb", None, None) as store:
        predictions = prediction_facts(coding, facts, model.calibration.per_mille(outputs))
        evidence = evidence_facts(coding, graph, derivations)
        store.replace(graph_facts(coding.graph) | predictions | evidence)
    return row | {
        "triples": len(coding.graph),
        "predictions": len(facts),
        "rules": len(derivations),
    }


def _query(folder: Path) -> Row:
    row: Row = {}
    kg2rules.query(folder / "store.duckdb", "prediction(1,S,P,O,_)")
    with _stage(row, "query"):
        row["answers"] = len(kg2rules.query(folder / "store.duckdb", GOAL))
    return row


@contextmanager
def _stage(row: Row, name: str) -> Iterator[None]:
    """Record the time, and the process's peak memory meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    with stopwatch() as row[name]:
        yield
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    row[name]["megabytes"] = int(peak) // 1024


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, help="keep the model in this file, or use it")
    options = parser.parse_args()
    results = Results("scale", options)
    with tempfile.TemporaryDirectory() as folder:
        model = options.model or Path(folder, "model.safetensors")
        for size, skew in CASES:
            results.measure(f"{size}/{skew}", measure, size, skew, model)

    rows, graphs, costs = results.rows, [], []
    for size, skew in CASES:
        if row := rows.get(f"{size}/{skew}"):
            counts = [f"{row[key]:,}" for key in ("entities", "degree", "predictions", "rules")]
            shares = [f"{row[key]:.3f}" for key in ("precision", "recall")]
            graphs.append([f"{row['triples']:,}", skew, *counts, *shares])
            smaller = rows.get(f"{size // 10}/{skew}", {})
            costs.append([*graphs[-1][:2], *(_cost(row[s], smaller.get(s)) for s in STAGES)])
    header = ["Entities", "Largest degree", "Predictions", "Rules", "Precision", "Recall"]
    write_table("scale.md", "graphs", ["Triples", "Skew", *header], graphs)
    write_table("scale.md", "scale", ["Triples", "Skew", *map(str.title, STAGES)], costs)


def _cost(stage: Row, smaller: Row | None) -> str:
    growth = (
        f" ({stage['cpu_seconds'] / max(smaller['cpu_seconds'], 0.01):.1f}x)" if smaller else ""
    )
    return f"{stage['cpu_seconds']:.2f} s{growth}, {stage['megabytes']:,} MB"


if __name__ == "__main__":
    main()
