"""One SPARQL CONSTRUCT query that builds the predicted triples."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import count

from kg2rules.datalog import rdf_terms
from kg2rules.datalog.analysis import needed, strata
from kg2rules.datalog.formats.plain import plain_rules
from kg2rules.datalog.learned import INPUTS, LITERAL, PREDICTED, definitions
from kg2rules.datalog.printer import comment_text
from kg2rules.datalog.syntax import Atom, Comparison, Program, Rule, Term, Variable, leaves
from kg2rules.errors import InputError, Kg2RulesWarning


def program_text(program: Program) -> str:
    """Every predicate is unfolded into patterns over the graph."""
    rules = needed(plain_rules(program, "sparql"), [PREDICTED])
    if any(stratum.recursive for stratum in strata(rules)):
        raise InputError("A SPARQL query cannot express recursive rules. Use the format clingo.")
    if blank := [x for x in leaves(rules) if isinstance(x, str) and rdf_terms.is_blank(x)]:
        message = f"SPARQL cannot name a blank node, so rules that name {blank[0]} will not fire."
        warnings.warn(message, Kg2RulesWarning, stacklevel=2)
    where = _Unfolder(rules).alternatives(PREDICTED, ["?s", "?p", "?o"])
    return f"{_comment(program.comment)}CONSTRUCT {{ ?s ?p ?o }} WHERE {{\n{_indented(where)}\n}}\n"


class _Unfolder:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._definitions = definitions(rules)
        self._numbers = count(1)

    def alternatives(self, predicate: str, arguments: Sequence[str]) -> str:
        """A group for each rule of the predicate."""
        groups = [
            f"{_comment(rule.comment)}{_group(*self._body(rule, arguments))}"
            for rule in self._definitions.get(predicate, [])
        ]
        return "\nUNION\n".join(groups) or "{ FILTER(false) }"

    def _body(self, rule: Rule, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
        """The patterns and the filters of a rule whose head has these arguments."""
        terms: dict[Term, str] = {}

        def text(term: Term, value: bool = False) -> str:
            if not isinstance(term, Variable):
                return (rdf_terms.literal if value else rdf_terms.iri)(str(term))
            return terms.setdefault(term, f"?{term.name}_{next(self._numbers)}")

        for term, argument in zip(rule.head.terms, arguments, strict=True):
            if isinstance(term, Variable):
                terms.setdefault(term, argument)
        patterns, filters = list[str](), list[str]()
        for literal in rule.body:
            if isinstance(literal, Comparison):
                filters.append(f"!sameTerm({text(literal.left)}, {text(literal.right)})")
            elif isinstance(literal, Atom):
                valued = literal.predicate == LITERAL
                cells = [text(t, valued and i == 2) for i, t in enumerate(literal.terms)]
                more, tests = self._atom(literal.predicate, cells)
                patterns, filters = patterns + more, filters + tests
        bound = set(terms.values())
        for term, argument in zip(rule.head.terms, arguments, strict=True):
            if argument.startswith("?") and argument not in bound:
                bound.add(argument)
                patterns.append(f"BIND({text(term)} AS {argument})")
            elif text(term) != argument:
                filters.append(f"sameTerm({text(term)}, {argument})")
        return patterns, filters

    def _atom(self, predicate: str, cells: list[str]) -> tuple[list[str], list[str]]:
        if predicate in INPUTS:
            test = f"{'!' * (predicate != LITERAL)}isLiteral({cells[2]})"
            return [f"{' '.join(cells)} ."], [test] * cells[2].startswith("?")
        rules = self._definitions.get(predicate, [])
        if len(rules) == 1 and _is_view(rules[0]):
            return self._body(rules[0], cells)
        group = _indented(self.alternatives(predicate, cells))
        shown = " ".join(dict.fromkeys(cell for cell in cells if cell.startswith("?")))
        if not shown:
            return [], [f"EXISTS {{\n{group}\n}}"]
        return [f"{{ SELECT DISTINCT {shown} WHERE {{\n{group}\n}} }}"], []


def _is_view(rule: Rule) -> bool:
    """Whether the rule only renames the ends of one fact, and so needs no group of its own."""
    match rule.body:
        case [Atom(predicate, terms)] if predicate in INPUTS:
            return [term for term in terms if isinstance(term, Variable)] == [*rule.head.terms]
    return False


def _group(patterns: list[str], filters: list[str]) -> str:
    lines = [*patterns, *(f"FILTER({test})" for test in dict.fromkeys(filters))]
    return "{\n" + _indented("\n".join(lines)) + "\n}"


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


def _comment(comment: str) -> str:
    return comment_text(comment.replace("\\", "/"), "#")  # \u000A would end the comment
