"""A Python module for pyDatalog."""

import builtins
import keyword
import textwrap

from kg2rules.datalog.formats.plain import plain_rules
from kg2rules.datalog.learned import INPUTS, PREDICTED
from kg2rules.datalog.printer import comment_text
from kg2rules.datalog.rewrites import predicates
from kg2rules.datalog.syntax import Atom, Comparison, Literal, Program, Term, Variable, variables

_KEYWORDS = {*keyword.kwlist, *dir(builtins), "pyDatalog", "ask", "concat", "rank", "running_sum"}
_USAGE = """Import this module, then:
    pyDatalog.assert_fact("triple", subject, relation, object)  # and "literal"
    pyDatalog.ask("predicted(S, P, O)").answers"""


def program_text(program: Program) -> str:
    """Statements that add the rules to pyDatalog's database."""
    rules = plain_rules(program, "pydatalog", _KEYWORDS)
    names = dict.fromkeys([*INPUTS, PREDICTED, *predicates(rules)])
    terms = ", ".join([*names, *(variable.name for variable in variables(rules))])
    lines = ["from pyDatalog import pyDatalog", "", "pyDatalog.create_terms("]
    lines += [f'    "{line} "' for line in textwrap.wrap(terms, 90, break_long_words=False)]
    lines += [")", ""]
    if PREDICTED not in predicates(rules):  # pyDatalog refuses to ask for an unknown predicate
        lines += [f"{sign}{PREDICTED}('', '', '')" for sign in "+-"]
    for rule in rules:
        head, body = _literal(rule.head), " & ".join(map(_literal, rule.body))
        lines.append(
            comment_text(rule.comment, "#") + (f"{head} <= {body}" if body else f"+{head}")
        )
    # The usage comes first, since Python takes an encoding from a comment on the first two lines.
    return comment_text(f"{_USAGE}\n\n{program.comment}", "#") + "\n".join(lines) + "\n"


def _literal(literal: Literal) -> str:
    if isinstance(literal, Comparison):
        return f"({_term(literal.left)} != {_term(literal.right)})"
    assert isinstance(literal, Atom)
    return f"{literal.predicate}({', '.join(map(_term, literal.terms))})"


def _term(term: Term) -> str:
    return term.name if isinstance(term, Variable) else repr(term)
