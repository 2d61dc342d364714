"""A program for Soufflé, which reads triple.facts and literal.facts."""

from kg2rules.datalog.formats.plain import plain_rules
from kg2rules.datalog.learned import INPUTS, PREDICTED
from kg2rules.datalog.printer import comment_text, literal_text
from kg2rules.datalog.rewrites import predicates
from kg2rules.datalog.syntax import Atom, Literal, Program

# Soufflé's words, and two macros of the C preprocessor through which it reads programs.
_KEYWORDS = """acos acosh as asin asinh atan atanh autoinc band bnot bor brie bshl bshr bshru btree
btree_delete bxor cat choice contains cos cosh count debug_delta eqrel exp false float inline input
land lnot log lor lxor magic match max mean min nil no_inline no_magic number ord output overridable
printsize range recursive_iteration_cnt sin sinh stateful strlen substr sum symbol tan tanh to_float
to_number to_string to_unsigned true unsigned linux unix"""


def program_text(program: Program) -> str:
    """Declarations, then rules."""
    rules = plain_rules(program, "souffle", _KEYWORDS.split())
    arities = {**dict.fromkeys([*INPUTS, PREDICTED], 3), **predicates(rules)}
    lines = [
        f".decl {name}({', '.join(f'c{i + 1}: symbol' for i in range(arity))})"
        for name, arity in arities.items()
    ]
    lines += [*(f".input {name}" for name in INPUTS), f".output {PREDICTED}", ""]
    for rule in rules:
        body = f" :- {', '.join(map(_literal, rule.body))}" if rule.body else ""
        lines.append(f"{_comment(rule.comment)}{_literal(rule.head)}{body}.")
    return _comment(program.comment) + "\n".join(lines) + "\n"


def _literal(literal: Literal) -> str:
    text = literal_text(literal).replace("\t", r"\t").replace("\r", r"\r")
    return f"{text}()" if isinstance(literal, Atom) and not literal.terms else text


def _comment(comment: str) -> str:
    return comment_text(comment.replace("\\", "/"), "//")  # a backslash would join two lines
