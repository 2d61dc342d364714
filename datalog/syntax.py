"""The one representation of terms, rules and programs."""

from dataclasses import dataclass, field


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


Constant = str | int
Term = Variable | Constant | Arithmetic


@dataclass(frozen=True)
class Atom:
    """``predicate(terms)``."""

    predicate: str
    terms: tuple[Term, ...]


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


@dataclass(frozen=True)
class Program:
    """Rules, under a comment."""

    rules: tuple[Rule, ...]
    comment: str = field(default="", compare=False)
