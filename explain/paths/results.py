"""Explanations of links, as text, JSON and networkx graphs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kg2rules.encoders.graph import Triple
from kg2rules.encoders.names import Prefixes, shorten
from kg2rules.files import PathLike, replacing

if TYPE_CHECKING:
    import networkx as nx


# Makes an SVG document of some facts, a predicted one, and prefixes.
Draw = Callable[[Iterable[Triple], Triple, Prefixes], str]


@dataclass(frozen=True, repr=False)
class Display:
    """How results are shown to people. Drawing is the report's job, so it is handed in."""

    prefixes: Prefixes = field(default_factory=dict)
    draw: Draw | None = None

    def name(self, term: str) -> str:
        """The short form of a name, on one line."""
        return shorten(term, self.prefixes).replace("\n", "\\n")


class _Drawn:
    """For results that have a ``link``, its ``edges`` and a ``display``."""

    def to_svg(self: Any) -> str:
        """A drawing of the facts, with the link dashed."""
        return self.display.draw(self.edges, self.link, self.display.prefixes)

    def save_svg(self, path: PathLike) -> None:
        """Write the drawing to a file."""
        with replacing(path) as temporary:
            temporary.write_text(self.to_svg(), encoding="utf-8")

    def _repr_svg_(self: Any) -> str | None:
        return self.to_svg() if self.edges else None


@dataclass(frozen=True, repr=False)
class Path(_Drawn):
    """A chain of facts from a link's subject to its object."""

    score: float  # 1 / (1 + cost): near 1 if short, heavily weighted and free of hubs
    edges: tuple[Triple, ...]  # as the graph has them, whichever way the path walks them
    entities: tuple[str, ...]  # in the order of walking
    weights: tuple[float, ...]  # the mask on each edge
    link: Triple
    display: Display = field(default_factory=Display, compare=False)

    def __str__(self) -> str:
        words = [self.display.name(self.entities[0])]
        for (_, relation, object_), entity in zip(self.edges, self.entities[1:], strict=True):
            name = self.display.name(relation)
            words += [f"-{name}->" if entity == object_ else f"<-{name}-"]
            words += [self.display.name(entity)]
        return " ".join(words)

    def __repr__(self) -> str:
        return f"<Path {self}>"


@dataclass(frozen=True, repr=False)
class PathExplanation(_Drawn):
    """The paths behind one link. Scores are the model's own, from 0 to 1."""

    subject: str
    relation: str
    object: str
    score: float | None  # on the whole graph, less the link itself; None if a name is unknown
    paths: tuple[Path, ...]  # the best first
    score_only_paths: float | None = None  # on a graph of just these paths
    score_without_paths: float | None = None  # on the whole graph, less these paths
    against: bool = False  # the model rejects the link, and the paths show why
    known: bool = False  # the graph has the link already
    reason: str | None = None  # why there is no path
    mask: Mapping[Triple, float] = field(default_factory=dict)  # the heaviest facts
    display: Display = field(default_factory=Display, compare=False)

    @property
    def link(self) -> Triple:
        """Subject, relation and object."""
        return self.subject, self.relation, self.object

    @property
    def edges(self) -> tuple[Triple, ...]:
        """The distinct facts of all paths."""
        return tuple(dict.fromkeys(fact for path in self.paths for fact in path.edges))

    def __str__(self) -> str:
        names = " ".join(map(self.display.name, self.link))
        lines = [names if self.score is None else f"{names}  (score {self.score:.3f})"]
        if self.known:
            lines.append("  The graph has this fact. It is scored and explained without it.")
        if not self.paths:
            return "\n".join([*lines, f"  No path. {self.reason}"])
        if self.against:
            lines.append("  The model rejects this link. These paths count against it.")
        lines += [f"  {i}. {path.score:.3f}  {path}" for i, path in enumerate(self.paths, 1)]
        these, them = ("these paths", "them") if len(self.paths) > 1 else ("this path", "it")
        lines.append(
            f"  Score with only {these}: {self.score_only_paths:.3f};"
            f" with {them} deleted: {self.score_without_paths:.3f}."
        )
        return "\n".join(lines)

    __repr__ = __str__

    def to_json(self) -> dict[str, Any]:
        """Plain lists and dictionaries, with names in full."""
        plain = ["subject", "relation", "object", "score", "score_only_paths"]
        plain += ["score_without_paths", "against", "known", "reason"]
        paths = [
            {"score": p.score, "edges": list(map(list, p.edges)), "weights": list(p.weights)}
            for p in self.paths
        ]
        return {name: getattr(self, name) for name in plain} | {"paths": paths}

    def to_networkx(self) -> "nx.MultiDiGraph":
        """The paths' facts, each with its ``relation``, ``weight`` and its paths' ``ranks``."""
        import networkx as nx

        graph = nx.MultiDiGraph(link=self.link, score=self.score)
        graph.add_nodes_from([self.subject, self.object])
        for rank, path in enumerate(self.paths, 1):
            for (s, relation, o), weight in zip(path.edges, path.weights, strict=True):
                ranks = graph.get_edge_data(s, o, relation, {}).get("ranks", ())
                graph.add_edge(
                    s, o, relation, relation=relation, weight=weight, ranks=(*ranks, rank)
                )
        return graph
