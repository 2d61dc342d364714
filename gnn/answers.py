"""All the facts that a model adds to a graph."""

import logging
import time
from functools import partial

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import Vocabulary, best_of_each
from kg2rules.errors import LimitError
from kg2rules.executor import LOCAL, Executor
from kg2rules.gnn.predictor import Scorer

_LOG = logging.getLogger(__name__)

MAX_PREDICTIONS = 20_000_000
_PARTS, _LEAST_PART = 256, 500  # so many parts, unless they would have fewer anchors
_CELLS = 8_000_000  # relations times entities that are scored at a time


def new_facts(
    scorer: Scorer, cutoff: int, anchors: Ids | None = None, executor: Executor = LOCAL
) -> tuple[Ids, Ids]:
    """The (N, 3) facts that reach the cutoff and that the graph lacks, and outputs; best first."""
    anchors = np.arange(scorer.graph.size) if anchors is None else anchors
    parts = np.array_split(anchors, min(_PARTS, len(anchors) // _LEAST_PART + 1))
    found, count, reported = [], 0, time.perf_counter()
    for facts, outputs in executor.map(partial(_new_from, cutoff), parts, scorer):
        found.append((facts, outputs))
        _check_count(count := count + len(facts))
        if time.perf_counter() - reported > 5:
            reported = time.perf_counter()
            _LOG.info("Predicting: %d%%", 100 * len(found) / len(parts))
    return best_of_each(*map(np.concatenate, zip(*found, strict=True)))


def _new_from(cutoff: int, scorer: Scorer, anchors: Ids) -> tuple[Ids, Ids]:
    """The new facts found from these anchors. One may come from both of its ends."""
    facts, outputs, count = [np.empty((0, 3), np.int32)], [np.empty(0, np.int32)], 0
    for found, values in scorer.new_reaching(cutoff, anchors):
        facts.append(found.astype(np.int32))
        outputs.append(values.astype(np.int32))
        _check_count(count := count + len(found))
    return np.concatenate(facts), np.concatenate(outputs)


def _check_count(sides: int) -> None:
    if sides > 2 * MAX_PREDICTIONS:
        raise LimitError(f"There are over {MAX_PREDICTIONS:,} predictions. Raise --threshold.")


def answers(
    scorer: Scorer,
    vocabulary: Vocabulary,
    s: int | None,
    among: list[int] | None,
    o: int | None,
    cutoff: int = Scorer.NEVER + 1,
    top: int | None = None,
) -> tuple[Ids, Ids]:
    """The possible facts with this subject, one of these predicates and this object, and outputs.

    None stands for any. Facts that the graph has are left out, and of those that reach the cutoff
    the ``top`` come, best first. Where one end of a relation is asked for, the output is that of
    the given end's side.
    """
    predicates = np.arange(vocabulary.heads) if among is None else np.array(among)
    relations = predicates[predicates < len(vocabulary.relations)]
    members = np.arange(scorer.graph.size) if s is None else np.array([s])
    classes = predicates[len(relations) :] if o is None else relations[:0]
    given = _product(members[:, None], classes, members[:, None])
    if s is not None and o is not None:
        given, relations = _product(s, relations, o), relations[:0]
    facts, outputs = [given], [scorer.outputs(given)]
    size = _CELLS // max(scorer.graph.size, 1) + 1
    for first in range(0, len(relations), size):
        some = relations[first : first + size]
        anchors = np.full(len(some), o if s is None else s)
        table = scorer.candidates(anchors, some, np.full(len(some), int(s is None)))
        least = cutoff
        if top is not None:  # each of the anchor's own facts may take one of the best places
            own = int((scorer.graph.facts[:, 2 if s is None else 0] == anchors[0]).sum())
            place = max(table.size - top - own, 0)
            least = max(least, np.partition(table, place, axis=None)[place])
        row, entity = np.nonzero(table >= least)
        facts.append(_product(anchors[row], some[row], entity)[:, :: -1 if s is None else 1])
        outputs.append(table[row, entity])
    found, values = np.concatenate(facts), np.concatenate(outputs)
    keep = (values >= cutoff) & ~scorer.graph.holds(found)
    found, values = best_of_each(found[keep], values[keep])
    return found[:top], values[:top]


def _product(s: Ids | int, p: Ids, o: Ids | int) -> Ids:
    return np.stack(np.broadcast_arrays(s, p, o), -1).reshape(-1, 3)
