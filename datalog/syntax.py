"""The one representation of terms, rules and programs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, TypeVar

from kg2rules.datalog.places import Place

MAX_INTEGER = 2**31 - 1  # clingo's integers have 32 bits


@dataclass(frozen=True)
class Variable:
    """A name that starts with a capital; each ``_`` is a variable of its own."""

    name: str


@dataclass(frozen=True)
class Arithmetic:
    """``left operator right`` over integers, for ``+``, ``-``, ``*`` and ``/`` (truncating)."""

    operator: str
    left: "Term"
    right: "Term"


class Extreme(Enum):
    """The least and the greatest constant: the ``#max`` and the ``#min`` of nothing."""

    INF = "#inf"
    SUP = "#sup"

    def __str__(self) -> str:
        return self.value


ANONYMOUS = Variable("_")
Constant = str | int | Extreme
Row = tuple[Any, ...]  # of constants
Signature = tuple[str, int]  # predicate, arity
Term = Variable | Constant | Arithmetic


@dataclass(frozen=True)
class Atom:
    """``predicate(terms)``."""

    predicate: str
    terms: tuple[Term, ...]

    @property
    def signature(self) -> Signature:
        """The predicate and its arity."""
        return self.predicate, len(self.terms)


@dataclass(frozen=True)
class Negation:
    """``not atom``."""

    atom: Atom


@dataclass(frozen=True)
class Comparison:
    """``left operator right``, for ``=``, ``!=``, ``<``, ``<=``, ``>`` and ``>=``."""

    operator: str
    left: Term
    right: Term


@dataclass(frozen=True)
class Element:
    """``terms : condition``, a set of tuples in an aggregate."""

    terms: tuple[Term, ...]
    condition: tuple[Atom | Negation | Comparison, ...] = ()


@dataclass(frozen=True)
class Aggregate:
    """``term operator #function { elements }``, for ``count``, ``sum``, ``min`` and ``max``."""

    term: Term
    operator: str
    function: str
    elements: tuple[Element, ...]


Literal = Atom | Negation | Comparison | Aggregate


@dataclass(frozen=True)
class Rule:
    """``head :- body``; a fact has no body. The comment is printed on the lines above."""

    head: Atom
    body: tuple[Literal, ...] = ()
    comment: str = field(default="", compare=False)
    place: Place | None = field(default=None, compare=False, repr=False)

    @property
    def line(self) -> int | None:
        """The line on which the rule starts, if it was read from text."""
        return self.place.line if self.place else None


@dataclass(frozen=True)
class Program:
    """Rules, under a comment, with clingo's ``#defined`` and ``#show`` declarations."""

    rules: tuple[Rule, ...]
    comment: str = field(default="", compare=False)
    defined: tuple[Signature, ...] = ()
    shown: tuple[Signature, ...] = ()


Node = TypeVar("Node")


def sort_key(constant: Constant) -> tuple[int, Any]:
    """The order of constants: ``#inf``, integers, strings, ``#sup``."""
    if isinstance(constant, Extreme):
        return (0 if constant is Extreme.INF else 3), 0
    return (2 if isinstance(constant, str) else 1), constant


def leaves(node: object) -> Iterator[Variable | Constant]:
    """The variables and constants of a node, or of a sequence of nodes, from left to right."""
    match node:
        case Variable() | str() | int() | Extreme():
            yield node
        case Atom(_, terms):
            for term in terms:
                yield from (term,) if isinstance(term, Variable) else leaves(term)
        case Arithmetic(_, left, right) | Comparison(_, left, right):
            yield from leaves((left, right))
        case Negation(atom):
            yield from leaves(atom)
        case Element(first, rest) | Rule(first, rest) | Aggregate(first, _, _, rest):
            yield from leaves((first, rest))
        case tuple() | list():
            for item in node:
                yield from leaves(item)


def variables(node: object) -> list[Variable]:
    """The distinct variables of a node, or of a sequence of nodes, in order of appearance."""
    return list(dict.fromkeys(leaf for leaf in leaves(node) if isinstance(leaf, Variable)))


def atoms(body: Iterable[Literal]) -> Iterator[Atom]:
    """Every atom of a body, including those under ``not`` and in aggregates."""
    for literal in body:
        match literal:
            case Atom():
                yield literal
            case Negation(atom):
                yield atom
            case Aggregate(elements=elements):
                for element in elements:
                    yield from atoms(element.condition)


def rewrite(node: Node, kind: type, change: Callable[[Any], Any]) -> Node:
    """The node with each outermost part of this kind replaced by ``change(part)``."""
    if isinstance(node, kind):
        return change(node)
    if isinstance(node, tuple):
        return tuple(rewrite(item, kind, change) for item in node)  # type: ignore[return-value]
    if parts := _PARTS.get(type(node)):
        changed = {part: rewrite(getattr(node, part), kind, change) for part in parts}
        return replace(node, **changed)  # type: ignore[type-var]
    return node


_PARTS: dict[type, tuple[str, ...]] = {
    Arithmetic: ("left", "right"),
    Atom: ("terms",),
    Negation: ("atom",),
    Comparison: ("left", "right"),
    Element: ("terms", "condition"),
    Aggregate: ("term", "elements"),
    Rule: ("head", "body"),
}
