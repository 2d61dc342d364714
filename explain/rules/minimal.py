"""From a fact to a minimal sound rule that derives it."""

from collections.abc import Callable, Generator, Sequence
from itertools import chain

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.vocabulary import LINKED
from kg2rules.explain.rules.bodies import CodedRule, rule_outputs
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.scorer import MGNNScorer
from kg2rules.gnn.mgnn.trace import witnesses

_BATCH = 256
_GROUPS = 12  # so many edits are weighed one by one; more are tried in groups first

# A search yields rules and is sent their outputs, so that many searches share each forward pass.
Search = Generator[list[CodedRule], Ids, CodedRule]
Edit = tuple[int, int, int]  # in this atom (the head is 0), at this place, put this number


def explain(model: MGNN, scorer: MGNNScorer, facts: Ids, cutoffs: Ids) -> list[CodedRule]:
    """For each fact whose output reaches its cutoff, a rule that derives it and is sound there."""
    rules: list[CodedRule] = []
    for first in range(0, len(facts), _BATCH):
        batch = slice(first, first + _BATCH)
        sufficient = _sufficient(model, scorer, facts[batch], cutoffs[batch])
        rules += generalise(model, sufficient, cutoffs[batch])
    return rules


def _sufficient(model: MGNN, scorer: MGNNScorer, facts: Ids, cutoffs: Ids) -> list[CodedRule]:
    """For each fact, enough of its most telling witnesses to reach the cutoff."""
    found: dict[int, CodedRule] = {}
    for least in (0.02, 0):
        left = [i for i in range(len(facts)) if i not in found]
        ranked = dict(zip(left, witnesses(scorer, facts[left], least), strict=True))
        size = 6
        while left:
            rules = [with_variables(facts[i], scorer.graph.facts[ranked[i][:size]]) for i in left]
            enough = rule_outputs(model, rules) >= cutoffs[left]
            found |= {i: rule for i, rule, ok in zip(left, rules, enough, strict=True) if ok}
            left = [i for i in left if i not in found and size < len(ranked[i])]
            size *= 2
    return [found[i] for i in range(len(facts))]


def with_variables(head: Ids, body: Ids) -> CodedRule:
    """These facts as a rule, in their order, with a variable for each entity."""
    numbers: dict[int, int] = {}
    head_atom, *atoms = [
        (numbers.setdefault(s, len(numbers)), p, numbers.setdefault(o, len(numbers)))
        for s, p, o in [head.tolist(), *body.tolist()]
    ]
    return CodedRule(head_atom, tuple(atoms))


def generalise(model: MGNN, rules: Sequence[CodedRule], cutoffs: Ids) -> list[CodedRule]:
    """Weaken each sound rule until no atom can be dropped or made vaguer, and no join undone."""
    searches = {i: _generalise(model, rule, cutoffs[i]) for i, rule in enumerate(rules)}
    done, answers = list(rules), dict.fromkeys(searches)
    while searches:
        asked = {}
        for i, search in list(searches.items()):
            try:
                asked[i] = search.send(answers[i])  # type: ignore[arg-type]
            except StopIteration as end:
                done[i] = CodedRule.of(*end.value)
                del searches[i]
        outputs = rule_outputs(model, list(chain.from_iterable(asked.values())))
        ends = np.cumsum(list(map(len, asked.values())), dtype=int)
        answers = dict(zip(asked, np.split(outputs, ends)[:-1], strict=True))
    return done


def _generalise(model: MGNN, rule: CodedRule, cutoff: int) -> Search:
    """Weakening makes no needed atom needless: without that atom, the rule is weaker still."""
    positions = list(range(len(rule.body)))[::-1]
    short = yield from _most_edits(lambda dropped: rule.without(*dropped), positions, cutoff)
    relations = len(model.vocabulary.relations)

    def edited(edits: list[Edit]) -> CodedRule:
        atoms = [list(atom) for atom in (short.head, *short.body)]
        for i, place, number in edits:
            atoms[i][place] = number
        head, *body = [(s, p, o if p < relations else s) for s, p, o in atoms]
        return CodedRule(head, tuple(body))

    return (yield from _most_edits(edited, _weakenings(model, short), cutoff))


def _weakenings(model: MGNN, rule: CodedRule) -> list[Edit]:
    """Rename one use of a shared variable; say "linked" for a relation, or a value's property."""
    atoms, relations = (rule.head, *rule.body), len(model.vocabulary.relations)
    uses = [(i, at) for i, a in enumerate(atoms) for at in ((0, 2) if a[1] < relations else (0,))]
    names = [atoms[i][at] for i, at in uses]
    edits = [
        (i, at, max(names) + 1 + n)
        for n, (i, at) in enumerate(uses)
        if names.count(names[n]) > 2 or names[n] in names[:n]
    ]
    for i, (_, p, _) in enumerate(rule.body, 1):
        if 0 <= p < relations and model.network.shape.encoding == "pairs":
            edits.append((i, 1, LINKED))
        elif p >= relations and model.vocabulary.implied[p] != p:
            edits.append((i, 1, int(model.vocabulary.implied[p])))
    return edits


def _most_edits(apply: Callable[[list], CodedRule], edits: list, cutoff: int) -> Search:
    """Make edits that only weaken the rule, the least missed first, until none keeps it sound.

    An edit that fails once fails after further ones too, by monotonicity.
    """
    size = len(edits) // (_GROUPS + 1) + 1
    made: list = []
    groups = [edits[i : i + size] for i in range(0, len(edits), size)]
    while groups:
        outputs = yield [apply(made + group) for group in groups]
        order = np.argsort(-outputs, kind="stable")
        passed = [groups[i] for i in order if outputs[i] >= cutoff]
        failed = [groups[i] for i in order if outputs[i] < cutoff and len(groups[i]) > 1]
        count = min(len(passed), 1)
        if len(passed) > 2:
            counts = sorted({max(2, len(passed) * eighth // 8) for eighth in range(1, 9)})
            outputs = yield [apply(made + list(chain(*passed[:n]))) for n in counts]
            count = [1, *counts][int((outputs >= cutoff).sum())]
        made += chain(*passed[:count])
        groups = passed[count:] + [half for group in failed for half in (group[::2], group[1::2])]
    return apply(made)
