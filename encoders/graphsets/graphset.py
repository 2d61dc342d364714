"""A collection of labelled graphs as integer arrays."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kg2rules.encoders.graph import Ids, Triple

Kind = tuple[str, ...]  # what a node is: its tags, such as an element or the classes of an entity


@dataclass(frozen=True)
class Member:
    """One graph by name: its nodes with their kinds, and edges between those nodes."""

    name: str
    label: str | None
    nodes: Mapping[str, Kind]
    edges: Sequence[Triple]


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet:
    """Graphs side by side. Nodes are numbered through the whole set, graph after graph."""

    names: list[str]
    labels: list[str | None]  # each graph's class, where it is known
    node_graphs: Ids  # (N,) non-decreasing
    node_names: list[str]
    node_kinds: Ids  # (N,) positions in ``kinds``
    kinds: list[Kind]
    edges: Ids  # (E, 3) node, relation, node; distinct; an undirected edge stands once
    relations: list[str]
    directed: bool
    skipped: list[str] = field(default_factory=list)  # what could not be read, and why
    prefixes: Mapping[str, str] = field(default_factory=dict)
    overlapping: bool = False  # cut from one graph, so that nodes with one name are one entity
    label: str | None = None  # for neighbourhoods, the property that gave the classes

    @classmethod
    def of(
        cls, members: Iterable[Member], directed: bool, prefixes: Mapping[str, str] | None = None
    ) -> "GraphSet":
        """The set of these graphs, in order. Graphs without nodes are listed as skipped."""
        members = list(members)
        skipped = [f"{member.name}: no nodes" for member in members if not member.nodes]
        members = [member for member in members if member.nodes]
        kinds = sorted({kind for member in members for kind in member.nodes.values()})
        relations = sorted({edge[1] for member in members for edge in member.edges})
        kind_ids = {kind: i for i, kind in enumerate(kinds)}
        relation_ids = {name: i for i, name in enumerate(relations)}
        node_names: list[str] = []
        edges = []
        for member in members:
            ids = {name: i for i, name in enumerate(member.nodes, len(node_names))}
            node_names += member.nodes
            edges += [(ids[s], relation_ids[p], ids[o]) for s, p, o in member.edges]
        return cls(
            [member.name for member in members],
            [member.label for member in members],
            np.repeat(np.arange(len(members)), [len(member.nodes) for member in members]),
            node_names,
            np.array([kind_ids[kind] for m in members for kind in m.nodes.values()], np.int64),
            kinds,
            distinct_edges(np.array(edges, np.int64).reshape(-1, 3), directed),
            relations,
            directed,
            skipped,
            prefixes or {},
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<GraphSet of {len(self):,} graphs and {len(self.node_graphs):,} nodes>"

    @cached_property
    def classes(self) -> list[str]:
        """The distinct labels, sorted."""
        return sorted({label for label in self.labels if label is not None})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the graphs, without their labels."""
        digest = hashlib.sha256(json.dumps([self.names, self.kinds, self.relations]).encode())
        for numbers in (self.node_graphs, self.node_kinds, self.edges):
            digest.update(numbers.astype("<i8").tobytes())
        return digest.hexdigest()

    def targets(self, classes: Sequence[str]) -> Ids:
        """(G,) each graph's position in ``classes``, or -1."""
        ids = dict[str | None, int](zip(classes, range(len(classes)), strict=True))
        return np.array([ids.get(label, -1) for label in self.labels], np.int64)


def value_tag(attribute: str, value: str) -> str:
    """The tag of a node that has this value."""
    return f"{attribute} = {value}"


def is_value(tag: str) -> bool:
    """Whether ``value_tag`` made the tag."""
    return " = " in tag


def distinct_names(*columns: Sequence[str | None], size: int) -> list[str]:
    """The first column that names every graph differently, or else the graphs' numbers."""
    for column in columns:
        if len(names := list(dict.fromkeys(filter(None, column)))) == size:
            return names
    return [str(number) for number in range(1, size + 1)]


def ranges(starts: Ids, chosen: Ids) -> tuple[Ids, Ids, Ids]:
    """The chosen ranges end to end, the range that each item is from, and how far each moved."""
    sizes = starts[chosen + 1] - starts[chosen]
    owners = np.repeat(np.arange(len(chosen)), sizes)
    shifts = starts[chosen] - (np.cumsum(sizes) - sizes)
    return np.arange(len(owners)) + shifts[owners], owners, shifts


def distinct_edges(edges: Ids, directed: bool = True) -> Ids:
    """The distinct rows of (E, 3) edges, sorted. An undirected edge starts at its lower end."""
    if not directed:
        edges = np.where(edges[:, :1] > edges[:, 2:], edges[:, ::-1], edges)
    shape = (edges.max(axis=0, initial=0) + 1).tolist()
    keys = np.sort(np.ravel_multi_index(tuple(edges.T), shape))
    return np.stack(np.unravel_index(keys[np.diff(keys, prepend=-1) != 0], shape), axis=1)
