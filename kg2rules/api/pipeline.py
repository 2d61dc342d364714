"""Everything in one go: model, predictions, rules, check, store and report."""

import logging
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from kg2rules.api.checking import Check, check
from kg2rules.api.extraction import covering_rules
from kg2rules.api.info import info
from kg2rules.api.models import Model, load_mgnn, read_for
from kg2rules.api.paths import explain_top_predictions
from kg2rules.api.predictions import Predictions, named
from kg2rules.api.report import REPORT, write_report
from kg2rules.api.rules import RuleSet
from kg2rules.api.training import train
from kg2rules.datalog.store import STORE, Store
from kg2rules.encoders.graph import Graph
from kg2rules.encoders.reading import Source, read_graph
from kg2rules.explain.concepts.links import add_link_concepts
from kg2rules.explain.rules.cover import cover
from kg2rules.explain.rules.facts import evidence_facts, graph_facts, prediction_facts
from kg2rules.files import PathLike, replacing_all, same_file
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.settings import Training
from kg2rules.gnn.threads import using_threads

_LOG = logging.getLogger(__name__)

EXAMPLE = Path(str(files("kg2rules") / "example" / "books.ttl"))
MODEL, PREDICTIONS, RULES = "model.safetensors", "predictions.tsv", "rules.lp"
CHECKPOINT = "training.checkpoint"


@dataclass(frozen=True)
class Run:
    """What ``run`` found, and the folder with its files."""

    folder: Path
    graph: Graph
    model: MGNN
    predictions: Predictions
    rules: RuleSet
    check: Check

    def __repr__(self) -> str:
        sizes = f"{len(self.predictions):,} predictions, {len(self.rules.rules):,} rules"
        return f"<Run in {self.folder}: {sizes}>"


def run(
    graph: Source = EXAMPLE,
    folder: PathLike = "kg2rules-out",
    *,
    model: Model | None = None,
    settings: Training | None = None,
    threads: int | None = None,
) -> Run:
    """Train (unless a model is given), predict, extract, check and explain.

    The folder's five files are replaced together, once all of them are ready. Until then, a long
    training keeps a checkpoint there, from which the same call goes on.
    """
    settings, names = settings or Training(), [MODEL, PREDICTIONS, RULES, STORE, REPORT]
    inputs, checkpoint = (graph, model), Path(folder, CHECKPOINT)
    obsolete = [f"{STORE}.wal", *[CHECKPOINT] * (model is None)]
    if same_file(Path(folder, MODEL), model):
        names.remove(MODEL)
    with replacing_all(folder, names, inputs, obsolete) as scratch, using_threads(threads):
        given, read = None if model is None else load_mgnn(model), read_graph(graph)
        _LOG.info("Read %s triples about %s entities.", f"{len(read):,}", f"{len(read.entities):,}")
        if Path(folder, STORE).exists():
            _LOG.info("The results in %s will be replaced when the new ones are ready.", folder)
        loaded = given or load_mgnn(train(read, settings, checkpoint=checkpoint))
        loaded.save(scratch / MODEL)

        _LOG.info("Predicting, and extracting the rules.")
        coding, scorer = read_for(loaded, read), loaded.on(read)
        cutoff = loaded.calibration.cutoff(loaded.threshold)
        facts, outputs = new_facts(scorer, cutoff)
        predictions = Predictions(named(loaded, coding, facts, outputs))
        predictions.save(scratch / PREDICTIONS)
        derivations = cover(loaded, scorer, facts, cutoff)
        rules = covering_rules(loaded, derivations, loaded.threshold)
        rules.save(scratch / RULES)

        _LOG.info("Checking the rules with clingo and pyDatalog.")
        checked = check(loaded, scratch / RULES, read, predicted=facts)

        _LOG.info("Finding paths and concepts.")
        with Store.create(scratch / STORE, loaded.fingerprint, read.fingerprint) as store:
            tables = {
                **graph_facts(read),
                **prediction_facts(coding, facts, loaded.calibration.per_mille(outputs)),
                **_rule_facts(rules),
                **evidence_facts(coding, scorer.graph, derivations),
            }
            about = {
                "graph": info(read),
                "validation": loaded.validation,
                "check": checked.summary(),
            }
            store.replace(tables, {"prefixes": dict(read.prefixes), "program": rules.text, **about})
            explain_top_predictions(loaded, read, store, settings.seed)
            add_link_concepts(read, store, settings.seed)
            write_report(store, scratch / REPORT)
    return Run(Path(folder), read, loaded, predictions, rules, checked)


def _rule_facts(rules: RuleSet) -> dict[str, list[tuple]]:
    numbered = list(enumerate(rules.rules, 1))
    return {
        "rule": [(i, r.head[1], r.text, round(1000 * r.score)) for i, r in numbered],
        "rule_quality": [(i, r.support, round(1000 * (r.confidence or 0))) for i, r in numbered],
    }
