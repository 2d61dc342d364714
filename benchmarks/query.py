"""Whole-process times of questions to a store, beside plain clingo on the same facts.

The large store has FB15k-237's training graph, and generated predictions whose evidence is drawn
at random from that graph: a million facts in all.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from kg2rules.datalog.parser import parse_goal
from kg2rules.datalog.printer import fact_lines, rule_text
from kg2rules.datalog.store import Store
from kg2rules.encoders.reading import read_triples

FACTS, RULES, REPEATS = 1_000_000, 1000, 3
KG2RULES = [sys.executable, "-m", "kg2rules"]

POINT = "prediction(1,S,P,O,Score)"
JOINS = {
    "three atoms, from one entity": (
        'evidence(Pred,Rule,"/m/09c7w0",_,_), prediction(Pred,S,P,O,_), rule(Rule,_,_,Score)'
    ),
    "three atoms, over whole tables": (
        "prediction(Pred,S,_,_,_), evidence(Pred,_,A,_,_), triple(S,P,A)"
    ),
}


@cache
def large_store(data: Path, folder: Path) -> Path:
    """Write store.duckdb, and the same facts as facts.lp."""
    random = np.random.default_rng(0)
    (train,) = (data / "fb15k237").glob("train.*")
    graph = pd.DataFrame(read_triples(train), columns=list("SPO"))
    size = -((len(graph) + RULES - FACTS) // 5)
    ids, rules = np.arange(1, size + 1), random.integers(1, RULES + 1, size)
    guesses = {column: random.choice(graph[column], size) for column in graph}
    matched = graph.iloc[random.integers(len(graph), size=3 * size)].reset_index(drop=True)
    tables = {
        "triple": graph,
        "prediction": {
            "Pred": ids,
            **guesses,
            "Score": np.sort(random.integers(1000, size=size))[::-1],
        },
        "rule": [(i, "p", "", i) for i in range(1, RULES + 1)],
        "derives": {"Rule": rules, "Pred": ids},
        "evidence": matched.assign(Pred=ids.repeat(3), Rule=rules.repeat(3)),
    }
    with Store.create(folder / "store.duckdb", None, None) as store:
        store.replace(tables)
        with open(folder / "facts.lp", "w", encoding="utf-8") as text:
            for name in tables:
                text.writelines(fact_lines(name, store.rows(name)))
    return folder / "store.duckdb"


def timed(command: list, repeats: int = REPEATS) -> tuple[Row, str]:
    """The median times of a process, and its output."""
    runs = []
    for _ in range(repeats):
        with stopwatch() as run:
            result = subprocess.run(command, capture_output=True, text=True, check=True)
        runs.append(run)
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}, result.stdout


def point(folder: Path, example: Path | None) -> Row:
    """A question to the store of the built-in example."""
    if example is None:
        subprocess.run([*KG2RULES, "run", "-o", example := folder / "example"], check=True)
    ours, text = timed([*KG2RULES, "query", example, POINT, "--format", "tsv"], 7)
    return {"goal": POINT, "answers": text.count("\n") - 1, "kg2rules": ours}


def join(data: Path, folder: Path, goal: str) -> Row:
    """The same question to the store and to plain clingo, which must give as many answers."""
    ours, text = timed([*KG2RULES, "query", large_store(data, folder), goal, "--format", "tsv"])
    (question,) = parse_goal(goal).rules
    shown = f"#show {question.head.predicate}/{len(question.head.terms)}."
    (folder / "goal.lp").write_text(rule_text(question) + shown)
    files = [folder / "facts.lp", folder / "goal.lp"]
    theirs, model = timed([sys.executable, "-m", "clingo", *files])
    answers = text.count("\n") - 1
    assert answers == model.count(f"{question.head.predicate}(")
    return {"goal": goal, "answers": answers, "kg2rules": ours, "clingo": theirs}


def main() -> None:
    """Measure, and write the table in docs/queries.md."""
    parser = arguments(__doc__)
    parser.add_argument("--example", type=Path, help="the output of `kg2rules run`, if at hand")
    options = parser.parse_args()
    results = Results("query", options)
    with tempfile.TemporaryDirectory() as scratch:
        results.measure("one prediction of the example", point, Path(scratch), options.example)
        for name, goal in JOINS.items():
            results.measure(name, join, options.data, Path(scratch), goal)
    table = []
    for name, row in results.rows.items():
        ours, theirs = row["kg2rules"], row.get("clingo")
        times = [
            f"{t['seconds']:.2f} ({t['cpu_seconds']:.2f})" if t else "" for t in (ours, theirs)
        ]
        ratios = [f"{theirs[key] / ours[key]:.0f}" for key in ours] if theirs else []
        table.append(
            [name, f"{row['answers']:,}", *times, "{} ({})".format(*ratios) if theirs else ""]
        )
    header = ["Question", "Answers", "`query`, s (CPU s)", "clingo, s (CPU s)", "Ratio"]
    write_table("queries.md", "query", header, table)


if __name__ == "__main__":
    main()
