"""The tags and relations that a HELP network knows, and graphs coded in them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kg2rules.encoders.graphsets.graphset import GraphSet, Kind, is_value
from kg2rules.encoders.vocabulary import MIN_VALUE_COUNT
from kg2rules.errors import InputError
from kg2rules.gnn.help.layout import Layout

MAX_TAGS = 256


@dataclass(frozen=True, eq=False)
class CodedSet:
    """Graphs as the network sees them. A node's label is its position in ``kinds``."""

    layout: Layout
    kinds: list[Kind]  # known tags only
    features: np.ndarray  # (kinds, tags) 0 or 1


@dataclass(frozen=True)
class Alphabet:
    """Relation r has colour 2r, and 2r + 1 against its direction. Unknown ones share the last r."""

    tags: tuple[str, ...]
    relations: tuple[str, ...]
    directed: bool

    @classmethod
    def of(cls, graphs: GraphSet) -> "Alphabet":
        """The commonest tags. A value must belong to several entities, so a name is no tag."""
        nodes = graphs.node_kinds.tolist()
        if graphs.overlapping:
            pairs = dict.fromkeys(zip(graphs.node_names, nodes, strict=True))
            held = dict.fromkeys((name, tag) for name, i in pairs for tag in graphs.kinds[i])
            counts = Counter(tag for _, tag in held)
        else:
            counts = Counter(tag for i in nodes for tag in graphs.kinds[i])
        tags = [t for t, n in counts.most_common() if n >= MIN_VALUE_COUNT or not is_value(t)]
        return cls(tuple(sorted(tags[:MAX_TAGS])), tuple(graphs.relations), graphs.directed)

    @property
    def colours(self) -> int:
        """The number of colours."""
        return 2 * len(self.relations) + 2

    def relation(self, colour: int) -> str:
        """The relation of a colour."""
        return self.relations[colour // 2] if colour < self.colours - 2 else "unknown"

    def unknown(self, graphs: GraphSet) -> list[str]:
        """The tags, other than values, and the relations of the graphs that are not known."""
        tags = {tag for kind in graphs.kinds for tag in kind if not is_value(tag)}
        return sorted((tags - set(self.tags)) | (set(graphs.relations) - set(self.relations)))

    def encode(self, graphs: GraphSet) -> CodedSet:
        """Nodes keep their numbers."""
        if self.directed and not graphs.directed:
            raise InputError("The model was trained on directed graphs, and these are undirected.")
        tag_ids = {tag: i for i, tag in enumerate(self.tags)}
        kind_ids: dict[Kind, int] = {}
        known = (tuple(tag for tag in kind if tag in tag_ids) for kind in graphs.kinds)
        labels = np.array([kind_ids.setdefault(kind, len(kind_ids)) for kind in known])
        features = np.zeros((len(kind_ids), len(tag_ids)), np.float32)
        for kind, i in kind_ids.items():
            features[i, [tag_ids[tag] for tag in kind]] = 1
        ids = {name: i for i, name in enumerate(self.relations)}
        colours = np.array([2 * ids.get(name, len(ids)) for name in graphs.relations], np.int64)
        s, p, o = graphs.edges.T
        arcs = np.hstack([[s, colours[p], o], [o, colours[p] + self.directed, s]])
        arcs = arcs.take(np.argsort(arcs[0], kind="stable"), axis=1)
        layout = Layout(graphs.node_graphs, labels[graphs.node_kinds], arcs)
        return CodedSet(layout, list(kind_ids), features)
