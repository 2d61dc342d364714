"""Path explanations: agreement with true paths, faithfulness to the model, and speed."""

from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from benchmarks import paths_baselines as baselines
from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from benchmarks.paths_data import Data, citations, decoys, listed_paths, user_item_attr
from benchmarks.paths_models import AuthorsModel
from benchmarks.paths_scoring import Answer, Judge
from kg2rules.api.paths import explain_paths
from kg2rules.api.training import train
from kg2rules.encoders.graph import Ids, Triple
from kg2rules.encoders.reading import read_graph, read_triples
from kg2rules.explain.paths.adapters import adapt
from kg2rules.explain.paths.explainer import Explainer
from kg2rules.explain.paths.mask import best_paths
from kg2rules.explain.paths.protocol import Subgraph
from kg2rules.explain.paths.results import PathExplanation
from kg2rules.explain.paths.settings import PathSettings
from kg2rules.gnn.metrics import classification_quality
from kg2rules.gnn.settings import Training
from kg2rules.gnn.threads import using_threads

LINKS = 129  # explained on each graph, at most
OURS = {"kg2rules": PathSettings(), "kg2rules, paper settings": PathSettings.paper()}
OURS["kg2rules, length limit 5"] = PathSettings(max_length=baselines.LIMIT)
MODELS = {"MGNN": "mgnn", "R-GCN": "rgcn"}
METHODS = [*OURS, "degree alone", "GNNExplainer-Link", "PGExplainer-Link"]


