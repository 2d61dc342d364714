"""Rule files of three kinds: Datalog, AnyBURL and AMIE.

A mined rule becomes ``predicted(X,"r",Y) :- triple(X,"p",A), triple(A,"q",Y).``
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from kg2rules.datalog.learned import PREDICTED, TRIPLE
from kg2rules.datalog.parser import MAX_BODY, parse_program
from kg2rules.datalog.places import DatalogError, Place
from kg2rules.datalog.printer import writable
from kg2rules.datalog.syntax import Atom, Comparison, Program, Rule, Term, Variable

_GAP = r"(?:[ \t]++|[;,] *+)"  # a run of commas here would make the match take cubic time
_FIGURES = rf"\d{{1,18}}{_GAP}(\d{{1,18}}){_GAP}([\d.,Ee-]{{1,30}}){_GAP}"
_ANYBURL = re.compile(rf"[ \t]*(?:{_FIGURES})?([^\s%]\S*\)) +<=(?=\s|\Z)(.*)")
_AMIE = re.compile(r"[ \t]*((?:[^\s%]\S* +){3,}?)=> +(\S+ +\S+ +\S+)[ \r]*(\t.*)?")


def parse_rules(
    text: str, source: str = "rules", prefixes: Mapping[str, str] | None = None
) -> Program:
    """Read Datalog or, if it is not and some line is a mined rule, that miner's format."""
    try:
        return parse_program(text, source, prefixes)
    except DatalogError:
        lines = [line for line in text.split("\n") if "<=" in line or "=>" in line]
        if any(map(_ANYBURL.fullmatch, lines)):
            rules = _read(text, source, "", _anyburl)
        elif any("?" in line and _AMIE.fullmatch(line) for line in lines):
            rules = _read(text, source, "=>", _amie)  # other lines are AMIE's log
        else:
            raise
    return Program(tuple(rules))


def _read(text: str, source: str, mark: str, read: Callable[[str, Place], Rule]) -> Iterator[Rule]:
    offset = 0
    for number, line in enumerate(text.split("\n"), 1):
        if mark in line and line.strip()[:1] not in ("", "#", "%"):
            rule = read(writable(line), place := Place(source, text, offset, number))
            if len(rule.body) > MAX_BODY:
                raise DatalogError(f"A body may have {MAX_BODY} literals at most.", place)
            yield rule
        offset += len(line) + 1


def _anyburl(line: str, place: Place) -> Rule:
    """AnyBURL never maps X and Y to one entity, so the rule gets ``X != Y``."""
    example = "7  2  0.29  r(X,Y) <= p(X,A), q(A,Y)"
    problem = DatalogError(f"Expected an AnyBURL rule such as: {example}", place)

    def atom(predicate: str, text: str) -> Atom:
        # Names may hold brackets and commas, but one argument at least is a variable.
        found = (
            re.fullmatch(r"(\S+)\(([A-Z]),(\S+)\)", text) if text.endswith(")") else None
        ) or re.fullmatch(r"([^\s(]+)\((\S+),([A-Z])\)", text)
        if not found:
            raise problem
        return Atom(predicate, (term(found[2]), _name(found[1]), term(found[3])))

    def term(text: str) -> Term:
        return Variable(text) if re.fullmatch("[A-Z]", text) else _name(text)

    if not (found := _ANYBURL.fullmatch(line)):
        raise problem
    support, confidence, first, rest = found.groups()
    head = atom(PREDICTED, first)
    body = [atom(TRIPLE, part.removesuffix(",")) for part in rest.split()]
    subject, _, object_ = head.terms
    if object_ == "me_myself_i":  # AnyBURL's word for "the subject again"
        head = Atom(PREDICTED, (subject, head.terms[1], subject))
    distinct = (
        isinstance(subject, Variable) and isinstance(object_, Variable) and subject != object_
    )
    tests = [Comparison("!=", subject, object_)] * distinct
    return Rule(head, (*body, *tests), _comment(support, confidence), place)


def _amie(line: str, place: Place) -> Rule:
    """After the rule come head coverage, confidence, PCA confidence and support."""

    def atom(predicate: str, words: list[str]) -> Atom:
        named = (re.fullmatch(r"\?([a-zA-Z]\w*)", word, re.ASCII) for word in words)
        terms = [Variable(v[1][0].upper() + v[1][1:]) if v else None for v in named]
        return Atom(predicate, tuple(t or _name(w) for t, w in zip(terms, words, strict=True)))

    found = _AMIE.fullmatch(line)
    if not found or len(words := found[1].split()) % 3:
        raise DatalogError("Expected an AMIE rule such as: ?a p ?c  ?c q ?b  => ?a r ?b", place)
    body = tuple(atom(TRIPLE, words[i : i + 3]) for i in range(0, len(words), 3))
    columns = (found[3] or "").split()
    comment = _comment(columns[3], columns[1]) if len(columns) > 3 else ""
    return Rule(atom(PREDICTED, found[2].split()), body, comment, place)


def _name(word: str) -> str:
    return word[1:-1] if re.fullmatch(r"<[A-Za-z][\w+.-]*:[^<>]*>", word) else word


def _comment(support: str | None, confidence: str | None) -> str:
    with suppress(ValueError):
        if support and confidence:
            return f"support {int(support)}, confidence {float(confidence.replace(',', '.')):.4f}"
    return ""
