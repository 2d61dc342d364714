"""Readable names for concepts, from their commonest shapes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np

from kg2rules.encoders.graphsets.graphset import Kind, is_value
from kg2rules.encoders.names import local_name
from kg2rules.encoders.objects import UNNAMED_RELATION
from kg2rules.explain.concepts.shapes import Occurrences
from kg2rules.gnn.help.alphabet import Alphabet

MAX_PARTS = 3  # named in one name
_ELEMENT = re.compile("[A-Z][a-z]?")


def kind_text(kind: Kind) -> str:
    """A node's tags in short."""
    parts = (tag.partition(" = ") if is_value(tag) else (tag, "", "") for tag in kind)
    return ", ".join(local_name(name) + sign + value[:30] for name, sign, value in parts)


def name_concepts(
    levels: Sequence[Occurrences], kinds: Sequence[Kind], alphabet: Alphabet
) -> list[dict[int, str]]:
    """For each level, distinct names such as ``NO2``, ``C + NO2`` or ``H next to N``."""
    blank = "entity" if alphabet.directed else "node"
    labels = {i: kind_text(kind[:1]) or blank for i, kind in enumerate(kinds)}
    is_chemistry = not alphabet.directed and all(map(_ELEMENT.fullmatch, labels.values()))
    names: list[dict[int, str]] = []
    for level in levels:
        commonest = {
            concept: int(level.ranked(level.concepts == concept)[0][0])
            for concept in np.unique(level.concepts).tolist()
        }
        describe = _formula if is_chemistry and not names else _description
        labels = {c: describe(level, one, labels, alphabet) for c, one in commonest.items()}
        names.append(_told_apart(level, labels, commonest, alphabet))
    return names


def _formula(level: Occurrences, one: int, labels: Mapping[int, str], _: Alphabet) -> str:
    """Elements with their counts, the one with most bonds first."""
    members, lower = level.members(one), level.pooling.lower
    elements = [labels[label] for label in lower.labels[members].tolist()]
    ordered = sorted(zip((-lower.degrees[members]).tolist(), elements, strict=True))
    counts = Counter(element for _, element in ordered)
    formula = "".join(element + str(count) * (count > 1) for element, count in counts.items())
    return formula if nx.is_tree(level.subgraph(one).to_undirected()) else f"{formula} ring"


def _description(
    level: Occurrences, one: int, labels: Mapping[int, str], alphabet: Alphabet
) -> str:
    parts = Counter(labels[i] for i in level.pooling.lower.labels[level.members(one)].tolist())
    if parts.total() == 1:
        return next(iter(parts))
    graph = level.subgraph(one)
    if set(parts) <= {"node", "entity"}:
        name = _structure(graph.to_undirected())
    else:
        name = _listed([_counted(*part) for part in sorted(parts.items())], " + ")
    colours = {colour for *_, found in graph.edges(data="colours") for colour in found}
    relations = sorted({_relation(colour, alphabet) for colour in colours} - {UNNAMED_RELATION})
    return f"{name} via {_listed(relations, ', ')}" if alphabet.directed and relations else name


def _structure(graph: nx.Graph) -> str:
    size, edges = len(graph), graph.number_of_edges()
    largest = max(degree for _, degree in graph.degree)
    if edges == size * (size - 1) // 2:
        return {2: "pair", 3: "triangle"}.get(size, f"{size}-clique")
    if edges == size - 1:
        return f"{size}-{'path' if largest == 2 else 'star' if largest == edges else 'tree'}"
    if largest == 2:
        return f"{size}-cycle"
    known = {"diamond": nx.diamond_graph(), "house": nx.house_graph(), "bull": nx.bull_graph()}
    same = (name for name, shape in known.items() if nx.is_isomorphic(graph, shape))
    return next(same, f"{size} nodes with {edges} edges")


def _told_apart(
    level: Occurrences, plain: Mapping[int, str], commonest: Mapping[int, int], alphabet: Alphabet
) -> dict[int, str]:
    """Namesakes get what sets their surroundings apart; the commonest motif keeps its name."""
    sizes = np.bincount(level.concepts)
    namesakes = defaultdict(list)
    for concept in sorted(plain, key=lambda concept: -sizes[concept]):
        namesakes[plain[concept]].append(concept)
    lead, contexts = _contexts(level, plain, alphabet)
    names: dict[int, str] = {}
    for name, group in namesakes.items():
        totals = sum((contexts[concept] for concept in group), Counter[str]())
        for rank, concept in enumerate(group):
            shares = {text: count / sizes[concept] for text, count in contexts[concept].items()}
            usual = [text for text, share in shares.items() if share > 0.5]
            start = f"{name} {lead}" if usual else f"{name} at times {lead}"
            usual = usual or [text for text, share in shares.items() if share > 0.1]
            usual.sort(key=lambda text: (totals[text] / sizes[group].sum() - shares[text], text))
            options = [start + " and ".join(usual[:n]) for n in (1, 2) if usual]
            if len(group) == 1 or (rank == 0 and level.sizes[commonest[concept]] > 1):
                options.insert(0, name)
            free = (option for option in [*options, name] if option not in names.values())
            names[concept] = next(free, f"{[*options, name][0]} ({rank + 1})")
    return dict(sorted(names.items()))


def _contexts(
    level: Occurrences, plain: Mapping[int, str], alphabet: Alphabet
) -> tuple[str, dict[int, Counter[str]]]:
    """Phrases about surroundings: their first words, and how often each holds for each concept."""
    upper = level.pooling.upper
    nodes, colours, neighbours = upper.arcs
    if alphabet.directed:
        lead, words = "with ", ("", "incoming ")
        nodes, values = np.divmod(np.unique(nodes * alphabet.colours + colours), alphabet.colours)
        texts = {c: words[c % 2] + _relation(c, alphabet) for c in np.unique(values).tolist()}
    elif not alphabet.tags:
        lead, nodes, values = "of degree ", np.arange(len(upper)), np.frexp(upper.degrees)[1]
        spans = {bits: (2**bits // 2, 2**bits - 1) for bits in np.unique(values).tolist()}
        texts = {bits: f"{a}" if a == b else f"{a} to {b}" for bits, (a, b) in spans.items()}
    else:
        lead, kinds = "next to ", sorted(set(plain.values()))
        numbers = np.array([kinds.index(plain.get(c, kinds[0])) for c in range(max(plain) + 1)])
        keys = nodes * len(kinds) + numbers[upper.labels[neighbours]]
        keys, counts = np.unique(keys, return_counts=True)
        nodes, values = keys // len(kinds), counts * len(kinds) + keys % len(kinds)
        pairs = {value: divmod(value, len(kinds)) for value in np.unique(values).tolist()}
        texts = {value: _counted(kinds[kind], count) for value, (count, kind) in pairs.items()}
    contexts = {}
    for concept in plain:
        found, counts = np.unique(values[upper.labels[nodes] == concept], return_counts=True)
        contexts[concept] = Counter(dict(zip(map(texts.__getitem__, found), counts, strict=True)))
    return lead, contexts


def _counted(name: str, count: int) -> str:
    name = f"({name})" if " + " in name else name
    return f"{count} {name}" if count > 1 else name


def _relation(colour: int, alphabet: Alphabet) -> str:
    """The last part of its name, which may be a path as well as an IRI."""
    name = local_name(alphabet.relation(colour))
    return name.rpartition("/")[2] or name


def _listed(items: list[str], separator: str) -> str:
    return separator.join(items[:MAX_PARTS] + ["more"] * (len(items) > MAX_PARTS))
