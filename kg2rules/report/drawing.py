"""Facts and rules as drawings."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count

from kg2rules.datalog.learned import INPUTS, PREDICTED, definitions, translated
from kg2rules.datalog.naming import LEARNED
from kg2rules.datalog.syntax import ANONYMOUS, Atom, Rule, Variable
from kg2rules.encoders.graph import RDF_TYPE, Triple
from kg2rules.encoders.names import Prefixes, parse_literal
from kg2rules.report.svg import Edge, Node, render
from kg2rules.report.wording import Wording

ANYTHING = "_"  # in place of an object that occurs nowhere else


def draw(
    facts: Iterable[Sequence[str]],
    predicted: Sequence[str] | None = None,
    prefixes: Prefixes | None = None,
    labels: Mapping[str, str] | None = None,
) -> str:
    """An SVG document of (subject, relation, object) facts, and of a predicted one, dashed.

    For a rule, pass its body and head with variables as subjects and objects.
    """
    kinds: dict[Triple, str] = {}
    for kind, rows in [("predicted", [predicted] if predicted else []), ("rule", facts)]:
        for s, p, o in rows:
            kinds.setdefault((s, p, o), kind)
    wording = Wording(prefixes or {}, labels, (p for _, p, _ in kinds))
    return render(
        *sketch(kinds, wording), "; ".join(" ".join(map(wording.short, t)) for t in kinds)
    )


def sketch(
    kinds: Mapping[Triple, str], wording: Wording
) -> tuple[dict[Hashable, Node], list[Edge]]:
    """Nodes, and an edge of the given kind for each fact. Classes and values are not shared."""
    nodes: dict[Hashable, Node] = {}
    edges = []

    def add(key: Hashable, term: str, label: str, kind: str) -> Hashable:
        short = wording.short(term)
        nodes.setdefault(key, Node(label, kind, short if short != label else ""))
        return key

    for (s, p, o), kind in kinds.items():
        role = {"predicted": "end", "context": "context"}.get(kind, "")
        source = add(s, s, wording.entity(s), role)
        if p == RDF_TYPE:
            target = add((s, p, o), o, wording.kind(o), "value")
        elif o == ANYTHING or parse_literal(o):
            target = add((s, p, o), o, "any" if o == ANYTHING else wording.entity(o), "value")
        else:
            target = add(o, o, wording.entity(o), role)
        label = "is a" if p == RDF_TYPE else wording.relation(p)
        edges.append(Edge(source, label, target, kind, wording.short(p) if len(label) > 22 else ""))
    return nodes, edges


class Views:
    """Turns the atoms of a learned program back into the facts that they stand for."""

    def __init__(self, program: Iterable[Rule]) -> None:
        self._meaning: dict[str, tuple[Atom, Atom]] = {}
        for name, rules in definitions(program).items():
            for rule in rules:
                if len(rule.body) == 1 and isinstance(only := rule.body[0], Atom):
                    if name == PREDICTED:
                        self._meaning[only.predicate] = only, rule.head
                    elif len(rules) == 1 and only.predicate in INPUTS:
                        self._meaning[name] = rule.head, only

    def facts(self, rule: Rule) -> tuple[Triple, list[Triple]]:
        """The head and the body atoms of a rule, with variables by their names."""
        atoms = [literal for literal in rule.body if isinstance(literal, Atom)]
        fresh = (f"_{n}" for n in count(1))
        head, *body = (self._fact(atom, next(fresh)) for atom in [rule.head, *atoms])
        return head, body

    def _fact(self, atom: Atom, fresh: str) -> Triple:
        if meaning := self._meaning.get(atom.predicate):
            atom = translated(atom, *meaning) or atom
        terms = [term.name if isinstance(term, Variable) else str(term) for term in atom.terms]
        if atom.terms[:1] == (ANONYMOUS,):
            terms[0] = fresh
        name = atom.predicate.removeprefix(LEARNED)
        if len(terms) == 3:
            return terms[0], terms[1], terms[2]
        if len(terms) == 2:
            return terms[0], "linked to" if name == "linked" else name, terms[1]
        return ",".join(terms), RDF_TYPE, name
