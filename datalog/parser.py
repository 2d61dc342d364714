"""Text to programs. The grammar has no way to name a file or to call code."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from kg2rules.datalog.naming import Names
from kg2rules.datalog.places import DatalogError, Place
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
    Rule,
    Term,
    Variable,
    variables,
)
from kg2rules.errors import LimitError, nearest

MAX_BODY = 500  # literals in a body, or in the condition of an aggregate
MAX_OPERATORS = 100  # in one arithmetic term
GOAL = "_goal"  # the head of the rule that a question becomes

_SPELLING = {"==": "=", "<>": "!="}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ESCAPES = {"n": "\n", '"': '"', "\\": "\\"}
_HINTS = {  # by the text at the fault
    r"#(include|script|const|external|program|minimize|maximize)|@": (
        "Only rules, #show and #defined are read: a program cannot load files or run code."
    ),
    r"%\*": "This block comment has no closing *%.",
    r'"(?!([^"\\\n]|\\.)*+")': "This string has no closing quote on its line.",
    "['\u2018\u2019\u201c\u201d]": 'Write strings in straight double quotes: "like this".',
    r"\.\.|\*\*?|\\(?!\+)": "Arithmetic has + - * and / only.",
    r"\\\+|~|!(?!=)": "Write negation as: not p(X).",
    r"[{|]": "Choices and disjunctions are outside Datalog.",
    r":-": "A rule has one atom before :- and a full stop at its end.",
    r"\(": "A predicate starts with a small letter, and its arguments cannot be nested.",
    r"[^\x00-\x7f]|:|/": 'Put such a name in double quotes: "like this".',
}
_EXPECTED = {
    "DOT": "a full stop",
    "COMMA": "a comma",
    "RPAR": "a closing bracket",
    "RBRACE": "a closing brace",
    "PLAIN_ATOM": "an atom such as p(X)",
    "STRING": "a variable or constant",
    "COMPARATOR": "a comparison",
}


def parse_program(
    text: str, source: str = "rules", prefixes: Mapping[str, str] | None = None
) -> Program:
    """Read rules, each with its place and the comment lines directly above it."""
    return _parse("program", text, source, prefixes)


def parse_goal(text: str, prefixes: Mapping[str, str] | None = None) -> Program:
    """Read a conjunction, after any rules. The program's last rule is the question.

    Its head is ``GOAL`` over the named variables. Rules alone ask for the last one's head.
    """
    return _parse("goal", text, "goal", prefixes)


@dataclass
class _Reading:
    place: Place  # of the statement being read; it only moves forward
    prefixes: Mapping[str, str]
    end: int = 0  # of the statement before


_reading: ContextVar[_Reading] = ContextVar("reading")


def _parse(start: str, text: str, source: str, prefixes: Mapping[str, str] | None) -> Program:
    origin = Place(source, text, 0, 1)
    token = _reading.set(_Reading(origin, prefixes or {}))
    try:
        return _parser().parse(text, start)  # type: ignore[return-value]
    except UnexpectedInput as error:
        raise _syntax_error(error, origin) from None
    finally:
        _reading.reset(token)


@cache
def _parser() -> Lark:
    grammar = files("kg2rules.datalog").joinpath("grammar.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", start=["program", "goal"], transformer=_Builder())


def _syntax_error(error: UnexpectedInput, origin: Place) -> DatalogError:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(origin.text.rstrip()) if ended else error.pos_in_stream or 0
    rest = origin.text[offset:].partition("\n")[0]
    accepted = getattr(error, "expected", None) or getattr(error, "allowed", ())
    options = " or ".join(words for kind, words in _EXPECTED.items() if kind in accepted)
    hints = [hint for pattern, hint in _HINTS.items() if re.match(pattern, rest)]
    hint = hints[0] if hints else f"Expected {options}." if options else ""
    found = "The text ends too early" if ended else f"Cannot read {rest[:20]!r}"
    return DatalogError(f"{found}. {hint}".rstrip(), origin.moved(offset))


def _at(token: Token) -> Place:
    return _reading.get().place.moved(token.start_pos or 0)


def _fault(message: str, token: Token) -> DatalogError:
    return DatalogError(message, _at(token))


@lru_cache(2**14)
def _plain_atom(text: str) -> Atom:
    name, _, arguments = text[:-1].partition("(")
    return Atom(name, tuple(map(Variable, arguments.split(","))))


def _operators(term: Term) -> int:
    return 1 + _operators(term.left) + _operators(term.right) if isinstance(term, Arithmetic) else 0


_GAP = re.compile(r"(?:\s+|%\*[\s\S]*?\*%|%[^\n]*)*+")


def _comment(lines: list[str]) -> str:
    """The run of comment lines that ends the list."""
    start = len(lines)
    while start and re.match(r"\s*%(?!\*)", lines[start - 1]):
        start -= 1
    return "\n".join(line.strip()[1:].removeprefix(" ") for line in lines[start:])


def _statement(last: Token | None) -> tuple[str, Place]:
    """The comment and place of the statement that this token ends."""
    reading = _reading.get()
    gap = _GAP.match(reading.place.text, reading.end)
    assert gap
    above = gap[0].split("\n")[bool(reading.end) : -1]
    reading.place = reading.place.moved(gap.end())
    reading.end = (last.end_pos or 0) if last else reading.end
    return _comment(above), reading.place


def _limited(literals: list[Any]) -> tuple[Any, ...]:
    if len(literals) > MAX_BODY:
        message = f"A body may have {MAX_BODY} literals at most. Split the rule."
        raise LimitError(_statement(None)[1].describe(message))
    return tuple(literals)


class _Builder(Transformer):
    """One method for each production of grammar.lark."""

    def program(self, items: list[Any]) -> Program:
        def declared(kind: str) -> tuple:
            return tuple(item[1:] for item in items if type(item) is tuple and item[0] == kind)

        top = re.match(r"(%[^\n]*\n)++(?=\r?\n|\Z)", _reading.get().place.text)
        comment = _comment(top[0].split("\n")[:-1]) if top else ""
        rules = tuple(item for item in items if isinstance(item, Rule))
        return Program(rules, comment, declared("defined"), declared("show"))

    def goal(self, rules: list[Rule]) -> Program:
        if not rules:
            raise DatalogError("The goal is empty. Ask, for example: prediction(_,S,P,O,Score)")
        if (head := rules[-1].head).predicate != GOAL:
            names = Names()
            stems = (t.name if isinstance(t, Variable) else "Value" for t in head.terms)
            columns = tuple(Variable(names.fresh(stem)) for stem in stems)
            rules.append(Rule(Atom(GOAL, columns), (Atom(head.predicate, columns),)))
        return Program(tuple(rules))

    def question(self, items: list[Any]) -> Rule:
        body = items[0]
        outside = [literal.term if isinstance(literal, Aggregate) else literal for literal in body]
        named = tuple(v for v in variables(outside) if not v.name.startswith("_"))
        return Rule(Atom(GOAL, named), body, *_statement(None))

    def fact(self, items: list[Any]) -> Rule:
        return Rule(items[0], (), *_statement(items[1]))

    def rule(self, items: list[Any]) -> Rule:
        return Rule(items[0], items[1], *_statement(items[2]))

    def open_rule(self, items: list[Any]) -> Rule:
        return Rule(items[0], items[1], *_statement(None))

    def declaration(self, items: list[Token]) -> tuple[str, str, int] | None:
        """A ``#show`` of terms is passed over: the caller says which predicates it wants."""
        _statement(items[0])
        found = re.fullmatch(
            r"#(\w+)\s+(?!not\b)(_*[a-z][\w']*)\s*/\s*(\d{1,4})\s*\.", items[0], re.ASCII
        )
        if not found and items[0].startswith("#defined"):
            raise _fault("Write a declaration as: #defined name/2.", items[0])
        return (found[1], found[2], int(found[3])) if found else None

    def body(self, items: list[Any]) -> tuple[Literal, ...]:
        return _limited([x for item in items for x in (item if type(item) is list else [item])])

    def plain_atom(self, items: list[Token]) -> Atom:
        return _plain_atom(items[0].value)

    def atom(self, items: list[Any]) -> Atom:
        return Atom(items[0].value, tuple(items[1:]))

    def negation(self, items: list[Atom]) -> Negation:
        return Negation(items[0])

    def comparison(self, items: list[Any]) -> Comparison:
        return Comparison(_comparator(items[1]), items[0], items[2])

    def negated_comparison(self, items: list[Comparison]) -> Comparison:
        return replace(items[0], operator=_OPPOSITE[items[0].operator])

    def left_guard(self, items: list[Any]) -> Aggregate:
        return Aggregate(items[0], _comparator(items[1]), *items[2])

    def right_guard(self, items: list[Any]) -> Aggregate:
        return Aggregate(items[2], _MIRRORED[_comparator(items[1])], *items[0])

    def both_guards(self, items: list[Any]) -> list[Aggregate]:
        return [self.left_guard(items[:3]), self.right_guard(items[2:])]

    def negated_aggregate(self, items: list[Any]) -> Aggregate:
        if type(items[0]) is list:
            message = "A negated aggregate takes one bound. Write a rule for each."
            raise DatalogError(message, _statement(None)[1].of("not"))
        return replace(items[0], operator=_OPPOSITE[items[0].operator])

    def set(self, items: list[Any]) -> tuple[str, tuple[Element, ...]]:
        return items[0][1:], tuple(items[1:])

    def element(self, items: list[Any]) -> Element:
        return Element(items[0], _limited(items[1:]))

    def terms(self, items: list[Term]) -> tuple[Term, ...]:
        return tuple(items)

    def arithmetic(self, items: list[Any]) -> Arithmetic:
        term = Arithmetic(items[1].value, items[0], items[2])
        if _operators(term) > MAX_OPERATORS:
            message = f"A term may have {MAX_OPERATORS} operators at most. Name its parts."
            raise LimitError(_at(items[1]).describe(message))
        return term

    def negative(self, items: list[Any]) -> Term:
        return -items[1] if isinstance(items[1], int) else self.arithmetic([0, *items])

    def variable(self, items: list[Token]) -> Variable:
        return Variable(items[0].value)

    def symbol(self, items: list[Token]) -> str:
        return items[0].value

    def iri(self, items: list[Token]) -> str:
        return _checked(items[0])[1:-1]

    def extreme(self, items: list[Token]) -> Extreme:
        return Extreme(items[0][:4])

    def number(self, items: list[Token]) -> int:
        (token,) = items
        if "." in token:
            raise _fault("Numbers are integers, and scores are per mille: 0.9 is 900.", token)
        if len(token) > 10 or int(token) > MAX_INTEGER:
            raise _fault(f"Integers end at {MAX_INTEGER}. Put a name in double quotes.", token)
        if token[0] == "0" and token != "0":
            raise _fault(f'A number has no leading zero. If it is a name, write "{token}".', token)
        return int(token)

    def string(self, items: list[Token]) -> str:
        def unescaped(match: re.Match[str]) -> str:
            if match[1] not in _ESCAPES:
                raise _fault(rf"Strings know \", \\ and \n, but not {match[0]}.", items[0])
            return _ESCAPES[match[1]]

        return re.sub(r"\\(.)", unescaped, _checked(items[0])[1:-1])

    def prefixed(self, items: list[Token]) -> str:
        prefix, _, local = items[0].partition(":")
        known = {**_reading.get().prefixes, "_": "_:"}
        if prefix not in known:
            suggestion = nearest(f"{prefix}:", (f"{name}:" for name in known if name != "_"))
            advice = f'For a name as it stands, write "{items[0]}".'
            raise _fault(f"The prefix {prefix}: is unknown.{suggestion} {advice}", items[0])
        return known[prefix] + local


def _comparator(token: Token) -> str:
    return _SPELLING.get(token.value, token.value)


def _checked(token: Token) -> str:
    if re.search("[\0\ud800-\udfff]", token):
        raise _fault("A name cannot hold NUL, or bytes that are not UTF-8.", token)
    return token.value
