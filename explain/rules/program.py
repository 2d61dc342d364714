"""Coded rules as a Datalog program over ``triple`` and ``literal``."""

import re
from collections.abc import Iterable, Sequence
from string import ascii_uppercase

from kg2rules.datalog.learned import LITERAL, PREDICTED, TRIPLE
from kg2rules.datalog.naming import LEARNED, predicate_names
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Atom,
    Comparison,
    Literal,
    Program,
    Rule,
    Variable,
    atoms,
)
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.encoders.names import local_name, parse_literal
from kg2rules.encoders.vocabulary import LINKED
from kg2rules.explain.rules.bodies import CodedAtom, CodedRule
from kg2rules.gnn.mgnn.model import MGNN

ENTITY, LINK = "entity", "linked"
X, Y, P = Variable("X"), Variable("Y"), Variable("P")
_LETTERS = ascii_uppercase[:23]


class Language:
    """A readable predicate for each of a model's, and the rules that tie them to the graph."""

    def __init__(self, model: MGNN) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.names = predicate_names([_stem(key) for key in self.vocabulary.keys])

    def atom(self, atom: CodedAtom, terms: dict[int, Variable], prefix: str = "") -> Atom:
        """The atom under its readable name."""
        s, p, o = atom
        binary = p < len(self.vocabulary.relations)
        name = LINK if p == LINKED else prefix + self.names[p]
        return Atom(name, (terms[s], terms[o]) if binary else (terms[s],))

    def rule(self, rule: CodedRule, comment: str = "") -> Rule:
        """With ``entity`` for a variable that only the head has, and ``X != Y`` where meant."""
        (x, p, y), terms = rule.head, variable_names(rule)
        body: list[Literal] = [self.atom(atom, terms) for atom in rule.body]
        bound = {v for s, _, o in rule.body for v in (s, o)}
        body += [Atom(ENTITY, (terms[v],)) for v in dict.fromkeys((x, y)) if v not in bound]
        if x != y and not self.model.allowed[p, 1]:
            body.append(Comparison("!=", X, Y))
        return Rule(self.atom(rule.head, terms, LEARNED), tuple(body), comment)

    def concluding(self, predicate: int, condition: Atom) -> Rule:
        """The rule that predicts a relation of X and Y, or a class of X, on this condition."""
        apart = [Comparison("!=", X, Y)] * (not self.model.allowed[predicate, 1])
        return Rule(self.atom((0, predicate, 1), {0: X, 1: Y}, LEARNED), (condition, *apart))

    def program(self, rules: Sequence[Rule], comment: str) -> Program:
        """The rules, after the views that they read and before the rules for ``predicted``."""
        used = {atom.predicate for rule in rules for atom in atoms(rule.body)}
        heads = {rule.head.predicate for rule in rules}
        before = [view for view in self.views() if view.head.predicate in used]
        after = [rule for rule in self.outputs() if next(atoms(rule.body)).predicate in heads]
        defined = ((TRIPLE, 3), (LITERAL, 3), *([] if after else [(PREDICTED, 3)]))
        return Program((*before, *rules, *after), comment, defined, ((PREDICTED, 3),))

    def views(self) -> list[Rule]:
        """The rules that define each readable predicate, then ``entity`` and ``linked``."""
        named = range(len(self.names))
        return [
            *(Rule(self.atom((0, p, 1), {0: X, 1: Y}), (self._fact(p),)) for p in named),
            *self._helpers(),
        ]

    def outputs(self) -> list[Rule]:
        """The rule for ``predicted`` of each relation and class."""
        return [
            Rule(
                Atom(PREDICTED, self._fact(p).terms), (self.atom((0, p, 1), {0: X, 1: Y}, LEARNED),)
            )
            for p in range(self.vocabulary.heads)
        ]

    def _fact(self, predicate: int) -> Atom:
        kind, name, *value = self.vocabulary.keys[predicate]
        if kind == "relation":
            return Atom(TRIPLE, (X, name, Y))
        if kind == "class":
            return Atom(TRIPLE, (X, RDF_TYPE, name))
        return Atom(LITERAL, (X, name, value[0] if value else ANONYMOUS))

    def _helpers(self) -> Iterable[Rule]:
        for source in (TRIPLE, LITERAL):
            yield Rule(Atom(ENTITY, (X,)), (Atom(source, (X, ANONYMOUS, ANONYMOUS)),))
        edge = Atom(TRIPLE, (ANONYMOUS, P, X)), Comparison("!=", P, RDF_TYPE)
        yield Rule(Atom(ENTITY, (X,)), edge)
        for relation in self.vocabulary.relations:
            for ends in ((X, Y), (Y, X)):
                yield Rule(Atom(LINK, ends), (Atom(TRIPLE, (X, relation, Y)),))


def header(threshold: float, claim: str) -> str:
    """The comment that opens a program."""
    return f"Rules of a monotonic GNN at threshold {threshold}.\n{claim}"


def stated_threshold(program: Program) -> float | None:
    """The threshold in the program's header, if it has one."""
    found = re.match(
        r"Rules of a monotonic GNN at threshold (\d+(\.\d+)?(e-\d+)?)", program.comment
    )
    return float(found[1]) if found else None


def variable_names(rule: CodedRule) -> dict[int, Variable]:
    """X and Y for the head; then A, B, C and so on in order of appearance."""
    names = {rule.head[2]: Y, rule.head[0]: X}
    others = dict.fromkeys(v for s, _, o in rule.body for v in (s, o) if v not in names)
    for i, v in enumerate(others):
        lap, letter = divmod(i, len(_LETTERS))
        names[v] = Variable(f"{_LETTERS[letter]}{lap or ''}")
    return names


def _stem(key: tuple[str, ...]) -> str:
    """A name from which the predicate's is made. A value's is its property's and its text."""
    kind, name, *value = key
    if kind != "value":
        return name
    text = (parse_literal(value[0]) or value)[0]
    return f"{local_name(name)} {text}".translate(str.maketrans("/#:", "   "))
