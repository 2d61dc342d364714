"""Ranking new entities: the 12 GraIL splits, ILPC-large and FB15k-237."""

import resource
import tempfile
from pathlib import Path
from statistics import mean, median

import kg2rules
from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from benchmarks.inductive_baselines import frequency_mrr, nodepiece

FAMILIES = ("fb237", "WN18RR", "nell")
SPLITS = [f"{family}_v{i}" for family in FAMILIES for i in (1, 2, 3, 4)]
QUICK_SECONDS = 8  # of steps, which leaves the rest of 12 s to counting and calibrating
PAGE = "inductive-completion.md"

# MRR x 1000 in the order of SPLITS. The page gives the sources.
OTHERS = {
    "AnyBURL 23-1, no constants": (379, 470, 413, 395, 711, 685, 353, 645, 682, 390, 420, 347),
    "DRUM (published)": (333, 395, 402, 410, 666, 646, 380, 627, 628, 365, 375, 273),
    "NBFNet (published)": (442, 514, 476, 453, 741, 704, 452, 641, 584, 410, 425, 287),
    "KnowFormer (published)": (466, 532, 494, 480, 752, 709, 467, 646, 827, 465, 478, 378),
}
# The files to train on, to validate on, to predict on, to test on and to filter by.
LARGE = {
    "ILPC-large": (
        "ilpc2022-large",
        "train",
        None,
        "inference",
        "inference_test",
        "inference_validation",
    ),
    "FB15k-237": ("fb15k237", "train", "valid", "train", "test", "valid"),
}


def grail(data: Path, split: str, settings: kg2rules.Training, with_rules: bool) -> Row:
    """Train on one graph; rank, and extract and check the program, on another."""
    old, new = data / "grail" / split, data / "grail" / f"{split}_ind"
    with stopwatch() as row:
        model = kg2rules.train(old / "train.txt", settings, valid=old / "valid.txt", threads=1)
    graph = kg2rules.read_graph(new / "train.txt")
    test = kg2rules.read_triples(new / "valid.txt", new / "test.txt")
    row |= {"mrr": kg2rules.evaluate(model, graph, test)["mrr"], "depth": model.depth}
    if not with_rules:
        return row
    rules, predicted = kg2rules.extract(model, graph), kg2rules.predict(model, graph)
    with tempfile.TemporaryDirectory() as folder:
        rules.save(Path(folder) / "rules.lp")
        passed = kg2rules.check(model, Path(folder) / "rules.lp", graph).passed
    return row | {
        "rules": len(rules.rules),
        "median_atoms": median([len(rule.body) for rule in rules.rules] or [0]),
        "predictions": len(predicted),
        "held_out_found": len({fact[:3] for fact in predicted} & set(test)),
        "held_out": len(set(test)),
        "check": passed,
        "frequency_mrr": frequency_mrr(graph, test),
    }


def nodepiece_at_equal_time(data: Path, split: str, results: Results) -> Row:
    """As many CPU seconds as our default training took."""
    old, new = data / "grail" / split, data / "grail" / f"{split}_ind"
    test = kg2rules.read_triples(new / "valid.txt", new / "test.txt")
    seconds = results.rows[f"default/{split}"]["cpu_seconds"]
    return nodepiece(old / "train.txt", new / "train.txt", test, seconds)


def large(data: Path, name: str, sample: int) -> Row:
    """Train on a large graph, rank an even sample of the test facts, and do the rest of ``run``."""
    folder, *parts = LARGE[name]
    train, valid, graph, test, known = (part and data / folder / f"{part}.txt.gz" for part in parts)
    with stopwatch() as row:
        model = kg2rules.train(train, valid=valid, threads=1)
    facts = kg2rules.read_triples(test)
    found = kg2rules.evaluate(model, graph, facts[:: len(facts) // sample], filter=[test, known])
    with tempfile.TemporaryDirectory() as out, stopwatch() as rest:
        run = kg2rules.run(graph, out, model=model, threads=1)
    users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return row | {
        "mrr": found["mrr"],
        "facts": found["facts"],
        "width": model.network.shape.width,
        "rest": rest,
        "rules": len(run.rules.rules),
        "median_atoms": median([len(rule.body) for rule in run.rules.rules] or [0]),
        "check": run.check.passed,
        "peak_mb": [resource.getrusage(who).ru_maxrss // 1024 for who in users],
    }


def write_tables(rows: dict[str, Row]) -> None:
    """Regenerate the page's tables from the finished rows."""
    ours = {
        "**kg2rules**": ("default", "mrr"),
        f"kg2rules, `--time-limit {QUICK_SECONDS}`": ("quick", "mrr"),
        "NodePiece in PyKEEN, at equal time": ("nodepiece", "mrr"),
        "Relation frequency": ("default", "frequency_mrr"),
    }
    systems = {
        label: [round(1000 * rows[f"{run}/{split}"][key]) for split in SPLITS]
        for label, (run, key) in ours.items()
        if all(f"{run}/{split}" in rows for split in SPLITS)
    }
    table = [
        (label, *(" ".join(map(str, mrr[i : i + 4])) for i in (0, 4, 8)), round(mean(mrr)))
        for label, mrr in (systems | OTHERS).items()
    ]
    write_table(PAGE, "ranking", ("System", "FB15k-237", "WN18RR", "NELL", "Mean"), table)
    table = [
        (
            *(
                split,
                round(row["cpu_seconds"]),
                round(rows.get(f"quick/{split}", {}).get("cpu_seconds", 0)) or "",
            ),
            *(row["depth"], row["rules"], f"{row['median_atoms']:g}", row["predictions"]),
            f"{row['held_out_found'] / max(row['predictions'], 1):.2f}",
            f"{row['held_out_found'] / row['held_out']:.2f}",
            "passes" if row["check"] else "fails",
        )
        for split in SPLITS
        if (row := rows.get(f"default/{split}"))
    ]
    header = (
        "Split,CPU s,With the limit,Depth,Rules,Median atoms,Predictions,Precision,Recall,Check"
    )
    write_table(PAGE, "programs", header.split(","), table)
    table = [
        (
            name,
            *(round(part["cpu_seconds"]) for part in (row, row["rest"])),
            " + ".join(map(str, row["peak_mb"])),
            *(row["rules"], f"{row['median_atoms']:g}", "passes" if row["check"] else "fails"),
            *(row["facts"], f"{row['mrr']:.3f}"),
        )
        for name in LARGE
        if (row := rows.get(f"large/{name}"))
    ]
    header = "Graph,Training,Rest of `run`,Peak MB,Rules,Median atoms,Check,Test facts,MRR"
    write_table(PAGE, "large", header.split(","), table)


def main() -> None:
    """Measure what is missing, and write the tables."""
    parser = arguments(__doc__)
    parser.add_argument("--sample", type=int, default=2000, help="test facts of a large graph")
    options = parser.parse_args()
    results = Results("inductive", options)
    kg2rules.train(kg2rules.EXAMPLE, kg2rules.Training(steps=2))  # load the compiled kernels
    for split in SPLITS:
        results.measure(f"default/{split}", grail, options.data, split, kg2rules.Training(), True)
    quick = kg2rules.Training(time_limit=QUICK_SECONDS)
    for split in SPLITS:
        results.measure(f"quick/{split}", grail, options.data, split, quick, False)
    for split in SPLITS:
        results.measure(f"nodepiece/{split}", nodepiece_at_equal_time, options.data, split, results)
    for name in LARGE:
        results.measure(f"large/{name}", large, options.data, name, options.sample)
    write_tables(results.rows)


if __name__ == "__main__":
    main()
