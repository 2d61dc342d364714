"""Explanations as facts of the store."""

from collections.abc import Iterable

from kg2rules.datalog.store import Store
from kg2rules.datalog.tables import Table
from kg2rules.encoders.graph import Triple
from kg2rules.explain.paths.results import PathExplanation

FIDELITY = Table(
    "path_fidelity",
    "the score with only the prediction's paths, and with them deleted",
    Pred=int,
    Only=int,
    Without=int,
)
NO_PATH = Table("no_path", "why the prediction has no path", Pred=int, Reason=str)
ASKED = Table(
    "asked",
    "a link that was explained, but that the store's rules do not predict; Pred is negative",
    Pred=int,
    S=str,
    P=str,
    O=str,
    Score=int,
)


def write_paths(store: Store, explanations: Iterable[PathExplanation]) -> None:
    """Replace these links' paths, and keep those of others, in one transaction."""
    by_link = {each.link: each for each in explanations if each.score is not None}
    numbers, tables = _number(store, by_link)
    found = {numbers[link]: each for link, each in by_link.items()}

    def kept(name: str, column: int) -> list:
        rows = store.rows(name) if name in store.tables else []
        return [row for row in rows if row[column] not in found]

    paths, fidelity, no_path = kept("path", 1), kept(FIDELITY.name, 0), kept(NO_PATH.name, 0)
    others = {row[0] for row in paths}
    edges: list = [row for row in store.rows("path_edge") if row[0] in others]
    number = max(others, default=0)
    for pred, each in found.items():
        for rank, path in enumerate(each.paths, 1):
            number += 1
            paths.append((number, pred, rank, _per_mille(path.score)))
            edges += [(number, step, *fact) for step, fact in enumerate(path.edges, 1)]
        if each.paths:
            scores = each.score_only_paths, each.score_without_paths
            fidelity.append((pred, *map(_per_mille, scores)))
        else:
            no_path.append((pred, each.reason))
    store.replace(
        tables | {"path": paths, "path_edge": edges, FIDELITY: fidelity, NO_PATH: no_path}
    )


def _number(store: Store, links: dict[Triple, PathExplanation]) -> tuple[dict[Triple, int], dict]:
    """The Pred of each link, and the table that takes in the new ones, if there are any.

    Where the store has rules, ``prediction`` is exactly what they derive, and must stay so.
    """
    columns = [list(column) for column in zip(*links, strict=True)] or [[], [], []]
    asked = store.rows(ASKED.name) if ASKED.name in store.tables else []
    with store.reading():
        predicted = store.sql.execute(
            "SELECT * FROM prediction SEMI JOIN (SELECT unnest(?::TEXT[]) AS S,"
            " unnest(?::TEXT[]) AS P, unnest(?::TEXT[]) AS O) USING (S, P, O)",
            columns,
        ).fetchall()
    numbers: dict = {row[1:4]: row[0] for row in [*asked, *predicted]}
    new = sorted(links.keys() - numbers, key=lambda link: (-_per_mille(links[link].score), link))
    if not new:
        return numbers, {}
    has_rules = store.metadata("program") is not None
    rows = asked if has_rules else store.rows("prediction")
    last = max((abs(int(row[0])) for row in rows), default=0)
    for number, link in enumerate(new, last + 1):
        numbers[link] = -number if has_rules else number
        rows.append((numbers[link], *link, _per_mille(links[link].score)))
    return numbers, {ASKED if has_rules else "prediction": rows}


def _per_mille(score: float | None) -> int:
    return round(1000 * (score or 0))
