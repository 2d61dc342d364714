"""Extracting and checking programs, in CPU seconds on one thread, without training and imports."""

import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from kg2rules import Graph, Limits, Training, check, extract, predict, read_graph, train, why
from kg2rules.encoders.graph import Triple
from kg2rules.explain.rules.samples import neighbourhood
from kg2rules.gnn.predictor import Predictor
from kg2rules.gnn.threads import using_threads

LOW, LOWEST = 0.1, 0.01  # thresholds
COMPILED_PREDICTIONS = 200


@cache
def freebase(data: Path) -> tuple[Predictor, Graph]:
    """The default model of fb237_v1, and the graph of new entities."""
    split = data / "grail" / "fb237_v1"
    model = train(split / "train.txt", valid=split / "valid.txt")
    graph = read_graph(data / "grail" / "fb237_v1_ind" / "train.txt")
    why(model, graph, predict(model, graph)[:1])  # loads the compiled kernels
    return model, graph


def family(seed: int) -> list[Triple]:
    """Parents, and nine tenths of the child and grandparent facts that follow."""
    rng = random.Random(seed)
    parent = {child: rng.randrange(max(0, child - 60), child - 10) for child in range(20, 400)}
    follow = [(c, "child", p) for c, p in parent.items()]
    follow += [(parent[p], "grandparent", c) for c, p in parent.items() if p in parent]
    facts = [(p, "parent", c) for c, p in parent.items()]
    facts += [fact for fact in follow if rng.random() < 0.9]
    return [(f"person{s}", p, f"person{o}") for s, p, o in facts]


def covering(data: Path) -> Row:
    """The program for one graph."""
    model, graph = freebase(data)
    with stopwatch() as row:
        rules = extract(model, graph).rules
    atoms = median(len(rule.body) for rule in rules)
    return {**row, "outcome": f"{len(rules):,} rules, with a median of {atoms:g} atoms"}


def checking(data: Path) -> Row:
    """That program in both engines."""
    model, graph = freebase(data)
    rules = extract(model, graph)
    with stopwatch() as row:
        checked = check(model, rules, graph)
    return {**row, "outcome": _agreement(checked.summary())}


def mined(data: Path) -> Row:
    """AnyBURL's rules for the same graph."""
    model, graph = freebase(data)
    with stopwatch() as row:
        checked = check(model, data / "anyburl-rules-fb237_v1.txt", graph, engine="clingo")
    about = checked.summary()
    sound = about["rules"] - about["unsound"] - about["outside"]
    outcome = f"{sound} of {about['rules']} captured, {about['outside']} outside the language"
    return {**row, "outcome": outcome}


def reasons(data: Path) -> Row:
    """A rule and its evidence for each prediction."""
    model, graph = freebase(data)
    facts = predict(model, graph)
    with stopwatch() as row:
        found = why(model, graph, facts)
    each = 1000 * row["cpu_seconds"] / len(found)
    return {**row, "outcome": f"{len(found):,} facts, {each:.1f} ms each"}


def short(data: Path, threshold: float | None, with_graph: bool) -> Row:
    """All rules of at most two atoms, over 180 relations."""
    model, graph = freebase(data)
    with stopwatch() as row:
        rules = extract(model, graph if with_graph else None, max_atoms=2, threshold=threshold)
    share = (
        "" if rules.covered is None else f", which derive {rules.covered:.0%} of the predictions"
    )
    return {**row, "outcome": f"{len(rules.rules):,} rules{share}" + ", partial" * rules.partial}


def compiled(data: Path) -> Row:
    """In clingo, on the first breadth-first part of the graph with enough predictions.

    The threshold is low, so that all weights bear on the outcome, and not just those of lessons.
    """
    model, graph = freebase(data)
    best = np.array([graph.entity_ids[p.subject] for p in predict(model, graph)])
    parts = (neighbourhood(graph, best, size) for size in range(25, len(graph.entities), 25))
    part = next(
        p for p in parts if len(predict(model, p, threshold=LOWEST)) >= COMPILED_PREDICTIONS
    )
    rules = extract(model, compiled=True, threshold=LOWEST)
    with stopwatch() as row:
        checked = check(model, rules, part, limits=Limits(3600, 8192))
    size = f"{len(rules.program.rules):,} rules and weights, on {len(part):,} triples"
    return {**row, "outcome": f"{size}. {_agreement(checked.summary())}"}


def complete(make: Callable[[], tuple[Predictor, Graph]]) -> Row:
    """With the default budget, and then checked on a graph of new entities."""
    model, graph = make()
    with stopwatch() as row:
        rules = extract(model, complete=True)
    atoms = max((len(rule.body) for rule in rules.rules), default=0)
    reach = rules.claim.rpartition("\n")[2].partition(":")[0] if rules.partial else "Complete"
    agreement = _agreement(check(model, rules, graph, engine="clingo").summary())
    return {
        **row,
        "outcome": f"{len(rules.rules):,} rules of up to {atoms} atoms. {reach}. {agreement}",
    }


def _agreement(summary: Row) -> str:
    return "; ".join(
        "{engine}: {missing:,} missing and {extra:,} extra of {compared:,}".format_map(run)
        + " (a sample)" * bool(run["sample"])
        for run in summary["engines"]
    )


def main() -> None:
    """Measure, and write the table in docs/rules-and-guarantees.md."""
    options = arguments(__doc__).parse_args()
    results, data = Results("programs", options), options.data

    def narrow() -> tuple[Predictor, Graph]:
        return train(family(0), Training(layers=2, width=4)), read_graph(family(1))

    def wordnet(width: int | None) -> Callable[[], tuple[Predictor, Graph]]:
        graph, examples, test = (
            data / "mgnn-splits" / "WN18RRv1" / f"{part}.tsv.gz"
            for part in ("train_graph", "train_pos", "test_graph")
        )
        settings = Training(encoding="pairs", width=width)
        return lambda: (train(graph, settings, examples=examples), read_graph(test))

    with using_threads(1):
        results.measure("fb237_v1: `extract`", covering, data)
        results.measure("fb237_v1: `check` of that program", checking, data)
        results.measure("fb237_v1: `check` of AnyBURL's rules", mined, data)
        results.measure("fb237_v1: `why` for every prediction", reasons, data)
        results.measure("fb237_v1: `--max-atoms 2`", short, data, None, False)
        results.measure("fb237_v1: `--max-atoms 2` with the graph", short, data, None, True)
        results.measure(f"fb237_v1: `--max-atoms 2 --threshold {LOW}`", short, data, LOW, False)
        results.measure(f"fb237_v1: `check` of `--compiled --threshold {LOWEST}`", compiled, data)
        results.measure("fb237_v1: `--complete`", complete, lambda: freebase(data))
        results.measure("3 relations, `--layers 2 --width 4`: `--complete`", complete, narrow)
        results.measure("WN18RRv1, `pairs`, `--width 8`: `--complete`", complete, wordnet(8))
        results.measure("WN18RRv1, `pairs`: `--complete`", complete, wordnet(None))
    table = [
        [key, f"{row['cpu_seconds']:.1f}", row["outcome"]] for key, row in results.rows.items()
    ]
    write_table("rules-and-guarantees.md", "programs", ["Task", "CPU s", "Outcome"], table)


if __name__ == "__main__":
    main()
