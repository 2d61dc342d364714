"""Predictions, each with its rule, paths and concepts on one drawing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from markupsafe import Markup

from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import RDF_TYPE, Triple
from kg2rules.report.content import Item, among, grouped, links, optional, phrase, select
from kg2rules.report.drawing import sketch
from kg2rules.report.svg import render
from kg2rules.report.wording import Wording

PATHS = 3  # shown for a prediction
MAX_FACTS = 24  # drawn and listed for a rule
MAX_NODES = 6  # up to which neighbours from the same occurrences of concepts are added


class _Place(NamedTuple):
    """Where an entity lies at one level of concepts."""

    occurrence: int
    concept: int


def prediction_items(
    store: Store, ids: list[int], wording: Wording, concept_names: Mapping[int, str]
) -> Iterator[Item]:
    """These predictions, in the order given."""
    chosen = among("Pred", ids)
    rows = grouped(select(store, f"FROM {links(store)} WHERE {chosen}"))
    fidelity, no_path = (grouped(optional(store, name)) for name in ("path_fidelity", "no_path"))
    rules = grouped(
        select(
            store,
            f"""SELECT Pred, Rule FROM derives JOIN rule USING (Rule) WHERE {chosen}
            ORDER BY Score DESC, Rule""",
        )
    )
    evidence = grouped(select(store, f"FROM evidence WHERE {chosen} ORDER BY rowid"))
    steps = grouped(
        select(
            store,
            f"""SELECT Pred, Rank, Score, S, P, O FROM path JOIN path_edge USING (Path)
            WHERE {chosen} ORDER BY Rank, Step""",
        )
    )
    around = f"about JOIN occurrence USING (Graph) JOIN member USING (Occ) WHERE {chosen}"
    members = grouped(
        select(
            store,
            f"""SELECT Pred, Entity, Occ, Concept FROM (FROM {around}) JOIN concept USING (Concept)
            ORDER BY Level, Occ, Entity""",
        )
    )
    inner = grouped(
        select(
            store,
            f"""WITH near AS (SELECT Pred, Occ, Entity FROM (FROM {around})
                JOIN concept USING (Concept) WHERE Level = 1)
            SELECT DISTINCT a.Pred, S, P, O FROM near a JOIN triple ON a.Entity = S
            JOIN near b ON b.Entity = O AND b.Occ = a.Occ WHERE P != ? ORDER BY ALL""",
            RDF_TYPE,
        )
    )
    for number in ids:
        s, p, o, score = rows[number][0]
        deriving = [rule for (rule,) in rules[number]]
        matches = grouped(evidence[number])
        best = next((rule for rule in deriving if rule in matches), next(iter(deriving), None))
        paths = list(grouped(steps[number]).values())
        routes = [[step[1:] for step in path] for path in paths[:PATHS]]
        places = {
            entity: [_Place(*place) for place in found]
            for entity, found in grouped(members[number]).items()
        }
        kinds = _kinds((s, p, o), matches[best][:MAX_FACTS], routes, inner[number])
        nodes, edges = sketch(kinds, wording)
        concepts: dict[int, list[str]] = {}
        for key, node in nodes.items():
            if found := places.get(key):
                badge = " \u00b7 ".join(f"c{place.concept}" for place in found)
                nodes[key] = node._replace(badge=badge, group=found[0].occurrence)
                for place in found:
                    concepts.setdefault(place.concept, []).append(node.label)
        for i, fact in enumerate(kinds):
            if ranks := [str(n) for n, route in enumerate(routes, 1) if fact in route]:
                edges[i] = edges[i]._replace(mark=",".join(ranks))
        yield {
            "id": number,
            "fact": phrase((s, p, o), wording),
            "names": [wording.short(term) for term in (s, p, o)],
            "score": score,
            "rule": best,
            "rules": deriving,
            "facts": [phrase(fact, wording) for fact in matches[best][:MAX_FACTS]],
            "more_facts": max(0, len(matches[best]) - MAX_FACTS),
            "paths": [
                (path[0][0], [phrase(fact, wording) for fact in route])
                for path, route in zip(paths, routes, strict=False)
            ],
            "more_paths": len(paths) - len(routes),
            "fidelity": next(iter(fidelity[number]), None),
            "no_path": " ".join(reason for (reason,) in no_path[number]),
            "concepts": [(c, concept_names.get(c, ""), concepts[c]) for c in sorted(concepts)],
            "drawing": Markup(render(nodes, edges, f"The facts behind prediction {number}", False)),
        }


def _kinds(
    predicted: Triple, matched: list[Triple], routes: list[list[Triple]], inner: list[Triple]
) -> dict[Triple, str]:
    """The facts to draw, each with its role."""
    kinds = {predicted: "predicted"} | {fact: "rule" for fact in matched if fact != predicted}
    for fact in dict.fromkeys(fact for route in routes for fact in route if fact != predicted):
        kinds[fact] = "rule path" if fact in kinds else "path"
    explained = {term for s, p, o in kinds for term in ((s,) if p == RDF_TYPE else (s, o))}
    drawn = set(explained)
    for s, p, o in inner:
        if len(drawn) < MAX_NODES and {s, o} & explained and not {s, o} <= drawn:
            kinds[s, p, o] = "context"
            drawn |= {s, o}
    return kinds