class Case:
    """A model, and the test links to which it gives a score above one half."""

    def __init__(self, data: Data, model) -> None:
        self.data, self.model = data, model
        self.judge = Judge(adapt(model, data.graph, ["likes"], 2), data.graph)
        self.links = self._accepted("test", LINKS)

    def _accepted(self, split: str, most: int) -> list[Triple]:
        model, links = self.judge.model, []
        for link in self.data.links[split]:
            whole = np.arange(model.graph.size), model.graph.facts, self.judge.code(link)
            if len(links) < most and model.verdict(*whole).score > 0.5:
                links.append(link)
        return links

    def method(self, name: str) -> baselines.Method:
        if name in OURS:
            return partial(self._ours, Explainer(self.judge.model, self.data.graph, OURS[name]))
        if name == "PGExplainer-Link":
            links = list(map(self.judge.code, self._accepted("train", 100)))
            return baselines.pg_explainer(self.judge, self._vectors(), links)
        return (baselines.blind if name == "degree alone" else baselines.gnn_explainer)(self.judge)

    def _ours(self, explainer: Explainer, link: Ids) -> Answer:
        graph, weights = explainer.computation_graph(link), np.zeros((len(self.judge.facts), 2))
        mask = explainer.mask(link, graph)
        weights[graph.rows[: graph.masked]] = expit(mask)
        paths, _ = best_paths(graph, mask, baselines.TOP)
        return Answer([2 * graph.rows[path // 2] + path % 2 for path in paths], weights.ravel())

    def _vectors(self) -> torch.Tensor:
        graph = self.data.graph
        if not isinstance(self.model, AuthorsModel):
            return self.model.on(graph).vectors.float()
        nodes, edges = torch.arange(len(graph.entities)), torch.tensor(graph.edges).long()
        whole = Subgraph(nodes, edges, graph.entities, graph.relations)
        return self.model.encode(whole, torch.ones(len(edges), 2))

    def judged(self, answers: list[Answer]) -> Row:
        rows = [
            self.judge.figures(self.judge.code(link), answer, self.data.truth[link])
            for link, answer in zip(self.links, answers, strict=True)
        ]
        means = {key: round(float(np.mean([row[key] for row in rows])), 4) for key in rows[0]}
        return {"links": len(rows), **means}


def compare(case, name: str) -> Row:
    """Ours is timed through ``explain_paths``, fidelity included. PGExplainer's training is not."""
    case = case()
    explain, links = case.method(name), list(map(case.judge.code, case.links))
    explain(links[0])  # loads the compiled kernels
    with stopwatch() as watch:
        answers = list(map(explain, links))
    if name in OURS:
        with stopwatch() as watch:
            explain_paths(case.model, case.data.graph, case.links, OURS[name])
    return case.judged(answers) | {"ms": round(1000 * watch["cpu_seconds"] / len(links), 1)}


def released(case, folder: Path) -> Row:
    """The paths that the authors' program gave."""
    case, paths = case(), listed_paths(folder / "reference_paths.jsonl")
    judge = case.judge
    return case.judged(
        [Answer([judge.arcs(judge.code(x), p) for p in paths[x]]) for x in case.links]
    )


def reproduced(case, folder: Path) -> Row:
    """The greatest difference from the authors' logits, and the effect of shuffling the weights."""
    case, errors = case(), []
    for line in (folder / "test_logits.tsv").read_text().splitlines()[1:]:
        *link, _, logit = line.split()
        errors.append(abs(case.judge.logit(case.judge.code(link)) - float(logit)))
    graph, shuffled = case.data.graph, AuthorsModel(folder, case.data.graph.entities, seed=0)
    row = {"logits": len(errors), "error": max(errors)}
    for name, settings in list(OURS.items())[:2]:
        results = (explain_paths(m, graph, case.links, settings) for m in (case.model, shuffled))
        pairs = [[[p.edges for p in x.paths] for x in pair] for pair in zip(*results, strict=True)]
        row[name] = {f"changed_{k}": np.mean([a[:k] != b[:k] for a, b in pairs]) for k in (1, 5)}
    return row


def fit(data: Data, model_type: str, seed: int = 0):
    settings = Training(model_type=model_type, seed=seed)
    given = {"examples": data.links["train"], "valid": data.links["valid"]}
    return train(
        data.graph, settings, **given, negatives=data.negatives["valid"], targets=["likes"]
    )


def predictor(data: Data) -> Row:
    """Our R-GCN's test ROC-AUC, for five seeds."""
    aucs = []
    with stopwatch() as watch:
        for seed in range(5):
            model = fit(data, "rgcn", seed)
            judge, scorer = Judge(adapt(model, data.graph, [], 2), data.graph), model.on(data.graph)
            sides = (
                np.array(list(map(judge.code, x["test"]))) for x in (data.links, data.negatives)
            )
            aucs.append(round(classification_quality(*map(scorer.outputs, sides), 0)["roc_auc"], 4))
    return {"roc_auc": aucs, "cpu_seconds": round(watch["cpu_seconds"] / len(aucs), 1)}


def hubs(folder: Path, model_type: str) -> Row:
    """Random test links of FB15k-237, with a briefly trained model of the default shape."""
    graph = read_graph(folder / "train.txt.gz")
    model = train(graph, Training(model_type=model_type, steps=150))
    judge, known = Judge(adapt(model, graph, [], 2), graph), graph.entity_ids.keys()
    test = [link for link in read_triples(folder / "test.txt.gz") if {*link[::2]} <= known]
    links = [test[i] for i in np.random.default_rng(0).permutation(len(test))[:40]]

    def drop(explanation: PathExplanation) -> float:
        link = judge.code(explanation.link)
        paths = [judge.arcs(link, path.edges) for path in explanation.paths]
        return judge.logit(link) - judge.logit(link, paths)

    blind = explain_paths(model, graph, links, PathSettings(steps=0))
    explain_paths(model, graph, links[:1])
    with stopwatch() as watch:
        found = explain_paths(model, graph, links)
    explainer, slowest = Explainer(judge.model, graph, PathSettings()), 0
    degrees = explainer.neighbours.degrees
    for link in sorted(map(judge.code, test), key=lambda x: -degrees[x[[0, 2]]].min())[:5]:
        with stopwatch() as one:
            explainer.explain([link])
        slowest = max(slowest, one["cpu_seconds"])
    both = [
        pair for pair in zip(found, blind, strict=True) if pair[0].paths and not pair[0].against
    ]
    drops = np.mean([list(map(drop, pair)) for pair in both], axis=0).round(2).tolist()
    times = {"ms": round(1000 * watch["cpu_seconds"] / len(links)), "hub_ms": round(1000 * slowest)}
    return {
        "links": len(links),
        "compared": len(both),
        "drop_5": drops[0],
        "blind_drop_5": drops[1],
        **times,
    }


def tables(rows: dict[str, Row]) -> None:
    def cells(row: Row, *keys: str) -> list[str]:
        digits = {"ms": 1, "drop_1": 2, "drop_5": 2}
        return [f"{row[key]:.{digits.get(key, 3)}f}" if key in row else "-" for key in keys]

    def group(prefix: str) -> list[tuple[str, Row]]:
        return [(k.removeprefix(prefix), row) for k, row in rows.items() if k.startswith(prefix)]

    write = partial(write_table, "paths.md")
    header = [
        "Mask AUC",
        "AUC, all relations",
        "Hit at 10",
        "First path true",
        "Drop, 1",
        "Drop, 5",
    ]
    keys = ["auc", "auc_all", "hit_10", "first_true", "drop_1", "drop_5", "ms"]
    for name in ("useritemattr", "citations"):
        body = [[method, *cells(row, *keys)] for method, row in group(f"{name}/")]
        write(name, ["Method", *header, "CPU ms a link"], body)
    body = [
        [*k.split("/"), r["links"], *cells(r, "first_true", "drop_1")] for k, r in group("decoys/")
    ]
    write("decoys", ["Model", "Method", "Links", "First path is the used one", "Drop, 1"], body)
    body = [[k, r["ms"], r["hub_ms"], r["drop_5"], r["blind_drop_5"]] for k, r in group("hubs/")]
    write("hubs", ["Model", "CPU ms a link", "Between hubs", "Drop, 5", "By degree alone"], body)
    body = [
        [k, f"{np.mean(r['roc_auc']):.3f}", f"{min(r['roc_auc']):.3f}", r["cpu_seconds"]]
        for k, r in group("rgcn/")
    ]
    write("rgcn", ["Graph", "Test ROC-AUC, mean of 5 seeds", "Lowest", "CPU s to train"], body)
    row = rows["authors' model"]
    body = [[f"Largest error in the {row['logits']} released logits", f"{row['error']:.0e}"]]
    body += [
        [
            f"Share of links whose first path; top five change with shuffled weights ({name})",
            "; ".join(cells(row[name], "changed_1", "changed_5")),
        ]
        for name in list(OURS)[:2]
    ]
    write("checks", ["Check", "Result"], body)


def main() -> None:
    options = arguments(__doc__).parse_args()
    results, folder = Results("paths", options), options.data / "useritemattr"
    shop, papers = user_item_attr(folder), citations()
    authors = cache(lambda: Case(shop, AuthorsModel(folder, shop.graph.entities)))
    cited = cache(lambda: Case(papers, fit(papers, "rgcn")))
    results.measure("authors' model", reproduced, authors, folder)
    for name in METHODS:
        results.measure(f"useritemattr/{name}", compare, authors, name)
        results.measure(f"citations/{name}", compare, cited, name)
    results.measure("useritemattr/the authors' released paths", released, authors, folder)
    results.measure("rgcn/UserItemAttr", predictor, shop)
    results.measure("rgcn/Citations", predictor, papers)
    for (model, model_type), length in product(MODELS.items(), (2, 3)):
        data = decoys(length=length)
        case = cache(lambda data=data, kind=model_type: Case(data, fit(data, kind)))
        for name in ("kg2rules", "kg2rules, paper settings", "degree alone"):
            results.measure(f"decoys/{model}, paths of {length}/{name}", compare, case, name)
    for name, model_type in MODELS.items():
        results.measure(f"hubs/{name}", hubs, options.data / "fb15k237", model_type)
    tables(results.rows)


if __name__ == "__main__":
    with using_threads(1):
        main()
