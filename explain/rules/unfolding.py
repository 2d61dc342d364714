"""The rules of a file, with the predicates that the file defines replaced by their definitions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from kg2rules.datalog.analysis import strata
from kg2rules.datalog.learned import INPUTS, PREDICTED, definitions
from kg2rules.datalog.naming import LEARNED
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Arithmetic,
    Atom,
    Comparison,
    Literal,
    Negation,
    Program,
    Rule,
    Term,
    Variable,
    atoms,
    rewrite,
)
from kg2rules.errors import nearest
from kg2rules.explain.rules.program import ENTITY, LINK, Language

MAX_STEPS = 5000  # replacements for one rule
MAX_ATOMS = 1000  # of an unfolded body


class OutsideLanguage(Exception):
    """A rule that the test of soundness does not apply to. The message says why."""


def completed(language: Language, program: Program) -> Program:
    """The program with the views and the rules for ``predicted`` that it leaves out.

    Where nothing derives ``predicted``, the head ``likes`` stands for ``new_likes``.
    """
    rules, views = list(program.rules), {view.head.signature: view for view in language.views()}
    if PREDICTED not in definitions(rules):
        for i, rule in enumerate(rules):
            view = views.get(rule.head.signature)
            if view and rule.head.predicate in language.names and not _same_view(rule, view):
                rules[i] = replace(rule, head=Atom(LEARNED + rule.head.predicate, rule.head.terms))
    defined = {rule.head.predicate for rule in rules}
    used = {atom.signature for rule in rules for atom in atoms(rule.body)}
    unread = {rule.head.signature for rule in rules} - used
    before = [
        v for v in language.views() if v.head.signature in used and v.head.predicate not in defined
    ]
    after = [rule for rule in language.outputs() if next(atoms(rule.body)).signature in unread]
    return replace(program, rules=(*before, *rules, *after))


def _same_view(rule: Rule, view: Rule) -> bool:
    """Whether the rule only names the one fact that the view does."""
    if len(rule.body) != 1 or not isinstance(rule.body[0], Atom):
        return False
    names = dict(zip(rule.head.terms, view.head.terms, strict=True))
    return rewrite(rule.body, Variable, lambda v: names.get(v, ANONYMOUS)) == view.body


class Unfolder:
    """Leaves atoms of ``triple``, ``literal``, and the standard ``entity`` and ``linked``."""

    def __init__(self, language: Language, program: Program) -> None:
        self.program, self._names = program, language.names
        self._defined, standard = definitions(program.rules), definitions(language.views())
        self._basic = {name for name in INPUTS if name not in self._defined} | {
            name
            for name in (ENTITY, LINK)
            if set(self._defined.get(name, ())) == set(standard.get(name, ()))
        }
        self._recursive = {p for s in strata(program.rules) if s.recursive for p in s.predicates}
        self._fresh = count()
        self._readers: dict[str, list[Rule]] = {}
        for rule in self._defined.get(PREDICTED, ()):
            match rule.body:
                case [Atom(name)] if name.startswith(LEARNED) and name in self._defined:
                    self._readers.setdefault(name, []).append(rule)

    def claims(self) -> list[Rule]:
        """The rules that say what to predict, and those that lead nowhere; not the helpers."""
        outputs = {id(rule) for rules in self._readers.values() for rule in rules}
        used = {atom.predicate for rule in self.program.rules for atom in atoms(rule.body)}
        helpers = {*used, *self._names, ENTITY, LINK, *INPUTS} - {PREDICTED, *self._readers}
        return [
            rule
            for rule in self.program.rules
            if rule.head.predicate not in helpers and id(rule) not in outputs
            if not _is_idle_output(rule, self._defined)
        ]

    def stated(self, rule: Rule) -> list[Rule]:
        """The claim with ``predicted`` as its head."""
        name = rule.head.predicate
        if name == PREDICTED and len(rule.head.terms) == 3:
            return [self._apart(rule)]
        if name not in self._readers:
            hint = nearest(name.removeprefix(LEARNED), self._names)
            raise OutsideLanguage(
                f"The model does not predict {name}/{len(rule.head.terms)}.{hint}"
            )
        found = (self._resolved(self._apart(r), 0, rule) for r in self._readers[name])
        return [rule for rule in found if rule]

    def unfolded(self, claim: Rule) -> Iterator[Rule]:
        """Rules over basic atoms and ``!=`` that together derive what the claim does."""
        waiting, steps = self.stated(claim), 0
        while waiting:
            rule = waiting.pop()
            at = next((i for i, item in enumerate(rule.body) if not self._is_basic(item)), None)
            if at is None:
                yield rule
                continue
            item = rule.body[at]
            if isinstance(item, Comparison) and item.operator == "=":
                same = Variable("V")
                asked = replace(rule, body=_spliced(rule.body, at, [Atom("=", _sides(item))]))
                results = [self._resolved(asked, at, Rule(Atom("=", (same, same))))]
            else:
                results = [self._resolved(rule, at, other) for other in self._definition(item)]
            waiting += filter(None, results)
            if (steps := steps + len(results)) > MAX_STEPS or len(rule.body) > MAX_ATOMS:
                raise OutsideLanguage("It stands for too many rules, or too long ones.")

    def _is_basic(self, literal: Literal) -> bool:
        if isinstance(literal, Comparison):
            return literal.operator == "!=" and bool(_sides(literal))
        return isinstance(literal, Atom) and literal.predicate in self._basic

    def _definition(self, literal: Literal) -> list[Rule]:
        if not isinstance(literal, Atom):
            raise OutsideLanguage("It has negation, an aggregate or an order comparison.")
        name = literal.predicate
        if name in INPUTS:
            raise OutsideLanguage(f"The file adds to {name}.")
        if name == PREDICTED:
            raise OutsideLanguage("It reads predictions, and the model applies its rules once.")
        if name in self._recursive:
            raise OutsideLanguage(f"It reads {name}, which is recursive.")
        if name not in self._defined:
            raise OutsideLanguage(
                f"Neither the model nor the file has {name}/{len(literal.terms)}."
                + nearest(name, self._names)
            )
        return self._defined[name]

    def _apart(self, rule: Rule) -> Rule:
        """The rule with variables that no other has."""
        names: dict[Variable, Variable] = {}

        def renamed(variable: Variable) -> Variable:
            if variable == ANONYMOUS or variable not in names:
                names[variable] = Variable(f"V{next(self._fresh)}")
            return names[variable]

        def negated(literal: Literal) -> Literal:  # under not, _ means "for no value"
            return rewrite(literal, Variable, lambda v: v if v == ANONYMOUS else renamed(v))

        body = (
            negated(item) if isinstance(item, Negation) else rewrite(item, Variable, renamed)
            for item in rule.body
        )
        return Rule(rewrite(rule.head, Variable, renamed), tuple(body))

    def _resolved(self, rule: Rule, at: int, definition: Rule) -> Rule | None:
        """The rule with one atom replaced by a body that defines it, unless constants clash."""
        definition, atom = self._apart(definition), rule.body[at]
        assert isinstance(atom, Atom)
        values: dict[Term, Term] = {}

        def value(term: Term) -> Term:
            while term in values:
                term = values[term]
            return term

        for pair in zip(definition.head.terms, atom.terms, strict=True):
            one, other = sorted(map(value, _plain(pair)), key=lambda t: not isinstance(t, Variable))
            if one != other:
                if not isinstance(one, Variable):
                    return None
                values[one] = other
        return rewrite(Rule(rule.head, _spliced(rule.body, at, definition.body)), Variable, value)


def _is_idle_output(rule: Rule, defined: Mapping[str, list[Rule]]) -> bool:
    """A rule for ``predicted`` whose learned rules have all been removed."""
    match rule.body:
        case [Atom(name)] if rule.head.predicate == PREDICTED:
            return name.startswith(LEARNED) and name not in defined
    return False


def _sides(comparison: Comparison) -> tuple[Term, ...]:
    return _plain((comparison.left, comparison.right))


def _plain(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    if any(isinstance(term, Arithmetic) for term in terms):
        raise OutsideLanguage("It has arithmetic.")
    return terms


def _spliced(body: tuple[Literal, ...], at: int, part: Sequence[Literal]) -> tuple[Literal, ...]:
    return (*body[:at], *part, *body[at + 1 :])
