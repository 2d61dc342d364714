"""Graphs whose links have known true paths: UserItemAttr as released, and two generated kinds."""

import json
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np

from kg2rules.encoders.graph import RDF_TYPE, Graph, Triple
from kg2rules.encoders.reading import read_triples

SPLITS = ("train", "valid", "test")
Chain = tuple[Triple, ...]  # facts as the graph has them, in order from a link's subject


@dataclass
class Data:
    """No link is in the graph."""

    graph: Graph
    links: dict[str, list[Triple]]  # by split
    negatives: dict[str, list[Triple]]
    truth: dict[Triple, list[Chain]]


def user_item_attr(folder: Path) -> Data:
    """The PaGE-Link authors' graph, with each node's type as its class."""
    types = [line.split() for line in (folder / "node_types.tsv").read_text().splitlines()]
    classes = [(name, RDF_TYPE, kind) for name, kind in types]
    return Data(
        Graph.from_triples(read_triples(folder / "graph.tsv") + classes),
        {split: read_triples(folder / f"{split}_pos.tsv") for split in SPLITS},
        {split: read_triples(folder / f"{split}_neg.tsv") for split in SPLITS},
        listed_paths(folder / "ground_truth_paths.jsonl"),
    )


def listed_paths(file: Path) -> dict[Triple, list[Chain]]:
    """The paths in one of the authors' files, with reverse relations turned back into facts."""
    lines = (file.parent / "inverse_relations.tsv").read_text().splitlines()
    forward = {reverse: relation for relation, reverse in map(str.split, lines)}
    return {
        (row["head"], row["relation"], row["tail"]): [
            tuple((o, forward[r], s) if r in forward else (s, r, o) for s, r, o in path)
            for path in row["paths"]
        ]
        for row in map(json.loads, file.read_text().splitlines())
    }


def citations(papers: int = 600, max_degree: int = 9, seed: int = 0) -> Data:
    """Authors, papers, references and fields, augmented in the manner of AugCitation.

    Papers lie on a ring of topics, and choose nearby authors, references and fields by their
    popularity. An author likes a paper if a path of three facts joins them on which no entity has
    more than ``max_degree`` facts. The five such paths of least degree are the truth.
    """
    random, facts = np.random.default_rng(seed), []
    topics = random.random(papers)
    for kind, relation, count, each in [
        ("author", "writes", papers // 2, 2),
        ("reference", "cites", papers, 4),
        ("field", "in", papers // 8, 2),
    ]:
        apart = np.abs(topics[:, None] - random.random(count))
        odds = (1 + random.pareto(2, count)) * np.exp(-np.minimum(apart, 1 - apart) * papers / 20)
        for i, row in enumerate(odds):
            for j in random.choice(count, random.integers(1, 2 * each), False, row / row.sum()):
                ends = (f"{kind}{j}", f"paper{i}")[:: 1 if kind == "author" else -1]
                facts.append((ends[0], relation, ends[1]))
    whole = nx.Graph((s, o, {"fact": (s, r, o)}) for s, r, o in facts)
    quiet = nx.Graph(whole.subgraph(v for v in whole if whole.degree[v] <= max_degree))
    authors, works = (sorted(v for v in whole if v.startswith(k)) for k in ("author", "paper"))
    truth: dict[Triple, list[Chain]] = {}
    for author in filter(quiet.has_node, authors):
        unwritten = {*works} & {*quiet} - {*whole[author]}
        walks = nx.all_simple_paths(quiet, author, unwritten, 3)
        for walk in sorted(walks, key=lambda w: (sum(whole.degree[v] for v in w), w)):
            chains = truth.setdefault((author, "likes", walk[-1]), [])
            if len(chains) < 5:
                chains.append(tuple(whole.edges[e]["fact"] for e in nx.utils.pairwise(walk)))
    classes = [(v, RDF_TYPE, v.rstrip("0123456789")) for v in whole]
    pairs = [(a, "likes", p) for a in authors for p in works if not whole.has_edge(a, p)]
    return _split(facts + classes, truth, [pair for pair in pairs if pair not in truth], random)


def decoys(links: int = 150, length: int = 3, seed: int = 0) -> Data:
    """Each link follows from one chain of step0, step1 and so on, through busy entities.

    A decoy of the same length joins its ends through entities of degree 2. Decoys say nothing,
    since as many unlinked pairs have one too.
    """
    random = np.random.default_rng(seed)
    busy, facts = links // 15, []
    for level in range(1, length - 1):
        facts += [(f"mid{level}_{i}", f"step{level}", f"mid{level + 1}_{i}") for i in range(busy)]
    homes = {side: random.integers(busy, size=links) for side in ("source", "target")}
    facts += [(f"source{i}", "step0", f"mid1_{m}") for i, m in enumerate(homes["source"])]
    last = f"mid{length - 1}_"
    facts += [
        (f"{last}{m}", f"step{length - 1}", f"target{i}") for i, m in enumerate(homes["target"])
    ]
    truth: dict[Triple, list[Chain]] = {}
    for s, t in zip(*np.nonzero(homes["source"][:, None] == homes["target"]), strict=True):
        walk = [
            f"source{s}",
            *(f"mid{k}_{homes['source'][s]}" for k in range(1, length)),
            f"target{t}",
        ]
        chain = tuple((walk[k], f"step{k}", walk[k + 1]) for k in range(length))
        truth[walk[0], "likes", walk[-1]] = [chain]
    pairs = [(f"source{s}", "likes", f"target{t}") for s in range(links) for t in range(links)]
    data = _split(facts, truth, [pair for pair in pairs if pair not in truth], random)
    for i, (s, _, t) in enumerate(p for k in SPLITS for p in data.links[k] + data.negatives[k]):
        walk = [s, *(f"decoy{i}_{k}" for k in range(1, length)), t]
        facts += [(walk[k], f"aside{k}", walk[k + 1]) for k in range(length)]
    data.graph = Graph.from_triples(facts)
    return data


def _split(facts: list[Triple], truth: dict, others: list[Triple], random) -> Data:
    """Split 70/10/20, with as many negatives."""

    def parts(rows: list[Triple]) -> dict[str, list[Triple]]:
        chosen = random.permutation(len(rows))[: len(truth)]
        pieces = np.split(chosen, [len(truth) * 7 // 10, len(truth) * 8 // 10])
        return {name: [rows[i] for i in piece] for name, piece in zip(SPLITS, pieces, strict=True)}

    return Data(Graph.from_triples(facts), parts(sorted(truth)), parts(others), truth)
