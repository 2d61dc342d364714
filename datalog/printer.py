"""Programs as text that clingo reads, one line a rule."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from kg2rules.datalog.places import DatalogError
from kg2rules.datalog.syntax import (
    MAX_INTEGER,
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Element,
    Extreme,
    Literal,
    Negation,
    Program,
    Row,
    Rule,
    Term,
    Variable,
)
from kg2rules.errors import InputError, LimitError

PREDICATE = re.compile(r"(?!not\Z)_*[a-z][A-Za-z0-9_']*")
_VARIABLE = re.compile(r"_*[A-Z][A-Za-z0-9_']*|_")
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def program_text(program: Program) -> str:
    """The whole file."""
    lines = [comment_text(program.comment)] if program.comment else []
    lines += [f"#defined {_name(name, PREDICATE)}/{arity}." for name, arity in program.defined]
    lines += [comment_text(rule.comment) + rule_text(rule) for rule in program.rules]
    lines += [f"#show {_name(name, PREDICATE)}/{arity}." for name, arity in program.shown]
    return "".join(f"{line}\n" for line in lines)


def fact_lines(predicate: str, rows: Iterable[Row]) -> Iterator[str]:
    """One line for each row, with its line end."""
    name, text = _name(predicate, PREDICATE), lru_cache(2**18)(term_text)
    return (f"{name}({','.join(map(text, row))}).\n" for row in rows)


def comment_text(comment: str, mark: str = "%") -> str:
    """Comment lines, each with its line end. No character of the comment can end them early."""
    lines = comment.splitlines()
    return "".join(f"{mark} {_UNWRITABLE.sub('?', line)}".rstrip() + "\n" for line in lines)


def rule_text(rule: Rule) -> str:
    """The rule's line, without its comment."""
    head = literal_text(rule.head)
    return f"{head} :- {body_text(rule.body)}." if rule.body else f"{head}."


def body_text(body: Iterable[Literal]) -> str:
    """Literals joined by commas."""
    return ", ".join(map(literal_text, body))


def literal_text(literal: Literal) -> str:
    """An atom, a negation, a comparison or an aggregate."""
    match literal:
        case Atom(predicate, terms):
            name = _name(predicate, PREDICATE)
            return f"{name}({','.join(map(term_text, terms))})" if terms else name
        case Negation(atom):
            return f"not {literal_text(atom)}"
        case Comparison(operator, left, right):
            return f"{term_text(left)} {operator} {term_text(right)}"
        case Aggregate(term, operator, function, elements):
            inside = "; ".join(map(_element_text, elements))
            return f"{term_text(term)} {operator} #{function} {{ {inside} }}"


def term_text(term: Term) -> str:
    """A variable, a constant, or arithmetic with the brackets that it needs."""
    match term:
        case Variable(name):
            return _name(name, _VARIABLE)
        case str():
            escaped = writable(term).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            return f'"{escaped}"'
        case Extreme():
            return term.value
        case Arithmetic(operator, left, right):
            level = _PRECEDENCE[operator]
            return f"{_operand(left, level)} {operator} {_operand(right, level + 1)}"
    if not -MAX_INTEGER <= term <= MAX_INTEGER:
        raise LimitError(f"The integer {term} is past the limit of ±{MAX_INTEGER:,}.")
    return f"{term:d}"


def writable(text: str) -> str:
    """The text, unless it has a character at which clingo would cut it or that UTF-8 lacks."""
    if found := _UNWRITABLE.search(text):
        raise InputError(
            f"The name {text[:80]!r} holds the character {found[0]!r}, "
            "which a logic program cannot carry. Remove it from the input."
        )
    return text


def _operand(term: Term, level: int) -> str:
    loose = isinstance(term, Arithmetic) and _PRECEDENCE[term.operator] < level
    return f"({term_text(term)})" if loose else term_text(term)


def _element_text(element: Element) -> str:
    terms = ",".join(map(term_text, element.terms))
    return f"{terms} : {body_text(element.condition)}" if element.condition else terms


@lru_cache(2**16)
def _name(name: str, pattern: re.Pattern[str]) -> str:
    if not pattern.fullmatch(name):
        kind = "predicate" if pattern is PREDICATE else "variable"
        raise DatalogError(f"{name!r} cannot be the name of a {kind}.")
    return name
