"""Telling true facts from false ones on the MGNN paper's 12 splits, and AIFB's research groups.

A model learns from the training and validation graphs, with the training positives as examples.
The validation negatives, which are few, are repeated to match the positives. Both set the
threshold. All figures are on the test graph, whose entities are new.
"""

from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from kg2rules import Training, evaluate, predict, read_graph, read_triples, train, why
from kg2rules.api.models import load_mgnn
from kg2rules.encoders.coding import UNKNOWN, Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph, Triple
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.explain.rules.budget import Budget
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.minimal import explain
from kg2rules.explain.rules.short import short_rules
from kg2rules.gnn.metrics import classification_quality
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.threads import using_threads

SPLITS = [f"{name}v{i}" for name in ("fb237", "WN18RR", "nell") for i in (1, 2, 3, 4)]
FIGURES = ("precision", "recall", "accuracy", "f1", "average_precision")
STEPS = 200  # of the 12 splits; "defaults" rows train as long as `train` does
SEARCH_SECONDS = 5
PAGE = "classification.md"


def read(data: Path, split: str, *parts: str) -> list[Triple]:
    """The triples of these files of a split."""
    return read_triples([data / "mgnn-splits" / split / f"{part}.tsv.gz" for part in parts])


def validation(data: Path, split: str) -> tuple[list[Triple], list[Triple]]:
    """True facts, and as many false ones."""
    true = read(data, split, "valid_pos")
    return true, list(islice(cycle(read(data, split, "valid_neg")), len(true)))


def network(data: Path, split: str, encoding: str, steps: int | None) -> Row:
    """Train and test one model."""
    graph, examples = (
        read(data, split, "train_graph", "valid_graph"),
        read(data, split, "train_pos"),
    )
    true, false = validation(data, split)
    with stopwatch() as training:
        settings = Training(encoding=encoding, steps=steps)
        model = load_mgnn(train(graph, settings, examples=examples, valid=true, negatives=false))
    test = read_graph(read(data, split, "test_graph"))
    true, false = read(data, split, "test_pos"), read(data, split, "test_neg")
    quality = evaluate(model, test, true, negatives=false)
    return {
        **{name: round(quality[name], 3) for name in FIGURES},
        "cpu_seconds": training["cpu_seconds"],
        **explained(model, test, true + false),
    }


