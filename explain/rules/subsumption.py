"""A rule subsumes another if a renaming of its variables, merges allowed, makes it a part of it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from kg2rules.encoders.vocabulary import LINKED, Vocabulary
from kg2rules.explain.rules.bodies import CodedRule
from kg2rules.explain.rules.budget import Budget

_WALK = 2  # steps of the walks that rule out most pairs of rules at a glance

_Pairs = dict[int, set[tuple[int, int]]]  # by predicate


def most_general(
    vocabulary: Vocabulary, rules: Iterable[CodedRule], budget: Budget | None = None
) -> list[CodedRule]:
    """The rules that no other subsumes, shortest first. Of equivalent ones, the shortest stays."""
    by_head = defaultdict(list)
    for rule in sorted(set(rules), key=_shortest):
        by_head[rule.head[1]].append(rule)
    parts = (_most_general(vocabulary, some, budget or Budget()) for some in by_head.values())
    return sorted((rule for part in parts for rule in part), key=_shortest)


def _shortest(rule: CodedRule) -> tuple[int, CodedRule]:
    return len(rule.body), rule


def _most_general(
    vocabulary: Vocabulary, ordered: list[CodedRule], budget: Budget
) -> list[CodedRule]:
    facts = [_implied(vocabulary, rule) for rule in ordered]
    walks = [_walks(rule, pairs) for rule, pairs in zip(ordered, facts, strict=True)]
    uses = Counter(walk for some in walks for walk in some)
    by_rarest = defaultdict(list)
    for i, some in enumerate(walks):
        by_rarest[min(some, key=uses.__getitem__)].append(i)

    def subsumes(i: int, j: int) -> bool:
        budget.spend()
        return _maps(ordered[i], ordered[j], facts[j])

    return [
        rule
        for j, rule in enumerate(ordered)
        if not any(
            i != j and walks[i] <= walks[j] and subsumes(i, j) and (i < j or not subsumes(j, i))
            for walk in walks[j]
            for i in by_rarest.get(walk, ())
        )
    ]


def _implied(vocabulary: Vocabulary, rule: CodedRule) -> _Pairs:
    """The body's atoms, with the links and properties that they imply."""
    pairs: _Pairs = defaultdict(set)
    for s, p, o in rule.body:
        pairs[p].add((s, o))
        if p < len(vocabulary.relations):
            pairs[LINKED] |= {(s, o), (o, s)}
        else:
            pairs[int(vocabulary.implied[p])].add((s, o))
    return pairs


def _walks(rule: CodedRule, pairs: _Pairs) -> frozenset[Hashable]:
    """Short walks from the head's variables, and which end at one. Subsumption keeps them all."""
    x, p, y = rule.head
    steps = defaultdict(list)
    for q, atoms in pairs.items():
        for s, o in atoms:
            steps[s].append((2 * q, o))
            if q != LINKED:
                steps[o].append((2 * q + 1, s))
    found: set[Hashable] = set()
    ends: set[tuple[tuple[int, ...], int]] = {((p, 0), x), ((p, 1), y)}
    for length in range(_WALK + 1):
        if length:
            ends = {((*walk, step), o) for walk, s in ends for step, o in steps[s]}
        found.update(walk for walk, _ in ends)
        found.update((walk, i) for walk, s in ends for i, v in enumerate((x, y)) if s == v)
    return frozenset(found)


def _maps(general: CodedRule, special: CodedRule, facts: _Pairs) -> bool:
    """Whether a homomorphism takes head to head and body into body; predicates of heads aside."""
    anything = {v for s, _, o in special.body for v in (s, o)}
    values = {v: anything for s, _, o in general.body for v in (s, o)}
    (x, _, y), (a, _, b) = general.head, special.head
    return (x != y or a == b) and _solvable(general, facts, values | {x: {a}, y: {b}})


def _solvable(rule: CodedRule, facts: _Pairs, values: dict[int, set[int]]) -> bool:
    """Narrow each variable's values until all atoms agree, and then try those of one variable."""
    narrowed = True
    while narrowed:
        narrowed = False
        for s, p, o in rule.body:
            firsts, seconds = values[s], values[o]
            fit = [
                (a, b)
                for a, b in facts.get(p, ())
                if a in firsts and b in seconds and (s != o or a == b)
            ]
            if not fit:
                return False
            values[s], values[o] = map(set, zip(*fit, strict=True))
            narrowed |= len(values[s]) < len(firsts) or len(values[o]) < len(seconds)
    free = next((v for v, some in values.items() if len(some) > 1), None)
    return free is None or any(_solvable(rule, facts, values | {free: {a}}) for a in values[free])
