"""What a model learns from, and what it is validated on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kg2rules.encoders.coloured import ranges
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import CodedGraph, Vocabulary
from kg2rules.errors import InputError
from kg2rules.gnn.validation import Validation, hold_out

MIN_FACTS = 5
_HUB_DEGREE = 100


@dataclass(frozen=True, eq=False)
class Task:
    """Held-out facts of the graph still carry messages in training, but are never asked for."""

    vocabulary: Vocabulary
    graph: CodedGraph
    positives: Ids  # (P, 3) facts to predict in training
    rows: Ids  # (P,) each one's row in the graph, or -1
    validation: Validation
    validation_graph: CodedGraph  # the graph without the validation facts

    @property
    def known(self) -> CodedGraph:
        """Every fact known to be true. None of them counts as a wrong answer."""
        return self.validation.known

    @cached_property
    def allowed(self) -> np.ndarray:
        """(heads, 2) whether to predict each predicate of two entities, and of one with itself."""
        s, p, o = self.positives.T
        allowed = np.zeros((self.vocabulary.heads, 2), bool)
        allowed[p, 0] = p < len(self.vocabulary.relations)
        allowed[p[s == o], 1] = True
        return allowed

    @cached_property
    def degrees(self) -> Ids:
        """(entities,) how often each is an end of a fact."""
        return np.bincount(self.graph.facts[:, ::2].ravel(), minlength=self.graph.size)

    @cached_property
    def asks_unlinked(self) -> bool:
        """Whether the validation facts were picked to join entities that no other fact joins.

        Then training hides all facts between the two entities that it asks about.
        """

        def linked(facts: Ids) -> tuple[int, int]:
            facts = facts[facts[:, 0] != facts[:, 2]]
            fact, row = self.joining(facts)
            return len(np.unique(fact[(self.graph.facts[row] != facts[fact]).any(1)])), len(facts)

        (usual, every), (found, asked) = linked(self.positives), linked(self.validation.facts)
        return 10 * (found + 1) < usual / max(every, 1) * asked

    def joining(self, facts: Ids) -> tuple[Ids, Ids]:
        """The position of each fact, with each row of the graph that relates its two entities."""
        keys, rows = self._pairs
        asked = _pair_keys(facts)
        firsts = np.searchsorted(keys, asked)
        counts = np.searchsorted(keys, asked, "right") - firsts
        return np.arange(len(facts)).repeat(counts), rows[ranges(firsts, counts)]

    @cached_property
    def _pairs(self) -> tuple[Ids, Ids]:
        rows = np.flatnonzero(self.graph.facts[:, 1] < len(self.vocabulary.relations))
        order = np.argsort(keys := _pair_keys(self.graph.facts[rows]), kind="stable")
        return keys[order], rows[order]

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        graph: CodedGraph,
        targets: Ids,
        seed: int,
        own: bool = True,
        examples: Ids | None = None,
        valid: Ids | None = None,
        negatives: Ids | None = None,
    ) -> "Task":
        """Learn the ``targets`` from the examples and, if ``own``, from the graph's own facts.

        Without ``valid``, a tenth of the examples is held out; without those, of the own facts.
        """
        nothing = np.empty((0, 3), np.int32)
        examples = nothing if examples is None else np.unique(examples, axis=0)
        known = np.r_[graph.facts, examples, nothing if valid is None else valid]
        rows = np.flatnonzero(
            np.isin(graph.facts[:, 1], targets)
            & (own | CodedGraph(graph.size, examples).holds(graph.facts))
        )
        examples = examples[np.isin(examples[:, 1], targets) & ~graph.holds(examples)]
        positives, rows = (
            np.r_[graph.facts[rows], examples],
            np.r_[rows, np.full(len(examples), -1)],
        )
        if len(positives) < MIN_FACTS:
            raise InputError(
                f"Training needs at least {MIN_FACTS} facts to learn from, and there are"
                f" {len(positives)}. Those are triples between entities, and classes; literals"
                " only describe entities."
            )
        if valid is None:
            held = np.zeros(len(positives), bool)
            pool = len(examples) if len(examples) >= MIN_FACTS else len(positives)
            held[-pool:] = hold_out(pool, np.random.default_rng(seed))
            valid = positives[held]
        valid = np.unique(valid[np.isin(valid[:, 1], targets)], axis=0)
        if not len(valid):
            raise InputError("No validation fact is about a predicate that is being learned.")
        hidden = CodedGraph(graph.size, valid)
        asked = ~hidden.holds(positives)
        if not asked.any():
            raise InputError("Every fact to learn from is also a validation fact.")
        validation = Validation(valid, CodedGraph(graph.size, known), negatives)
        return cls(
            vocabulary, graph, positives[asked], rows[asked], validation, graph.without(hidden)
        )

    def part(self, most: int, seed: int) -> "Task":
        """The same task on the neighbourhoods of random entities, with about ``most`` facts.

        A neighbourhood takes in the hubs that it meets, but does not go on through them. The part
        holds out its own validation facts, unless negatives tie it to the given ones.
        """
        s, o = self.graph.facts[:, ::2].T
        size, rng = self.graph.size, np.random.default_rng(seed)
        is_hub = self.degrees > _HUB_DEGREE
        turn = rng.permutation(size).astype(float)
        if self.validation.negatives is not None:  # some of the user's own must be in the part
            turn[np.r_[self.validation.facts[:300, ::2], self.validation.negatives[:300, ::2]]] = 0
        for _ in range(3):
            passed = np.where(is_hub, np.inf, turn + rng.random(size))
            np.minimum.at(turn, s, passed[o])
            np.minimum.at(turn, o, passed[s])
        kept = turn < np.partition(np.maximum(turn[s], turn[o]), most)[most]
        numbers = np.cumsum(kept) - 1

        def inside(facts: Ids) -> Ids:
            facts = facts[kept[facts[:, ::2]].all(1)]
            return np.stack(
                [numbers[facts[:, 0]], facts[:, 1], numbers[facts[:, 2]]], 1, dtype=np.int32
            )

        held, negatives = self.validation.facts, self.validation.negatives
        return Task.of(
            self.vocabulary,
            CodedGraph(int(kept.sum()), inside(self.graph.facts)),
            np.unique(self.positives[:, 1]),
            seed,
            own=False,
            examples=inside(np.r_[self.positives, held[self.graph.holds(held)]]),
            valid=None if negatives is None else inside(held),
            negatives=None if negatives is None else inside(negatives),
        )


def _pair_keys(facts: Ids) -> Ids:
    """The same number for both orders of a fact's entities."""
    s, o = facts[:, ::2].T.astype(np.int64)
    return np.minimum(s, o) << 32 | np.maximum(s, o)
