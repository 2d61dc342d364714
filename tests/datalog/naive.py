"""Datalog by the definition: try every substitution until nothing new follows.

It shares only the syntax classes with the product.
"""

import operator
from collections import defaultdict
from fractions import Fraction

from kg2rules.datalog.syntax import (
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Extreme,
    Negation,
    Variable,
)

TESTS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": Fraction}


def derive(layers, facts):
    """Layers of rules, lowest first; each body binds its variables before it tests them."""
    known = defaultdict(set, {name: set(rows) for name, rows in facts.items()})
    for rules in layers:
        size = None
        while size != (size := sum(map(len, known.values()))):
            for rule in rules:
                known[rule.head.predicate] |= tuples(rule.head.terms, rule.body, {}, known)
    return known


def tuples(terms, body, values, known):
    rows = {tuple(value(term, found) for term in terms) for found in solve(body, values, known)}
    return {row for row in rows if None not in row}


def solve(body, values, known):
    if not body:
        yield values
        return
    for more in options(body[0], values, known):
        yield from solve(body[1:], more, known)


def options(literal, values, known):
    match literal:
        case Atom(predicate, terms):
            for row in known[predicate]:
                more = dict(values)
                if all(bind(term, cell, more) for term, cell in zip(terms, row, strict=True)):
                    yield more
        case Negation(atom):
            defined = all(value(t, values) is not None for t in atom.terms if t != Variable("_"))
            if defined and not list(options(atom, values, known)):
                yield values
        case Comparison(test, left, right):
            yield from compare(left, test, value(right, values), values)
        case Aggregate(term, test, function, elements):
            rows = set().union(*(tuples(e.terms, e.condition, values, known) for e in elements))
            first = [row[0] for row in rows]
            result = {
                "count": len(first),
                "sum": sum(x for x in first if isinstance(x, int)),
                "min": min([*first, Extreme.SUP], key=rank),
                "max": max([*first, Extreme.INF], key=rank),
            }[function]
            yield from compare(term, test, result, values)


def bind(term, cell, values):
    if isinstance(term, Variable):
        return term.name == "_" or values.setdefault(term, cell) == cell
    return value(term, values) == cell


def compare(term, test, result, values):
    if result is None:
        return
    if isinstance(term, Variable) and term not in values:
        yield {**values, term: result}
    elif (left := value(term, values)) is not None and TESTS[test](rank(left), rank(result)):
        yield values


def value(term, values):
    if not isinstance(term, Arithmetic):
        return values[term] if isinstance(term, Variable) else term
    left, right = value(term.left, values), value(term.right, values)
    if type(left) is int and type(right) is int and (right or term.operator != "/"):
        return int(OPERATIONS[term.operator](left, right))
    return None


def rank(constant):
    if isinstance(constant, Extreme):
        return [-1 if constant is Extreme.INF else 2]
    return [1, constant.encode()] if isinstance(constant, str) else [0, constant]
