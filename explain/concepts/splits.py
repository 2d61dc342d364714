"""Which graphs are learned from, and which are held out."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.source import File
from kg2rules.encoders.text import read_chunks
from kg2rules.errors import InputError
from kg2rules.files import PathLike

_KEYS = [("train",), ("valid", "val", "validation"), ("test",)]


class Split(NamedTuple):
    """Positions of labelled graphs. ``valid`` only sets the size of the class program."""

    train: Ids
    valid: Ids
    test: Ids


def random_split(targets: Ids, seed: int) -> Split:
    """Eight, one and one of every ten labelled graphs, with classes in proportion."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(targets >= 0))
    order = order[np.argsort(targets[order], kind="stable")]
    places = np.arange(len(order)) % 10
    return Split(order[places % 5 != 4], order[places == 4], order[places == 9])


def given_split(source: PathLike | Mapping[str, Any], targets: Ids) -> Split:
    """The split in a mapping or JSON file with the lists train, valid and test."""
    problem = "The split needs three lists, train, valid and test, of graphs counted from 0"
    try:
        text = "" if isinstance(source, Mapping) else "".join(read_chunks(File.of(source)))
        lists = source if isinstance(source, Mapping) else json.loads(text)
        parts = [np.array(next(lists[k] for k in keys if k in lists)) for keys in _KEYS]
    except (ValueError, TypeError, StopIteration, RecursionError):
        raise InputError(f"{problem}.") from None
    if any(part.ndim != 1 or part.dtype.kind not in "iu" or not len(part) for part in parts):
        raise InputError(f"{problem}.")
    every = np.concatenate(parts)
    if every.min() < 0 or every.max() >= len(targets):
        raise InputError(f"{problem} to {len(targets) - 1:,}.")
    if len(np.unique(every)) < len(every) or (targets[every] < 0).any():
        raise InputError("Each graph of the split must have a class, and be listed only once.")
    return Split(*parts)
