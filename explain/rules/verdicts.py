"""Whether a model captures rules that someone wrote, and how they fare on a graph."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from kg2rules.datalog.learned import LITERAL
from kg2rules.datalog.syntax import Atom, Comparison, Rule, Term, Variable, leaves
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.encoders.vocabulary import LINKED, Vocabulary, best_of_each
from kg2rules.errors import LimitError
from kg2rules.explain.rules.bodies import CodedRule, rule_outputs
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.program import ENTITY, LINK
from kg2rules.explain.rules.unfolding import MAX_STEPS, OutsideLanguage, Unfolder
from kg2rules.gnn.calibration import UNREACHABLE
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.predictor import Scorer

COUNTED = "counted'"
_UNKNOWN = -2


class Case(NamedTuple):
    """An unfolded rule as the model sees it."""

    rule: CodedRule
    distinct: bool  # it says that the head's two variables differ
    exact: bool  # the model sees all of it, so the coded rule derives the same


@dataclass
class Claim:
    """A rule of a file. ``output`` is the least that the model gives a new fact that it derives."""

    rule: Rule
    cases: list[Case] = field(default_factory=list)
    output: int | None = None  # None: outside the model's language
    loops: bool = False  # it also derives r(a, a), which the model never predicts
    note: str = ""

    @property
    def exact(self) -> bool:
        """Whether its cases derive what it does."""
        return self.output is not None and all(case.exact for case in self.cases)


def judge(model: MGNN, unfolder: Unfolder, cutoff: int) -> list[Claim]:
    """Run the model on the body of each rule.

    A bare link gives a lower bound. Where that falls short, each relation is tried in its place.
    """
    claims = [_claim(model, unfolder, rule) for rule in unfolder.claims()]
    asked = [
        (claim, rule)
        for claim in claims
        for rule, _, _ in claim.cases
        if rule.head[1] != _UNKNOWN and rule.head not in rule.body
    ]
    outputs = rule_outputs(model, [rule for _, rule in asked]).tolist()
    for (claim, rule), output in zip(asked, outputs, strict=True):
        if output < cutoff and (readings := _readings(rule, len(model.vocabulary.relations))):
            output = int(rule_outputs(model, readings).min())
        assert claim.output is not None
        claim.output = min(claim.output, output)
    return claims


def _readings(rule: CodedRule, relations: int) -> list[CodedRule]:
    """The rule with a relation and a direction for each link; none if they are too many."""
    links = sum(p == LINKED for _, p, _ in rule.body)
    if not links or (2 * relations) ** links > MAX_STEPS:
        return []
    choices = [
        [(a, r, b) for r in range(relations) for a, b in ((s, o), (o, s))]
        if p == LINKED
        else [(s, p, o)]
        for s, p, o in rule.body
    ]
    return [CodedRule(rule.head, body) for body in product(*choices) if rule.head not in body]


def _claim(model: MGNN, unfolder: Unfolder, rule: Rule) -> Claim:
    try:
        cases = [_case(model.vocabulary, unfolded) for unfolded in unfolder.unfolded(rule)]
    except OutsideLanguage as reason:
        return Claim(rule, note=str(reason))
    claim = Claim(rule, [case for case in cases if case], UNREACHABLE - 1)
    for coded, distinct, _ in claim.cases:
        x, p, y = coded.head
        if p == _UNKNOWN or not model.allowed[p].any():
            claim.output, claim.note = Scorer.NEVER, "The model does not predict its head."
        elif x != y and not distinct and not model.allowed[p, 1]:
            # With a for both, r(a, a) is no news where the body has it.
            claim.loops |= not any(q == p and {s, o} <= {x, y} for s, q, o in coded.body)
    return claim


def _case(vocabulary: Vocabulary, rule: Rule) -> Case | None:
    """None if the rule can never fire."""
    tests = {frozenset((t.left, t.right)) for t in rule.body if isinstance(t, Comparison)}
    if any(len(test) == 1 for test in tests):
        return None
    uses, numbers, exact = Counter(leaves(rule)), dict[Term, int](), True

    def entity(term: Term) -> int:
        if not isinstance(term, Variable):
            raise OutsideLanguage(f"It has the constant {term}.")
        return numbers.setdefault(term, len(numbers))

    def coded(atom: Atom) -> tuple[int, int, int]:
        nonlocal exact
        if atom.predicate == LINK:
            return entity(atom.terms[0]), LINKED, entity(atom.terms[1])
        s, p, o = atom.terms
        if not isinstance(p, str):
            raise OutsideLanguage("It does not name a relation.")
        if atom.predicate != LITERAL and p != RDF_TYPE:
            return entity(s), vocabulary.ids.get(("relation", p), _UNKNOWN), entity(o)
        if isinstance(o, str):
            key = ("value", p, o) if atom.predicate == LITERAL else ("class", o)
            if key in vocabulary.ids or atom.predicate != LITERAL:
                return entity(s), vocabulary.ids.get(key, _UNKNOWN), entity(s)
            exact = False  # the model sees only that there is some value
        elif atom.predicate != LITERAL or not isinstance(o, Variable) or uses[o] > 1:
            raise OutsideLanguage("It has a variable for a class or a value.")
        return entity(s), vocabulary.ids.get(("property", p), _UNKNOWN), entity(s)

    head, body = coded(rule.head), []
    for atom in rule.body:
        if isinstance(atom, Atom) and atom.predicate == ENTITY:
            entity(atom.terms[0])
        elif isinstance(atom, Atom):
            body.append(coded(atom))
    known = tuple(dict.fromkeys(atom for atom in body if atom[1] != _UNKNOWN))
    apart = {frozenset(map(entity, test)) for test in tests}
    ends = frozenset(head[::2])
    exact &= apart <= {ends} and all(atom[1] != _UNKNOWN for atom in (head, *body))
    return Case(CodedRule(head, known), ends in apart, exact)


def counted(claim: Claim, matcher: Matcher) -> tuple[int, int] | None:
    """How many facts an exact claim derives, and how many of those the graph has."""
    with suppress(LimitError):
        found = [matcher.derive(rule, distinct=distinct) for rule, distinct, _ in claim.cases]
        if len(found) == 1:
            return len(found[0].heads), found[0].support
        heads = np.concatenate([np.empty((0, 3), int), *(matches.heads for matches in found)])
        heads = best_of_each(heads, heads[:, 0])[0]
        return len(heads), int(matcher.graph.holds(heads).sum())
    return None


def counting_rules(unfolder: Unfolder, claims: Sequence[Claim]) -> list[Rule]:
    """Rules for ``counted'(i,S,P,O)``, what the i-th claim derives, for an engine to count."""
    rules = []
    for i, claim in enumerate(claims):
        with suppress(OutsideLanguage):
            rules += [
                Rule(Atom(COUNTED, (i, *rule.head.terms)), rule.body)
                for rule in unfolder.stated(claim.rule)
            ]
    return rules
