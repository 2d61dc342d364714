"""The gallery of concepts."""

import re
from collections import Counter
from collections.abc import Iterator

from markupsafe import Markup

from kg2rules.datalog.store import Store
from kg2rules.report.content import Item, grouped, optional, select
from kg2rules.report.svg import Edge, Node, render
from kg2rules.report.wording import Wording, clipped

SHAPES = 3  # shown for a concept
RARE = 50  # per mille; a shape or part below this share is left out, unless it is the first
PARTS = 4  # listed above and below a concept


def concept_names(store: Store) -> dict[int, str]:
    """The readable name of each concept that has one."""
    return {concept: clipped(name) for concept, name in optional(store, "concept_name")}


def plain_relation(store: Store) -> str | None:
    """The relation of most edges in the shapes, if there is one. It is drawn without a label."""
    counts = Counter(relation for _, _, relation, _ in optional(store, "shape_edge"))
    return next((name for name, n in counts.items() if n > 0.6 * counts.total()), None)


def concept_items(store: Store, wording: Wording) -> Iterator[Item]:
    """The concepts that occur, by level, and the most telling first."""
    names, directed = concept_names(store), store.metadata("concepts", {}).get("directed", True)
    shapes = grouped(optional(store, "concept_shape", "Rank"))
    nodes, edges = grouped(optional(store, "shape_node")), grouped(optional(store, "shape_edge"))
    bearings = grouped(optional(store, "concept_bearing", "Share - ShareWithout DESC, Class"))
    composition = optional(store, "concept_part", "Share DESC, Concept, Part")
    parts, plain = grouped(composition), plain_relation(store)
    wholes = grouped((part, whole, share) for whole, part, share in composition)

    def drawing(shape: int) -> Markup:
        if not nodes[shape]:
            return Markup()
        drawn = [
            Edge(
                s,
                "" if p == plain else wording.relation(p),
                o,
                "" if directed else "undirected",
            )
            for s, p, o in edges[shape]
        ]
        labels = {node: _node(label, wording) for node, label in nodes[shape]}
        about = f"{len(labels)} nodes: {', '.join(sorted(label for _, label in nodes[shape]))}"
        return Markup(render(labels, drawn, clipped(about), styled=False))

    def linked(related: list[tuple[int, int]]) -> list[tuple[int, str, int]]:
        return [(other, names.get(other, ""), share) for other, share in _common(related, PARTS)]

    rows = select(
        store,
        """SELECT Concept, Level, count(*), count(DISTINCT Graph) AS graphs,
            graphs / (SELECT count(DISTINCT Graph) FROM occurrence)
        FROM concept JOIN occurrence USING (Concept) GROUP BY 1, 2 ORDER BY graphs DESC, Concept""",
    )
    # The covariance of holding the concept and being in the class that it favours most.
    strength = {
        concept: share * (1 - share) * max((a - b for _, a, b in bearings[concept]), default=0)
        for concept, *_, share in rows
    }
    for concept, level, occurrences, graphs, _ in sorted(
        rows, key=lambda r: (r[1], -strength[r[0]])
    ):
        leaning = [(wording.kind(c), a, b) for c, a, b in bearings[concept][:1] if a > b]
        common = _common([(shape, share) for shape, _, share, _ in shapes[concept]], SHAPES)
        yield {
            "id": concept,
            "level": level,
            "name": names.get(concept, ""),
            "occurrences": occurrences,
            "graphs": graphs,
            "shapes": [(drawing(shape), share) for shape, share in common],
            "strength": strength[concept],
            "bearing": leaning[0] if leaning else None,
            "parts": linked(parts[concept]),
            "wholes": linked(wholes[concept]),
        }


def _node(label: str, wording: Wording) -> Node:
    """A relation with a long path for a name is put in words."""
    short = re.sub(r"(?<!\S)/[^\s,?]{12,}", lambda name: wording.relation(name[0]), label)
    return Node(short, title=clipped(label) if short != label else "")


def _common(shares: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    return shares[:1] + [(item, share) for item, share in shares[1:most] if share >= RARE]
