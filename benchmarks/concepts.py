"""HELP and three baselines on five collections of graphs, over three seeds."""

import warnings
from functools import cache
from statistics import mean, stdev

import numpy as np

from benchmarks.concepts_baselines import MODELS, run_baseline
from benchmarks.harness import Results, arguments, stopwatch, write_table
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.graphsets.reading import read_data
from kg2rules.explain.concepts.findings import learn
from kg2rules.explain.concepts.splits import Split, given_split
from kg2rules.gnn.help.training import ConceptSettings
from kg2rules.gnn.threads import using_threads

SEEDS = (1, 2, 3)
BASELINE_SECONDS = 40
# Each collection's file, the motifs to look for, and the paper's figures for HELP.
COLLECTIONS = {
    "Hierarchical": (None, ("house", "5-clique", "triangle"), "99.9 / 100 / 99.8"),
    "Expressivity": (None, (), "100 / 52.3 / 0"),
    "Mutagenicity": ("Mutagenicity.zip", ("NO2", "NH2"), "77.0 / 73.7 / 83.6"),
    "BBBP": ("BBBP.csv", (), "85.0 / 80.8 / 84.8"),
    "REDDIT-BINARY": ("REDDIT-BINARY.zip", (), "88.7 / - / 96.2"),
}


@cache
def load(data, name):
    """The graphs and their split: the authors' for Mutagenicity, or else 80/10/10 at random."""
    file = COLLECTIONS[name][0]
    graphs = read_data(data / "graphs" / file if file else name, Labelling())
    if (listed := data / "graphs" / f"{name}_split.json").exists():
        return graphs, given_split(listed, graphs.targets(graphs.classes))
    order = np.random.default_rng(0).permutation(len(graphs))
    return graphs, Split(*np.split(order, [int(0.8 * len(graphs)), int(0.9 * len(graphs))]))


def run_help(data, name, seed):
    """The time covers training, the concepts of all graphs, their names, and the class program."""
    graphs, split = load(data, name)
    with stopwatch() as times:
        found = learn(graphs, split, ConceptSettings(seed=seed))
    names = {concept.name for concept in found.concepts}
    kept = ("accuracy", "majority", "completeness", "conformity", "agreement", "levels")
    return {
        **{key: value for key, value in found.summary().items() if key in kept},
        "cases": len(found.model.program.cases),
        "motifs": [motif for motif in COLLECTIONS[name][1] if motif in names],
        **times,
    }


def run_other(data, name, seed, method, results):
    """A baseline gets the CPU time that HELP took, within a bound."""
    seconds = min(results.rows[f"{name}/HELP/{seed}"]["cpu_seconds"], BASELINE_SECONDS)
    return run_baseline(method, *load(data, name), seed, seconds)


def percent(rows, key):
    """The mean and, over several seeds, the standard deviation."""
    values = [100 * row[key] for row in rows if row.get(key) is not None]
    spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
    return f"{mean(values):.1f}{spread}" if values else "-"


def average(rows, key, digits=0):
    return f"{mean(row[key] for row in rows):.{digits}f}" if key in rows[0] else "-"


def write_tables(saved):
    main, levels, others = [], [], []
    quality = ("accuracy", "completeness", "conformity")
    for name, (_, motifs, published) in COLLECTIONS.items():
        rows = {
            method: [saved[key] for seed in SEEDS if (key := f"{name}/{method}/{seed}") in saved]
            for method in ("HELP", *MODELS)
        }
        if ours := rows.pop("HELP"):
            seen = [f"{m} {sum(m in row['motifs'] for row in ours)}/{len(ours)}" for m in motifs]
            figures = [percent(ours, key) for key in (*quality, "agreement")]
            main.append([name, *figures, average(ours, "cpu_seconds"), ", ".join(seen), published])
        for level in zip(*(row["levels"] for row in ours), strict=True):
            keys = ("completeness", "completeness_by_nodes", "conformity", "pooled")
            figures = [percent(level, key) for key in keys]
            sizes = average(level, "concepts"), average(level, "mean_size", 2)
            levels.append([name, level[0]["level"], sizes[0], *figures, sizes[1]])
        for method, runs in rows.items():
            if runs:
                figures = [percent(runs, key) for key in quality]
                epochs = runs[0].get("infeasible") or average(runs, "epochs")
                others.append(
                    [name, method, len(runs), *figures, average(runs, "mean_size", 1), epochs]
                )
    titles = [key.title() for key in quality]
    header = ["Data", *titles, "Program agrees", "CPU s", "Motifs, in seeds", "Published"]
    write_table("concepts.md", "concepts", header, main)
    header = [
        "Data",
        "Level",
        "Concepts",
        "Completeness",
        "By nodes",
        "Conformity",
        "Pooled",
        "Size",
    ]
    write_table("concepts.md", "concept-levels", header, levels)
    header = ["Data", "Method", "Seeds", *titles, "Size", "Epochs"]
    write_table("concepts.md", "concept-baselines", header, others)


def main():
    options = arguments(__doc__).parse_args()
    results, data = Results("concepts", options), options.data
    warnings.filterwarnings("ignore", module="torch|sklearn")
    with using_threads(1):
        for seed in SEEDS:
            for name in COLLECTIONS:
                results.measure(f"{name}/HELP/{seed}", run_help, data, name, seed)
        for seed in SEEDS:
            for name in COLLECTIONS:
                for method in MODELS:
                    if "infeasible" not in results.rows.get(f"{name}/{method}/1", ()) or seed == 1:
                        key = f"{name}/{method}/{seed}"
                        results.measure(key, run_other, data, name, seed, method, results)
    write_tables(results.rows)


if __name__ == "__main__":
    main()
