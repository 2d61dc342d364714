"""Parts of a graph on which an engine that cannot afford the whole is compared with the model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kg2rules.datalog.learned import LITERAL, TRIPLE
from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import Graph, Ids, Triple
from kg2rules.encoders.vocabulary import CodedGraph
from kg2rules.errors import LimitError
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.verdicts import Case


class Sample(NamedTuple):
    """Input for an engine, and the new facts that it must derive from them."""

    facts: dict[str, set[Triple]]
    wanted: set[Triple]
    entities: int | None = None  # None: the whole graph
    also: Callable[[Sequence[Triple]], np.ndarray] | None = None  # which other facts are right


def whole(coding: Coding, predictions: Ids) -> Sample:
    """Everything."""
    return Sample(input_facts(coding.graph), set(coding.names(predictions)))


def input_facts(graph: Graph) -> dict[str, set[Triple]]:
    """What a program reads."""
    return {TRIPLE: set(graph.triples()), LITERAL: set(graph.literal_triples())}


def by_subject(
    coding: Coding, matcher: Matcher, cases: Sequence[Case], predictions: Ids, share: float
) -> Sample:
    """The predictions about some entities, from those entities' facts and the rules' matches.

    Rules derive no more on a part than on the whole. So the part must give all those predictions,
    and nothing that is neither predicted on the whole graph nor in it.
    """
    graph, coded = coding.graph, matcher.graph
    asked = np.bincount(predictions[:, 0], minlength=coded.size)
    cost = 1 + np.bincount(coded.facts[:, 0], minlength=coded.size) + 4 * asked
    budget, luck = (
        share * (cost.sum() - 3 * asked.sum()),
        np.random.default_rng(0).random(len(cost)),
    )
    order = np.lexsort((luck * np.where(asked, 0.25, 1), cost > budget / 4))
    chosen = np.zeros(coded.size, bool)
    chosen[order[: max(1, int(np.searchsorted(np.cumsum(cost[order]), budget)))]] = True
    left = wanted = predictions[chosen[predictions[:, 0]]]
    rows: list[Ids] = [np.empty(0, np.int64)]
    for rule, distinct, _ in cases:
        if len(only := left[left[:, 1] == rule.head[1]]):
            with suppress(LimitError):
                matches = matcher.derive(rule, only, distinct=distinct)
                rows.append(matches.rows.ravel())
                left = left[~CodedGraph(coded.size, matches.heads).holds(left)]
    evidence = coded.facts[np.unique(np.concatenate(rows))]
    facts = input_facts(_around(graph, chosen, np.unique(wanted[:, ::2])))
    valued = evidence[:, 1] >= coding.vocabulary.heads
    facts[TRIPLE].update(coding.names(evidence[~valued]))
    facts[LITERAL].update(coding.names(evidence[valued]))

    def also(triples: Sequence[Triple]) -> np.ndarray:
        found = coding.code(triples)
        return coded.holds(found) | CodedGraph(coded.size, predictions).holds(found)

    return Sample(facts, set(coding.names(wanted)), int(chosen.sum()), also)


def _around(graph: Graph, subjects: np.ndarray, mentioned: Ids) -> Graph:
    """The triples of the subjects (a mask), and for each mentioned entity some that name it."""

    def kept(rows: Ids, *columns: int) -> Ids:
        keep = subjects[rows[:, 0]]
        for column in columns:
            one = np.full(len(subjects), -1)
            one[rows[:, column]] = np.arange(len(rows))
            keep[one[mentioned][one[mentioned] >= 0]] = True
        return rows[keep]

    parts = kept(graph.edges, 0, 2), kept(graph.types, 0), kept(graph.literals, 0)
    return replace(graph, edges=parts[0], types=parts[1], literals=parts[2])


def neighbourhood(graph: Graph, starts: Ids, size: int) -> Graph:
    """The triples among the first ``size`` entities of a breadth-first search from each start."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    count, (s, _, o) = len(graph.entities), graph.edges.T
    links = csr_array((np.ones(2 * len(s)), (np.r_[s, o], np.r_[o, s])), (count, count))
    chosen, left = np.zeros(count, bool), size
    for start in np.r_[starts[:size], np.arange(min(count, size))]:
        if left and not chosen[start]:
            found = breadth_first_order(links, start, return_predecessors=False)[:left]
            chosen[found], left = True, left - len(found)
    part = replace(
        graph,
        edges=graph.edges[chosen[s] & chosen[o]],
        types=graph.types[chosen[graph.types[:, 0]]],
        literals=graph.literals[chosen[graph.literals[:, 0]]],
    )
    return Graph.from_triples(part.triples(), part.literal_triples())
