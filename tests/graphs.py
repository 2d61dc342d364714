"""A graph that is quick to learn."""

import random

from kg2rules.encoders.tables import PREDICTIONS_HEADER, write_table

STEPS = 100  # enough for a rule of one atom


def mutual(name="person{}".format, relation="friend"):
    """A graph of 100 friendships, of which 6 lack one direction; and those missing facts."""
    people = random.Random(0).sample(range(200), 200)
    pairs = [(name(a), name(b)) for a, b in zip(people[::2], people[1::2], strict=True)]
    back = [(b, relation, a) for a, b in pairs]
    return [(a, relation, b) for a, b in pairs] + back[6:], set(back[:6])


def write_tsv(path, triples):
    write_table(path, PREDICTIONS_HEADER, [(*triple, 1) for triple in triples])
    return path
