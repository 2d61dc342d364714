"""Which predicate a name in a question means."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from kg2rules.datalog.analysis import fault, needed, validate
from kg2rules.datalog.naming import Names
from kg2rules.datalog.parser import GOAL, parse_program
from kg2rules.datalog.printer import literal_text
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import Atom, Program, Rule, Signature, atoms, rewrite
from kg2rules.errors import nearest


@cache
def library() -> Program:
    """The ready rules."""
    text = files("kg2rules.datalog").joinpath("library.lp").read_text("utf-8")
    return parse_program(text, "library.lp")


def stored_program(store: Store) -> Program:
    """The learned rules, as the rules file has them."""
    return parse_program(store.metadata("program", ""), f"the program in {store.path}")


def _programs(store: Store) -> Iterator[Program]:
    """Each is read only if the question needs it."""
    yield library()
    yield parse_program(store.metadata("concepts", {}).get("program", ""), f"{store.path}")
    yield stored_program(store)


def linked(own: Program, store: Store) -> Program:
    """The rules that the question needs, with one name for each predicate.

    As in clingo, a predicate is a name and an arity. It is looked up in the user's rules, the
    store's tables, the ready rules and the stored programs, in that order. The user's rules add
    to a table of the same predicate, but do not disturb the other programs.
    """
    tables = {(name, len(table.columns)): name for name, table in store.tables.items()}
    usage = {signature: repr(store.tables[name]) for signature, name in tables.items()}
    names, visible, borrowed = Names(store.tables), dict(tables), list[Rule]()

    def define(program: Program, scope: dict[Signature, str]) -> dict[Signature, str]:
        for head in (rule.head for rule in program.rules):
            if head.signature not in scope:
                scope[head.signature] = names.fresh(head.predicate)
                usage.setdefault(head.signature, literal_text(head))
        return scope

    define(own, visible)
    used = {atom.signature for rule in own.rules for atom in atoms(rule.body)}
    programs = _programs(store)
    while (missing := used - visible.keys()) and (program := next(programs, None)):
        scope = define(program, {})
        for signature in sorted(set(program.defined) - scope.keys() - tables.keys()):
            scope[signature] = names.fresh(signature[0])
        rules = needed(program.rules, [name for name, _ in missing])
        borrowed += [_renamed(rule, tables | scope) for rule in rules]
        visible = scope | visible
    visible = {signature: names.fresh(signature[0]) for signature in own.defined} | visible
    for rule, atom in _body_atoms(own):
        if atom.signature not in visible:
            raise fault(_unknown(atom, usage), rule, atom.predicate)
    rules = [*borrowed, *(_renamed(rule, visible) for rule in own.rules)]
    validate(rules)
    return Program(tuple(needed(rules, [GOAL])))


def _body_atoms(program: Program) -> Iterator[tuple[Rule, Atom]]:
    return ((rule, atom) for rule in program.rules for atom in atoms(rule.body))


def _renamed(rule: Rule, scope: dict[Signature, str]) -> Rule:
    if all(scope.get(a.signature) == a.predicate for a in (rule.head, *atoms(rule.body))):
        return rule
    return rewrite(rule, Atom, lambda a: Atom(scope.get(a.signature, a.predicate), a.terms))


def _unknown(atom: Atom, usage: dict[Signature, str]) -> str:
    for (name, arity), text in usage.items():
        if name == atom.predicate:
            count = f"{arity} argument{'s' * (arity != 1)}, not {len(atom.terms)}"
            return f"{name} takes {count}: {text}. Write _ for any that you do not need."
    if atom.predicate in ("removed", "lost"):
        return f"{atom.predicate} exists only in a what-if. Add --without FILE."
    suggestion = nearest(atom.predicate, {name for name, _ in usage} - {GOAL})
    return f"There is no predicate {atom.predicate}.{suggestion} Query with no goal to list them."
