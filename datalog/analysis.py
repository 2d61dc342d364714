"""What gives a program its meaning: safe variables, one arity a predicate, and strata."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kg2rules.datalog.places import DatalogError
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Aggregate,
    Atom,
    Comparison,
    Literal,
    Negation,
    Rule,
    Variable,
    atoms,
    variables,
)


@dataclass(frozen=True)
class Stratum:
    """Predicates that depend on each other, and their rules."""

    predicates: tuple[str, ...]
    rules: tuple[Rule, ...]
    recursive: bool


def fault(message: str, rule: Rule, word: str) -> DatalogError:
    """An error that points at a word of the rule."""
    if rule.place:
        return DatalogError(message, rule.place.of(word))
    return DatalogError(f"{message}\n    {rule_text(rule)}")


def validate(rules: Sequence[Rule], given: Mapping[str, int] | None = None) -> None:
    """Refuse rules that are unsafe, unstratified, or at odds over an arity, also a given one."""
    arities = dict(given or {})
    for rule in rules:
        for name, arity in (atom.signature for atom in (rule.head, *atoms(rule.body))):
            if arities.setdefault(name, arity) != arity:
                message = f"{name} has {arities[name]} arguments elsewhere, but {arity} here."
                raise fault(message, rule, name)
        if unsafe := unsafe_variables(rule):
            name = unsafe[0].name
            advice = "Use it in a positive atom, or set it with = from bound variables."
            raise fault(f"The variable {name} is unsafe: nothing binds it. {advice}", rule, name)
    strata(rules)


def global_variables(rule: Rule) -> set[Variable]:
    """Those that occur outside the braces of aggregates. The others are local to an element."""
    outside = [item.term if isinstance(item, Aggregate) else item for item in rule.body]
    return set(variables([rule.head, outside])) - {ANONYMOUS}


def unsafe_variables(rule: Rule) -> list[Variable]:
    """The variables that could take infinitely many values."""

    def unbound(results: object, body: Sequence[Literal], given: set[Variable]) -> list[Variable]:
        bound = given | {t for item in body if isinstance(item, Atom) for t in _plain(item)}
        waiting = [item for item in body if not isinstance(item, Atom)]
        for _ in _ready(waiting, bound, shared):
            pass
        inside = [t for item in body if isinstance(item, Atom) for t in item.terms]
        needed = variables([results, [term for term in inside if not isinstance(term, Variable)]])
        needed += [v for item in waiting for v in _inputs(item, shared)]
        return [v for v in needed if v not in bound]

    elements = [e for item in rule.body if isinstance(item, Aggregate) for e in item.elements]
    shared = global_variables(rule) if elements else set()
    found = unbound(rule.head, rule.body, set())
    return found + [v for e in elements for v in unbound(e.terms, e.condition, shared)]


def ordered(
    body: Sequence[Literal],
    given: Iterable[Variable] = (),
    shared: set[Variable] | None = None,
    cost: Callable[[Atom, set[Variable]], Any] | None = None,
) -> list[Literal]:
    """A safe body without arithmetic in atoms, in an order that binds before it uses.

    With a cost, the cheapest atom comes next and tests come as early as they can.
    Without, all atoms come first. ``shared`` holds the rule's global variables.
    """
    bound, result = set(given), list[Literal]()
    remaining = [item for item in body if isinstance(item, Atom)]
    waiting = [item for item in body if not isinstance(item, Atom)]
    while remaining:
        if cost:
            result += _ready(waiting, bound, shared or set())
        atom = min(remaining, key=lambda atom: cost(atom, bound)) if cost else remaining[0]
        remaining.remove(atom)
        result.append(atom)
        bound.update(_plain(atom))
    return [*result, *_ready(waiting, bound, shared or set())]


def assigned(literal: Literal, bound: Iterable[Variable]) -> Variable | None:
    """The variable, not yet bound, that stands alone on one side of an ``=``."""
    match literal:
        case Comparison("=", left, right):
            sides = [left, right]
        case Aggregate(term, "="):
            sides = [term]
        case _:
            return None
    free = (side for side in sides if isinstance(side, Variable) and side not in bound)
    return next((side for side in free if side != ANONYMOUS), None)


def _plain(atom: Atom) -> list[Variable]:
    return [term for term in atom.terms if isinstance(term, Variable) and term.name != "_"]


def _inputs(literal: Literal, shared: set[Variable]) -> list[Variable]:
    """The variables of a test, each as often as it occurs on a side."""
    match literal:
        case Aggregate(term, _, _, elements):
            return [*(v for v in variables(elements) if v in shared), *variables(term)]
        case Comparison(_, left, right):
            return variables(left) + variables(right)
        case Negation(atom):
            return variables([term for term in atom.terms if term != ANONYMOUS])
    return []


def _ready(waiting: list[Any], bound: set[Variable], shared: set[Variable]) -> Iterator[Literal]:
    """Take from ``waiting`` whatever can be evaluated, tests first, and extend ``bound``."""
    inputs = {id(item): _inputs(item, shared) for item in waiting}
    size = None
    while size != (size := len(waiting)):
        for assigning in (False, True):
            for item in list(waiting):
                missing = [v for v in inputs[id(item)] if v not in bound]
                if missing == ([assigned(item, bound)] if assigning else []):
                    waiting.remove(item)
                    bound.update(missing)
                    yield item


def needed(rules: Iterable[Rule], wanted: Iterable[str]) -> list[Rule]:
    """The rules on which the wanted predicates depend, in their order."""
    rules = list(rules)
    uses, seen = _uses(rules), set(wanted)
    queue = list(seen)
    while queue:
        new = uses.get(queue.pop(), {}).keys() - seen
        seen |= new
        queue += new
    return [rule for rule in rules if rule.head.predicate in seen]


def strata(rules: Sequence[Rule]) -> list[Stratum]:
    """The rules in groups, each after those that it depends on."""
    uses = _uses(rules)
    groups = _components(uses)
    number = {name: i for i, group in enumerate(groups) for name in group}
    members = defaultdict(list)
    for rule in rules:
        own = number[rule.head.predicate]
        members[own].append(rule)
        for literal in rule.body:
            for atom in () if isinstance(literal, Atom) else atoms([literal]):
                if number.get(atom.predicate) == own:
                    how = "negation" if isinstance(literal, Negation) else "an aggregate"
                    raise fault(
                        f"{rule.head.predicate} depends on itself through {how} of "
                        f"{atom.predicate}. Define {atom.predicate} without "
                        f"{rule.head.predicate}, so that it is complete before it is used.",
                        rule,
                        "not" if isinstance(literal, Negation) else atom.predicate,
                    )
    return [
        Stratum(tuple(group), tuple(members[i]), len(group) > 1 or group[0] in uses[group[0]])
        for i, group in enumerate(groups)
    ]


def _uses(rules: Iterable[Rule]) -> dict[str, dict[str, None]]:
    uses: dict[str, dict[str, None]] = {}
    for rule in rules:
        used = uses.setdefault(rule.head.predicate, {})
        used.update((atom.predicate, None) for atom in atoms(rule.body))
    return uses


def _components(uses: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Strongly connected components, dependencies first, by Gabow's path-based search.

    Importing networkx or scipy for this would double the time of a query.
    """
    position: dict[str, int] = {}  # on the stack; -1 once in a component
    stack, starts, groups = list[str](), list[int](), []
    path: list[tuple[str | None, Iterator[str]]] = [(None, iter(uses))]
    while path:
        name, successors = path[-1]
        successor = next((s for s in successors if s in uses), None)
        if successor is None:
            path.pop()
            if name is not None and starts[-1] == position[name]:
                groups.append(stack[starts.pop() :])
                del stack[position[name] :]
                position.update(dict.fromkeys(groups[-1], -1))
        elif successor not in position:
            position[successor] = len(stack)
            starts.append(len(stack))
            stack.append(successor)
            path.append((successor, iter(uses[successor])))
        else:
            while 0 <= position[successor] < starts[-1]:
                starts.pop()
    return groups
