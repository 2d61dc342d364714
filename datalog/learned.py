"""The shape of a learned program: views of the graph, rules, and ``predicted``."""

import re
from collections.abc import Iterable

from kg2rules.datalog.syntax import ANONYMOUS, Atom, Rule, Variable, rewrite

TRIPLE, LITERAL, PREDICTED = "triple", "literal", "predicted"
INPUTS = (TRIPLE, LITERAL)


def figures(rule: Rule) -> dict[str, float]:
    """The score, support and confidence that the rule's comment gives."""
    found = re.findall(r"\b(score|support|confidence) (\d{1,18}(?:\.\d+)?)", rule.comment)
    return {name: float(value) if "." in value else int(value) for name, value in found}


def definitions(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    """The rules of each predicate."""
    found: dict[str, list[Rule]] = {}
    for rule in rules:
        found.setdefault(rule.head.predicate, []).append(rule)
    return found


def translated(atom: Atom, source: Atom, target: Atom) -> Atom | None:
    """The target, with the terms that the atom has in the source's places; None if it has not.

    Variables that are the target's alone become ``_``.
    """
    values: dict[Variable, object] = {}
    for pattern, term in zip(source.terms, atom.terms, strict=True):
        if (values.setdefault(pattern, term) if isinstance(pattern, Variable) else pattern) != term:
            return None
    return rewrite(target, Variable, lambda variable: values.get(variable, ANONYMOUS))
