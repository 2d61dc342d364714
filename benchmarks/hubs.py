"""Seeded graphs of any size, with hubs and planted rules."""

import numpy as np
import pandas as pd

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

    The objects of likes, follows, livesIn and publisher follow a power law, and there are always
    20 countries. So the largest degrees grow with the graph.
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
