"""Rewrites of safe rules that keep what they derive."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kg2rules.datalog.analysis import unsafe_variables
from kg2rules.datalog.naming import Names
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Element,
    Literal,
    Negation,
    Rule,
    Term,
    Variable,
    atoms,
    rewrite,
    variables,
)


def predicates(rules: Iterable[Rule]) -> dict[str, int]:
    """The arity of each predicate that the rules mention."""
    return dict(atom.signature for rule in rules for atom in (rule.head, *atoms(rule.body)))


def normalized(rule: Rule) -> Rule:
    """The rule with arithmetic only in comparisons, and ``_`` only under ``not``."""
    if all(map(_is_normal, (rule.head, *rule.body))):
        return rule
    names = Names(["V", *(variable.name for variable in variables(rule))])

    def conjunction(results: Sequence[Term], body: Sequence[Literal]) -> tuple[Any, Any]:
        def plain(term: Term, keep_anonymous: bool = False) -> Term:
            if isinstance(term, Arithmetic):
                equations.append(Comparison("=", Variable(names.fresh("V")), term))
                return equations[-1].left
            return Variable(names.fresh("V")) if term == ANONYMOUS and not keep_anonymous else term

        def normal(literal: Literal) -> Literal:
            match literal:
                case Atom(predicate, terms):
                    return Atom(predicate, tuple(map(plain, terms)))
                case Negation(Atom(predicate, terms)):
                    return Negation(Atom(predicate, tuple(plain(t, True) for t in terms)))
                case Aggregate(term, operator, function, elements):
                    inside = tuple(Element(*conjunction(e.terms, e.condition)) for e in elements)
                    return Aggregate(plain(term), operator, function, inside)
            return literal

        equations: list[Comparison] = []
        return tuple(map(plain, results)), (*map(normal, body), *equations)

    terms, body = conjunction(rule.head.terms, rule.body)
    return replace(rule, head=Atom(rule.head.predicate, terms), body=body)


def _is_normal(literal: Literal) -> bool:
    if isinstance(literal, Atom):
        return not any(isinstance(t, Arithmetic) or t == ANONYMOUS for t in literal.terms)
    return isinstance(literal, Comparison)


def decomposed(rules: Iterable[Rule], taken: Iterable[str] = ()) -> list[Rule]:
    """Normalized rules, with each branch that hangs on one variable moved to a helper predicate.

    ``h(X) :- a(X,A), b(X,B)`` has |A| * |B| matches for each X, but its two helpers |A| + |B|.
    Equal branches share a helper, which comes before its first use and has no ``taken`` name.
    """
    rules = [normalized(rule) for rule in rules]
    names = Names(["branch", *taken, *predicates(rules)])
    helpers: dict[tuple[int, frozenset[Literal]], str] = {}
    result = []
    for rule in rules:
        body = {literal: set(variables(literal)) - {ANONYMOUS} for literal in rule.body}
        while found := _leaf(rule.head, body):
            leaf, joint, branch = found
            standard = {leaf: Variable("Y"), **dict.fromkeys(joint, Variable("X"))}
            inner = rewrite(branch, Variable, lambda v: standard.get(v, v))  # noqa: B023
            key = len(joint), frozenset(inner)
            if key not in helpers:
                helpers[key] = names.fresh("branch")
                result.append(Rule(Atom(helpers[key], (Variable("X"),) * len(joint)), inner))
            body = {literal: body[literal] for literal in body if leaf not in body[literal]}
            body[Atom(helpers[key], joint)] = set(joint)
        result.append(replace(rule, body=tuple(body)))
    return result


def _leaf(
    head: Atom, body: dict[Literal, set[Variable]]
) -> tuple[Variable, tuple[Variable, ...], tuple[Literal, ...]] | None:
    """A variable outside the head that meets at most one other, that other, and their literals."""
    if len(body) < 2 or any(isinstance(literal, Aggregate) for literal in body):
        return None
    branches: dict[Variable, list[Literal]] = {}
    for literal, used in body.items():
        for variable in sorted(used, key=lambda variable: variable.name):
            branches.setdefault(variable, []).append(literal)
    for leaf, branch in branches.items():
        if leaf not in head.terms and len(branch) < len(body):
            joint = tuple(set().union(*(body[literal] for literal in branch)) - {leaf})
            if len(joint) < 2 and not unsafe_variables(Rule(Atom("h", joint), tuple(branch))):
                return leaf, joint, tuple(branch)
    return None
