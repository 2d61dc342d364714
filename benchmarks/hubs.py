"""Seeded graphs of any size, with hubs and planted rules."""

from pathlib import Path

import numpy as np
import pandas as pd

import kg2rules
from benchmarks.harness import Row

RULES = [
    "recommend(Z,Y2) :- likes(Z,Y1), author(X,Y1), author(X,Y2)",
    "writesFor(X,P) :- author(X,Y), publisher(Y,P)",
    "citizenOf(X,C) :- livesIn(X,T), locatedIn(T,C)",
    "friend(X,Y) :- friend(Y,X)",
]
HELD_OUT = 0.15  # the share of each rule's consequences that is left out of the graph
_TRIPLES_PER_READER = 12.4
_COUNTRIES = 20


def hub_graph(size: int, seed: int = 0, skew: int = 2) -> tuple[pd.DataFrame, pd.DataFrame]:
    """About ``size`` triples, and the consequences of ``RULES`` that they lack.

    The objects of likes, follows, livesIn and publisher follow a power law: of n candidates, the
    first gets the share n ** (-1 / skew). Skew 2 is that of preferential attachment. There are
    always 20 countries, whose degrees grow as fast as the graph.
    """
    rng, readers = np.random.default_rng(seed), round(size / _TRIPLES_PER_READER)
    counts = {"reader": readers, "book": readers, "author": readers // 3, "country": _COUNTRIES}
    counts |= {"town": readers // 10, "publisher": readers // 20}

    def each(kind: str) -> np.ndarray:
        return np.arange(counts[kind])

    def even(kind: str, count: int) -> np.ndarray:
        return rng.integers(counts[kind], size=count)

    def skewed(kind: str, count: int) -> np.ndarray:
        return (counts[kind] * rng.random(count) ** skew).astype(int)

    def table(subjects: np.ndarray, objects: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"s": subjects, "o": objects}).drop_duplicates()

    def inverse(facts: pd.DataFrame) -> pd.DataFrame:
        return facts.rename(columns={"s": "o", "o": "s"})

    def chain(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        joined = first.merge(second, left_on="o", right_on="s")
        return table(joined["s_x"].to_numpy(), joined["o_y"].to_numpy())

    def named(s: str, p: str, o: str, facts: pd.DataFrame) -> pd.DataFrame:
        facts = facts[facts["s"] != facts["o"]] if s == o else facts
        subjects, objects = s + facts["s"].astype(str), o + facts["o"].astype(str)
        return pd.DataFrame({"subject": subjects, "relation": p, "object": objects})

    written = rng.permutation(readers)[: 2 * counts["author"]]
    author = table(each("author").repeat(2), written)
    publisher = table(each("book"), skewed("publisher", readers))
    likes = table(even("reader", 2 * readers), skewed("book", 2 * readers))
    lives_in = table(each("reader"), skewed("town", readers))
    located_in = table(each("town"), even("country", counts["town"]))
    friend = table(even("reader", readers), even("reader", readers))
    follows = table(even("reader", 2 * readers), skewed("reader", 2 * readers))
    given = [
        named("author", "author", "book", author),
        named("book", "publisher", "publisher", publisher),
        named("reader", "likes", "book", likes),
        named("reader", "livesIn", "town", lives_in),
        named("town", "locatedIn", "country", located_in),
        named("reader", "friend", "reader", friend),
        named("reader", "follows", "reader", follows),
    ]
    derived = pd.concat(
        [
            named("reader", "recommend", "book", chain(chain(likes, inverse(author)), author)),
            named("author", "writesFor", "publisher", chain(author, publisher)),
            named("reader", "citizenOf", "country", chain(lives_in, located_in)),
            named("reader", "friend", "reader", inverse(friend)),
        ]
    )
    held = rng.random(len(derived)) < HELD_OUT
    return pd.concat([*given, derived[~held]]), derived[held]


def write_hub_graph(folder: Path, size: int, skew: int = 2) -> Row:
    """Write graph.tsv and the held-out test.tsv, and describe the graph."""
    graph, held = hub_graph(size, skew=skew)
    graph.to_csv(folder / "graph.tsv", sep="\t", index=False)
    had = held.merge(graph[graph["relation"] == "friend"])  # friends who were given both ways
    pd.concat([held, had]).drop_duplicates(keep=False).to_csv(
        folder / "test.tsv", sep="\t", index=False
    )
    degrees = pd.concat([graph["subject"], graph["object"]]).value_counts()
    return {"entities": len(degrees), "degree": int(degrees.max())}


def hub_model(path: Path) -> Path:
    """The file, with a model trained at default settings on another graph of 10,000 triples."""
    if not path.exists():
        kg2rules.train(hub_graph(10_000, seed=1)[0], threads=1).save(path)
    return path
