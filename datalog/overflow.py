"""Rules that notice when clingo's integers wrap around, which it does without a word."""

from collections.abc import Iterable, Iterator, Sequence

from kg2rules.datalog.analysis import assigned, global_variables, ordered
from kg2rules.datalog.naming import Names
from kg2rules.datalog.rewrites import normalized
from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Literal,
    Rule,
    Term,
    Variable,
    rewrite,
    variables,
)

OVERFLOW = "_overflow"


def overflow_rules(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Rules that derive ``OVERFLOW`` if some operation or ``#sum`` of these rules wraps."""
    for rule in map(normalized, rules):
        if any(isinstance(item, Aggregate) or _operations(item) for item in rule.body):
            names = Names(variable.name for variable in variables(rule))
            for body in _alarms([], rule.body, global_variables(rule), names):
                yield Rule(Atom(OVERFLOW, ()), tuple(body))


def _alarms(
    before: list[Literal], body: Sequence[Literal], shared: set[Variable], names: Names
) -> Iterator[list[Literal]]:
    def bound() -> list[Variable]:
        return variables([item.term if isinstance(item, Aggregate) else item for item in before])

    for literal in ordered(body, bound(), shared):
        for operation in _operations(literal):
            yield [*before, _wraps(operation)]
        if isinstance(literal, Aggregate):
            local = set(variables(literal.elements)) - shared - {ANONYMOUS}
            apart = {variable: Variable(names.fresh(variable.name)) for variable in local}
            for element in rewrite(literal.elements, Variable, lambda v: apart.get(v, v)):  # noqa: B023
                yield from _alarms(before, element.condition, shared, names)
            if literal.function == "sum" and assigned(literal, bound()):
                # clingo wraps the sum that it assigns, but not the sum that it compares.
                yield [*before, literal, Aggregate(literal.term, "!=", "sum", literal.elements)]
        before = [*before, literal]


def _operations(node: Literal | Term) -> list[Arithmetic]:
    if not isinstance(node, Arithmetic | Comparison):
        return []
    own = [node] if isinstance(node, Arithmetic) and node.operator != "/" else []
    return [*_operations(node.left), *_operations(node.right), *own]


def _wraps(operation: Arithmetic) -> Comparison:
    """A product must divide back, and half a sum must be the sum of the halves, give or take 1."""

    def half(term: Term) -> Arithmetic:
        return Arithmetic("/", term, 2)

    if operation.operator == "*":
        return Comparison("!=", Arithmetic("/", operation, operation.right), operation.left)
    halves = Arithmetic(operation.operator, half(operation.left), half(operation.right))
    return Comparison("!=", half(Arithmetic("-", half(operation), halves)), 0)
