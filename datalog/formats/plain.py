"""What the formats for plain Datalog share."""

from collections.abc import Collection
from dataclasses import replace

from kg2rules.datalog.analysis import ordered, validate
from kg2rules.datalog.naming import Names
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.rewrites import decomposed, predicates
from kg2rules.datalog.syntax import Atom, Comparison, Program, Rule, Variable, rewrite, variables
from kg2rules.errors import InputError


def require_plain(program: Program, system: str) -> None:
    """Refuse all but safe rules of atoms and ``!=``, over variables and names."""
    validate(program.rules)
    for rule in program.rules:
        text = rule_text(rule)  # which also checks every name
        others = [item for item in rule.body if not isinstance(item, Atom)]
        tests = [item for item in others if isinstance(item, Comparison) and item.operator == "!="]
        terms = [term for item in (rule.head, *rule.body) for term in getattr(item, "terms", ())]
        terms += [side for test in tests for side in (test.left, test.right)]
        if others != tests or not all(isinstance(term, Variable | str) for term in terms):
            raise InputError(
                f"The {system} format takes rules of atoms and != over names, unlike "
                f"{text[:120]} Use the format clingo, sql or json."
            )


def plain_rules(program: Program, system: str, keywords: Collection[str] = ()) -> list[Rule]:
    """Decomposed rules, with bodies in joining order and names that the system accepts."""
    require_plain(program, system)
    rules = decomposed(program.rules)
    spelling = _spelling(predicates(rules), {*keywords})
    spelling |= _spelling([variable.name for variable in variables(rules)], {*keywords})

    def renamed(atom: Atom) -> Atom:
        return Atom(spelling[atom.predicate], atom.terms)

    rules = [replace(rule, body=tuple(ordered(rule.body, cost=_unjoined))) for rule in rules]
    rules = [rewrite(rule, Atom, renamed) for rule in rules]
    return [rewrite(rule, Variable, lambda v: Variable(spelling[v.name])) for rule in rules]


def _spelling(names: Collection[str], keywords: set[str]) -> dict[str, str]:
    taken = Names([*names, *keywords])
    stems = {name: name.replace("'", "_").strip("_") for name in names}
    return {
        n: n if n == stem and n not in keywords else taken.fresh(stem) for n, stem in stems.items()
    }


def _unjoined(atom: Atom, bound: set[Variable]) -> tuple[bool, bool]:
    """Tests come first, then atoms that share a variable with those before."""
    known = [term in bound for term in atom.terms if isinstance(term, Variable)]
    return not all(known), not any(known)
