"""The rules of a store, as sentences and drawings."""

from collections.abc import Iterator

from markupsafe import Markup

from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import literal_text
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import Comparison
from kg2rules.report.content import Item, among, phrase, select
from kg2rules.report.drawing import Views, sketch
from kg2rules.report.svg import render
from kg2rules.report.wording import Wording

MAX_DRAWN = 24  # atoms


def rule_items(store: Store, ids: list[int], wording: Wording) -> Iterator[Item]:
    """These rules, in order."""
    source = f"the program in {store.path}"
    views = Views(parse_program(store.metadata("program", ""), source).rules)
    rows = select(
        store,
        f"""SELECT Rule, Text, Score, Support, Confidence,
            (SELECT count(*) FROM derives WHERE derives.Rule = rule.Rule)
        FROM rule LEFT JOIN rule_quality USING (Rule) WHERE {among("Rule", ids)} ORDER BY Rule""",
    )
    for number, text, score, support, confidence, predictions in rows:
        for rule in parse_program(text, source).rules[:1]:
            head, body = views.facts(rule)
            tests = [test for test in rule.body if isinstance(test, Comparison)]
            conditions = [phrase(fact, wording) for fact in body]
            kinds = {head: "predicted"} | {fact: "rule" for fact in body if fact != head}
            drawing = ""
            if len(body) <= MAX_DRAWN:
                drawing = render(*sketch(kinds, wording), f"Diagram of rule {number}", styled=False)
            yield {
                "id": number,
                "text": text,
                "conditions": [(s, v, "any value" if o == "_" else o) for s, v, o in conditions],
                "tests": [literal_text(test).replace("!=", "\u2260") for test in tests],
                "conclusion": phrase(head, wording),
                "drawing": Markup(drawing),
                "atoms": len(body),
                "score": score,
                "support": support,
                "confidence": confidence,
                "predictions": predictions,
            }
