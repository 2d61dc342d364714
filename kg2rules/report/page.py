"""The report: one HTML page, made from the store alone."""

import base64
import hashlib
import shlex
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
from markupsafe import Markup

from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.report.concepts import concept_items, concept_names, plain_relation
from kg2rules.report.content import Item, among, links, select, wording_of
from kg2rules.report.predictions import prediction_items
from kg2rules.report.rules import rule_items
from kg2rules.report.svg import STYLE
from kg2rules.report.wording import Wording, visible

RULES = 1000  # shown at most
TOP = 500  # predictions shown for their score; others are examples of rules, or have paths
PREDICTIONS = 1500  # shown at most
EXAMPLES = 2  # predictions of each rule
CONCEPTS = 200
BYTES = {"rules": 3_200_000, "predictions": 5_000_000, "concepts": 1_000_000}


def report_html(store: Store) -> str:
    """The page. It makes no requests, and its policy allows no script but its own."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kg2rules.report", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        score=lambda per_mille: f"{per_mille / 1000:.3f}",
        percent=lambda share: f"{share:.0%}",
    )
    rule_ids = [n for (n,) in select(store, f"SELECT Rule FROM rule ORDER BY 1 LIMIT {RULES}")]
    prediction_ids = _chosen_predictions(store, rule_ids)
    wording = wording_of(store, prediction_ids)
    environment.globals.update(store=shlex.quote(store.path.name))
    cards: Any = environment.get_template("cards.html").module

    rules = _fitting("rules", rule_items(store, rule_ids, wording), cards.rule)
    items = prediction_items(store, prediction_ids, wording, concept_names(store))
    shown = {rule["id"] for rule in rules}
    predictions = _fitting("predictions", items, lambda item: cards.prediction(item, shown))
    predictions.sort(key=lambda item: (item["id"] < 0, abs(item["id"])))
    concepts = _fitting("concepts", islice(concept_items(store, wording), CONCEPTS), cards.concept)

    script = _asset("page.js")
    page = environment.get_template("page.html").render(
        style=Markup(_asset("page.css") + STYLE),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        rules=rules,
        predictions=predictions,
        concepts=concepts,
        featured=max(predictions, key=_richness, default=None),
        shown_rules=shown,
        **_overview(store, wording),
    )
    return "\n".join(map(visible, page.split("\n")))


def _chosen_predictions(store: Store, rules: list[int]) -> list[int]:
    """The predictions to show, those that matter most first, in case space runs out."""
    rows = select(
        store,
        f"""WITH wanted(Pred, priority) AS (
            (SELECT Pred, 0 FROM prediction ORDER BY Pred LIMIT 100)
            UNION ALL (SELECT Pred, 1 FROM (SELECT Pred FROM path UNION SELECT Pred FROM about)
                ORDER BY abs(Pred) LIMIT 200)
            UNION ALL (SELECT Pred, 2 FROM prediction ORDER BY Pred LIMIT {TOP})
            UNION ALL SELECT Pred, 2 + row_number() OVER (PARTITION BY Rule ORDER BY Pred) AS n
                FROM derives WHERE {among("Rule", rules)} QUALIFY n <= {2 + EXAMPLES})
        SELECT Pred FROM wanted SEMI JOIN {links(store)} USING (Pred)
        GROUP BY Pred ORDER BY min(priority), Pred LIMIT {PREDICTIONS}""",
    )
    return [number for (number,) in rows]


def _fitting(section: str, items: Iterable[Item], card: Callable[[Item], str]) -> list[Item]:
    """The items, each with its HTML, as far as the section's share of the file goes."""
    kept, left = [], BYTES[section]
    for item in items:
        html = card(item)
        if (left := left - len(visible(html).encode())) < 0:
            break
        kept.append({**item, "html": html})
    return kept


def _richness(prediction: Item) -> tuple:
    """Which prediction makes the best example: all three explanations, and a rule of some size."""
    kinds = bool(prediction["paths"]) + bool(prediction["concepts"])
    legible = len(prediction["drawing"]) < 4500 and "_:" not in "".join(prediction["fact"])
    size = -abs(len(prediction["facts"]) - 3)
    return prediction["id"] > 0, legible, kinds, size, -prediction["id"]


def _overview(store: Store, wording: Wording) -> dict[str, Any]:
    sizes = {name: store.size(name) for name in ("triple", "literal", "prediction", "rule")}
    ((entities, relations, classes, concepts),) = select(
        store,
        """SELECT (SELECT count(*) FROM (SELECT S FROM triple UNION SELECT S FROM literal
                UNION SELECT O FROM triple WHERE P != $1)),
            count(DISTINCT P) FILTER (P != $1), count(DISTINCT O) FILTER (P = $1),
            (SELECT count(DISTINCT Concept) FROM occurrence) FROM triple""",
        RDF_TYPE,
    )
    targets = select(
        store,
        """SELECT P, CASE WHEN P = $1 THEN O END AS C, count(*) AS n FROM prediction
        GROUP BY ALL ORDER BY n DESC, P, C""",
        RDF_TYPE,
    )
    return {
        "sizes": dict(sizes, entity=entities, relation=relations, kind=classes, concept=concepts),
        "targets": [(wording.kind(c) if c else wording.relation(p), n) for p, c, n in targets],
        "validation": store.metadata("validation") or {},
        "check": store.metadata("check"),
        "quality": store.metadata("concepts") or {},
        "model": store.model,
        "about_links": store.size("about") > 0,
        "plain": wording.relation(plain) if (plain := plain_relation(store)) else None,
    }


def _asset(name: str) -> str:
    return files("kg2rules.report").joinpath("templates", name).read_text(encoding="utf-8")
