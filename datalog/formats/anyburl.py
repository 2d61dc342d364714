"""The rules that fit AnyBURL's language: one path of triples from the head's subject."""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kg2rules.datalog.formats.plain import require_plain
from kg2rules.datalog.learned import PREDICTED, TRIPLE, definitions, figures, translated
from kg2rules.datalog.rewrites import normalized
from kg2rules.datalog.syntax import Atom, Program, Rule, Term, Variable
from kg2rules.errors import Kg2RulesWarning

_INNER = "ABCDEFGHIJKLMNOPQRSTUVW"


def program_text(program: Program) -> str:
    """Lines of predictions, correct predictions, confidence and rule, separated by tabs."""
    require_plain(program, "anyburl")
    defined = definitions(program.rules)
    lines = [_line(rule, defined) for rule in _predicting(defined)]
    if left_out := lines.count(None):
        message = (
            f"{left_out:,} of {len(lines):,} rules do not fit AnyBURL's paths, and are left out."
        )
        warnings.warn(message, Kg2RulesWarning, stacklevel=2)
    return "".join(filter(None, lines))


def _predicting(defined: Mapping[str, list[Rule]]) -> Iterator[Rule]:
    """The learned rules, with ``predicted`` as their head."""
    for output in defined.get(PREDICTED, []):
        match output.body:
            case [Atom(predicate) as learned] if predicate in defined:
                for rule in defined[predicate]:
                    if head := translated(rule.head, learned, output.head):
                        yield replace(rule, head=head)
            case _:
                yield output


def _line(rule: Rule, defined: Mapping[str, list[Rule]]) -> str | None:
    """AnyBURL keeps all terms of a rule distinct, so ``!=`` goes without saying."""
    body = [_triple(atom, defined) for atom in rule.body if isinstance(atom, Atom)]
    if not body or not all(body) or len(body) > len(_INNER):
        return None
    remaining = [atom.terms for atom in normalized(Rule(rule.head, (*filter(None, body),))).body]  # type: ignore[union-attr]
    start, _, end = rule.head.terms
    if not isinstance(start, Variable) or start == end:
        return None
    letters: dict[Term, str] = {start: "X", **({end: "Y"} if isinstance(end, Variable) else {})}
    path = [rule.head.terms]
    here: Term = start
    for letter in _INNER[: len(remaining)]:
        onward = [terms for terms in remaining if here in terms[::2]]
        if len(onward) != 1 or here == end or not isinstance(here, Variable):
            return None
        remaining.remove(step := onward[0])
        path.append(step)
        if (here := step[2] if step[0] == here else step[0]) in letters and here != end:
            return None
        if isinstance(here, Variable):
            letters.setdefault(here, letter)
    names = [term for terms in path for term in terms if term not in letters]
    fits = all(isinstance(n, str) and re.fullmatch(r"[^\s(),]{2,}|[^\s(),A-Z]", n) for n in names)
    if not fits or any(terms[1] in letters for terms in path) or (end in letters and here != end):
        return None
    head, *steps = [f"{p}({letters.get(s, s)},{letters.get(o, o)})" for s, p, o in path]
    known = figures(rule)
    confidence = known.get("confidence", known.get("score", 1))
    support = int(known.get("support", 0))
    predictions = round(support / confidence) if confidence else 0
    return f"{predictions}\t{support}\t{float(confidence)}\t{head} <= {', '.join(steps)}\n"


def _triple(atom: Atom, defined: Mapping[str, list[Rule]]) -> Atom | None:
    """The one triple that the atom stands for."""
    match defined.get(atom.predicate):
        case [Rule(head, [Atom(predicate) as triple])] if predicate == TRIPLE:
            return translated(atom, head, triple)
    return atom if atom.predicate == TRIPLE else None
