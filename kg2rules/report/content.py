"""What all sections of the report read from the store."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import RDF_TYPE, Triple
from kg2rules.encoders.names import WELL_KNOWN, parse_literal
from kg2rules.report.wording import Wording

Item = dict[str, Any]  # what a template shows of one rule, prediction or concept

_LABEL = WELL_KNOWN["rdfs"] + "label"


def select(store: Store, statement: str, *values: object) -> list[tuple]:
    """The rows of an SQL query."""
    with store.reading():
        return store.sql.execute(statement, values).fetchall()


def optional(store: Store, table: str, order: str = "ALL") -> list[tuple]:
    """The rows of a table that only some stores have."""
    return select(store, f"FROM {table} ORDER BY {order}") if table in store.tables else []


def links(store: Store) -> str:
    """SQL for the predictions, and the other links that ``paths`` explained (Pred below 0)."""
    return "(FROM prediction UNION ALL FROM asked)" if "asked" in store.tables else "prediction"


def grouped(rows: Iterable[tuple]) -> defaultdict[Any, list]:
    """The rest of each row, by its first column."""
    groups = defaultdict(list)
    for key, *rest in rows:
        groups[key].append(tuple(rest))
    return groups


def among(column: str, ids: Iterable[int]) -> str:
    """An SQL condition that the column is one of these numbers."""
    return f"{column} IN ({', '.join(map(str, map(int, ids))) or 'NULL'})"


def wording_of(store: Store, predictions: list[int]) -> Wording:
    """Labels for relations, classes, and the entities around these predictions.

    ``rdfs:label`` comes before other properties that give a name, and English before others.
    """
    chosen = among("Pred", predictions)
    rows = select(
        store,
        f"""WITH named AS (
            SELECT unnest([S, P, O]) FROM {links(store)} WHERE {chosen}
            UNION SELECT unnest([S, O]) FROM evidence WHERE {chosen}
            UNION SELECT unnest([S, O]) FROM path_edge JOIN path USING (Path) WHERE {chosen}
            UNION SELECT Entity FROM member JOIN occurrence USING (Occ) JOIN about USING (Graph)
                WHERE {chosen}
            UNION SELECT P FROM triple UNION SELECT P FROM literal UNION SELECT P FROM rule
            UNION SELECT O FROM triple WHERE P = $2)
        SELECT S, arg_min(Value, (P != $1, NOT regexp_matches(Value, '"(@en[-a-z]*)?$'), P, Value))
        FROM literal
        WHERE S IN (FROM named) AND regexp_matches(P, '(^|[/#])(label|prefLabel|name|title)$')
        GROUP BY S""",
        _LABEL,
        RDF_TYPE,
    )
    labels = {term: parsed[0].strip() for term, value in rows if (parsed := parse_literal(value))}
    relations = select(store, "SELECT P FROM triple UNION SELECT P FROM literal")
    return Wording(store.metadata("prefixes", {}), labels, (p for (p,) in relations))


def phrase(fact: Triple, wording: Wording) -> tuple[str, str, str]:
    """A fact as subject, verb and object of a sentence."""
    s, p, o = fact
    if p != RDF_TYPE:
        return wording.entity(s), wording.verb(p), wording.entity(o)
    kind = wording.kind(o)
    return wording.entity(s), "is an" if kind[:1].lower() in "aeio" else "is a", kind