def explained(model: MGNN, graph: Graph, triples: list[Triple]) -> Row:
    """Of the predicted test facts, the shares that sound rules of up to 1, 2 and 3 atoms derive.

    They are exact up to ``exact_atoms``. Beyond, they count the one rule that ``why`` finds.
    """
    cutoff, scorer = model.calibration.cutoff(model.threshold), model.on(graph)
    facts = Coding(model.vocabulary, graph).code(triples)
    facts = facts[(facts != UNKNOWN).all(1)]
    facts = facts[scorer.outputs(facts) >= cutoff]
    if not len(facts):
        return {}
    facts = facts[:: -(-len(facts) // 200)]
    atoms = np.array(
        [len(r.body) for r in explain(model, scorer, facts, np.full(len(facts), cutoff))]
    )
    heads = np.unique(facts[atoms > 1, 1]).tolist()
    short = short_rules(model, cutoff, 2, Budget(SEARCH_SECONDS), scorer.graph, heads)
    matcher = Matcher(model.vocabulary, model.allowed, scorer.graph)
    for rule in short.rules:
        if (longer := (facts[:, 1] == rule.head[1]) & (atoms > len(rule.body))).any():
            derived = CodedGraph(scorer.graph.size, matcher.derive(rule, facts[longer]).heads)
            atoms[longer & derived.holds(facts)] = len(rule.body)
    shares = [round(float(np.mean(atoms <= most)), 2) for most in (1, 2, 3)]
    return {"explained": shares, "exact_atoms": short.atoms}


def frequency(data: Path, split: str) -> Row:
    """A fact's score is how often its relation occurs in training. The graph plays no part."""
    counts = Counter(p for _, p, _ in read(data, split, "train_graph", "train_pos"))

    def outputs(*parts: list[Triple]) -> list[np.ndarray]:
        return [np.array([counts[p] for _, p, _ in part]) for part in parts]

    true, false = outputs(*validation(data, split))
    cutoff = max(np.unique(true), key=lambda c: classification_quality(true, false, c)["f1"])
    true, false = outputs(read(data, split, "test_pos"), read(data, split, "test_neg"))
    quality = classification_quality(true, false, cutoff)
    return {name: round(quality[name], 3) for name in FIGURES}


def aifb(data: Path, encoding: str) -> Row:
    """Each test person gets the group with the highest score. A tie counts as wrong."""
    given, test = (data / "aifb" / f"{part}_types.nt" for part in ("train", "test"))
    graph = read_graph(data / "aifb" / "graph.nt.gz", given)
    groups, people = sorted({o for _, _, o in read_triples(given)}), read_triples(test)
    with stopwatch() as training:
        model = train(graph, Training(encoding=encoding), targets=groups)
    asked = [(person, RDF_TYPE, group) for person, _, _ in people for group in groups]
    scores = np.array([p.score for p in predict(model, graph, triples=asked)]).reshape(
        len(people), -1
    )
    own = scores[np.arange(len(people)), [groups.index(group) for _, _, group in people]]
    right = (scores >= own[:, None]).sum(1) == 1
    rules = [
        r.rule for r in why(model, graph, [p for p, ok in zip(people, right, strict=True) if ok])
    ]
    return {
        "right": int(right.sum()),
        "people": len(people),
        "median_atoms": median(len(rule.body) for rule in rules if rule),
        "commonest_rule": Counter(rule.text for rule in rules if rule).most_common(1)[0][0],
        "cpu_seconds": training["cpu_seconds"],
    }


def _cells(row: Row) -> list[str]:
    shares = [
        f"{'≥ ' * (atoms > row.get('exact_atoms', 0) and share < 1)}{100 * share:.0f}"
        for atoms, share in enumerate(row.get("explained", []), 1)
    ]
    seconds = f"{row['cpu_seconds']:.0f}" if "cpu_seconds" in row else ""
    return [*(f"{row[name]:.3f}" for name in FIGURES), " / ".join(shares), seconds]


def main() -> None:
    """Measure, and write the tables in docs/classification.md."""
    options = arguments(__doc__).parse_args()
    results, encodings = Results("classification", options), ("pairs", "anchored")
    with using_threads(1):
        for encoding in encodings:
            results.measure(
                f"fb237v1/{encoding}, defaults", network, options.data, "fb237v1", encoding, None
            )
        for encoding in ("anchored", "entities"):
            results.measure(f"AIFB/{encoding}", aifb, options.data, encoding)
        for split in SPLITS:
            results.measure(f"{split}/frequency", frequency, options.data, split)
            for encoding in encodings:
                results.measure(
                    f"{split}/{encoding}", network, options.data, split, encoding, STEPS
                )
    rows, methods = results.rows, ["pairs, defaults", "anchored, defaults", *encodings, "frequency"]
    keys = [(split, method) for split in SPLITS for method in methods]
    table = [[*key, *_cells(rows["/".join(key)])] for key in keys if "/".join(key) in rows]
    for method in methods:
        if all(f"{split}/{method}" in rows for split in SPLITS):
            means = {n: mean(rows[f"{split}/{method}"][n] for split in SPLITS) for n in FIGURES}
            table.append(["**mean**", method, *_cells(means)])
    header = ["Split", "Model", "Precision", "Recall", "Accuracy", "F1", "AP"]
    write_table(PAGE, "splits", [*header, "% by 1 / 2 / 3 atoms", "Training, CPU s"], table)
    table = [
        [
            key[5:],
            f"{r['right']} of {r['people']}",
            f"{r['median_atoms']:g}",
            f"`{r['commonest_rule']}`",
            f"{r['cpu_seconds']:.0f}",
        ]
        for key, r in rows.items()
        if key.startswith("AIFB/")
    ]
    header = ["Encoding", "Right group", "Median atoms", "Commonest rule", "Training, CPU s"]
    write_table(PAGE, "aifb", header, table)


if __name__ == "__main__":
    main()
