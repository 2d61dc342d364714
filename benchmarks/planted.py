"""Seeded graphs in which known rules hold. ``python -m benchmarks.planted`` writes the example."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations

from benchmarks.harness import ROOT
from kg2rules.datalog.syntax import Atom, Rule, Variable
from kg2rules.encoders.graph import RDF_TYPE, Graph, Triple
from kg2rules.encoders.names import WELL_KNOWN, shorten

HELD_OUT = 0.15  # the share of each rule's consequences that is left out of the graph
EX = "http://example.org/"
LABEL = WELL_KNOWN["rdfs"] + "label"

# A predicate that starts with "is" is a class. No two rules share a predicate.
KINDS = {
    "copy": "copy(X,Y) :- a1(X,Y)",
    "inverse": "inverse(X,Y) :- b1(Y,X)",
    "symmetry": "mutual(X,Y) :- mutual(Y,X)",
    "chain2": "chain2(X,Y) :- c1(X,A), c2(A,Y)",
    "chain3": "chain3(X,Y) :- d1(X,A), d2(B,A), d3(B,Y)",
    "class_at_start": "class_at_start(X,Y) :- e1(X,Y), is_e(X)",
    "class_at_end": "class_at_end(X,Y) :- f1(X,Y), is_f(Y)",
    "class_in_middle": "class_in_middle(X,Y) :- g1(X,A), g2(A,Y), is_g(A)",
    "edge_at_start": "edge_at_start(X,Y) :- h1(X,Y), h_side(X,A)",
    "edge_at_end": "edge_at_end(X,Y) :- i1(X,Y), i_side(A,Y)",
    "edge_in_middle": "edge_in_middle(X,Y) :- j1(X,A), j2(A,Y), j_side(A,B)",
    "class": "is_derived(X) :- k1(X,A), is_k(A)",
    "neighbour": "neighbour(X,Y) :- n1(X,Y), n2(Y,A), is_n(A)",
    "both_ends": "both_ends(X,Y) :- o1(X,A), o2(A,Y), is_o(X), is_p(Y)",
    "far_class": "is_far(X) :- q1(X,A), q2(A,B), is_q(B)",
}
BOOK_RULES = [
    "recommend(Z,Y2) :- author(X,Y1), author(X,Y2), likes(Z,Y1)",
    "writesFor(X,P) :- author(X,Y), publisher(Y,P)",
    "friend(X,Y) :- friend(Y,X)",
    "Poet(X) :- author(X,Y), Poetry(Y)",
]


@dataclass(frozen=True)
class Planted:
    """A graph, the rules that made it, and their consequences that it lacks.

    The rules' predicates are the graph's relations and classes, without a namespace.
    """

    triples: list[Triple]
    held_out: list[Triple]
    rules: list[Rule]
    literals: list[Triple] = field(default_factory=list)

    @property
    def graph(self) -> Graph:
        """The triples and literals."""
        return Graph.from_triples(self.triples, self.literals)


def planted(
    kinds: Iterable[str] = KINDS,
    seed: int = 0,
    entities: int = 300,
    irrelevant: int = 2,
    noise: float = 0.03,
) -> Planted:
    """Random facts, so many irrelevant relations, and the rules of these ``KINDS``.

    A side condition holds for half of the entities. ``noise`` is the share of each head's facts
    that follow from nothing. Another seed gives another graph with the same predicates.
    """
    rng = random.Random(seed)
    rules = [_rule(KINDS[kind]) for kind in kinds]
    names = [f"e{i}" for i in range(entities)]
    arities = {atom.predicate: len(atom.terms) for rule in rules for atom in _atoms(rule)}
    arities |= {f"other{i + 1}": 2 for i in range(irrelevant)}
    triples = []
    for predicate, arity in arities.items():
        if arity == 1:
            triples += [(e, RDF_TYPE, predicate) for e in rng.sample(names, entities // 2)]
        else:
            degree = 0.7 if predicate.endswith("_side") else 1.2  # 1 - exp(-0.7) is a half
            pairs = (rng.sample(names, 2) for _ in range(round(degree * entities)))
            triples += [(s, predicate, o) for s, o in pairs]
    return _plant(rng, triples, rules, noise)


def books(seed: int = 0) -> Planted:
    """The built-in example.

    A third of the books have no author, or else ``likes`` alone would imply ``recommend``.
    """
    rng = random.Random(seed)
    sizes = {"Author": 60, "Book": 190, "Reader": 85, "Publisher": 14, "Town": 9}
    of = {kind: [f"{kind.lower()}{i + 1}" for i in range(size)] for kind, size in sizes.items()}
    triples = [(name, RDF_TYPE, kind) for kind, names in of.items() for name in names]
    written = rng.sample(of["Book"], 130)
    authors = (of["Author"] * 2 + rng.choices(of["Author"], k=10))[: len(written)]
    triples += [(author, "author", book) for author, book in zip(authors, written, strict=True)]
    triples += [(book, "publisher", rng.choice(of["Publisher"])) for book in of["Book"]]
    triples += [(book, RDF_TYPE, "Poetry") for book in rng.sample(of["Book"], 55)]
    for reader in of["Reader"]:
        triples += [(reader, "likes", book) for book in rng.sample(of["Book"], rng.randint(2, 4))]
    pairs = (rng.sample(of["Reader"], 2) for _ in range(80))
    triples += [(one, "friend", other) for one, other in pairs]
    triples += [(name, "livesIn", rng.choice(of["Town"])) for name in of["Reader"] + of["Author"]]
    local = _plant(rng, triples, list(map(_rule, BOOK_RULES)), noise=0.04)

    labels = {name: f"{kind} {name[len(kind) :]}" for kind, names in of.items() for name in names}
    labels |= {"author": "wrote", "recommend": "is recommended", "friend": "is a friend of"}
    labels |= {"publisher": "is published by", "Poetry": "book of poems"}
    literals = [(EX + name, LABEL, f'"{label}"') for name, label in labels.items()]
    integer = f"^^<{WELL_KNOWN['xsd']}integer>"
    for book in rng.sample(of["Book"], 100):
        literals.append((EX + book, EX + "pages", f'"{rng.randint(60, 600)}"{integer}'))

    def iris(rows: list[Triple]) -> list[Triple]:
        return [(EX + s, p if p == RDF_TYPE else EX + p, EX + o) for s, p, o in rows]

    return Planted(iris(local.triples), iris(local.held_out), local.rules, literals)


def shape(rule: Rule) -> tuple:
    """Equal for rules that differ only in variable names, atom order, ``!=`` and ``new_``."""
    forms = []
    for body in permutations(_atoms(rule)):
        numbers: dict[object, int] = {}
        forms.append(
            tuple(
                (
                    atom.predicate.removeprefix("new_").lower(),
                    *(numbers.setdefault(term, len(numbers)) for term in atom.terms),
                )
                for atom in (rule.head, *body)
            )
        )
    return min(forms)


def consequences(rule: Rule, triples: Iterable[Triple]) -> set[Triple]:
    """What one application of the rule derives."""
    facts = defaultdict(list)
    for s, p, o in triples:
        facts[o if p == RDF_TYPE else p].append((s,) if p == RDF_TYPE else (s, o))
    bindings: list[dict] = [{}]
    for atom in _atoms(rule):
        bound = [i for i, term in enumerate(atom.terms) if bindings and term in bindings[0]]
        index = defaultdict(list)
        for row in facts[atom.predicate]:
            index[tuple(row[i] for i in bound)].append(row)
        bindings = [
            binding | dict(zip(atom.terms, row, strict=True))
            for binding in bindings
            for row in index[tuple(binding[atom.terms[i]] for i in bound)]
        ]
    name, terms = rule.head.predicate, rule.head.terms
    if len(terms) == 1:
        return {(binding[terms[0]], RDF_TYPE, name) for binding in bindings}
    return {(binding[terms[0]], name, binding[terms[1]]) for binding in bindings}


def _plant(rng: random.Random, given: list[Triple], rules: list[Rule], noise: float) -> Planted:
    """Add most consequences of each rule, and noise that looks like them."""
    triples, held_out = set(given), set()
    for rule in rules:
        derived = sorted(consequences(rule, given) - triples)
        left_out = set(rng.sample(derived, round(HELD_OUT * len(derived))))
        wrong = {
            (rng.choice(derived)[0], *rng.choice(derived)[1:])
            for _ in range(round(noise * len(derived)))
        }
        triples |= set(derived) - left_out | {t for t in wrong - left_out if t[0] != t[2]}
        held_out |= left_out
    for rule in rules:  # Noise in a symmetric relation has consequences too.
        held_out |= consequences(rule, triples) - triples
    return Planted(sorted(triples), sorted(held_out), rules)


def _rule(text: str) -> Rule:
    head, *body = (
        Atom(predicate, tuple(map(Variable, terms.split(","))))
        for predicate, terms in re.findall(r"(\w+)\(([\w,]+)\)", text)
    )
    return Rule(head, tuple(body))


def _atoms(rule: Rule) -> Sequence[Atom]:
    return [literal for literal in rule.body if isinstance(literal, Atom)]


def books_turtle() -> str:
    """The example as Turtle, with a paragraph for each subject."""
    example = books()

    def natural(text: str) -> list:
        return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", text)]

    statements: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for triple in example.triples + example.literals:
        s, p, o = (shorten(term, {"ex": EX}) for term in triple)
        statements[s][p].append(re.sub(r'"(\d+)"\^\^xsd:integer', r"\1", o))
    lines = [
        "# A generated graph of books, authors and readers. These rules hold in it, but 15% of",
        "# their consequences are left out and a few facts are noise. author(X,Y): X wrote Y.",
        *(f"#   {rule}." for rule in BOOK_RULES),
        "",
        f"@prefix ex: <{EX}> .",
        f"@prefix rdfs: <{WELL_KNOWN['rdfs']}> .",
    ]
    for subject in sorted(statements, key=lambda s: (s[-1].isdigit(), natural(s))):
        pairs = sorted(statements[subject].items(), key=lambda item: (item[0][0] != "r", item[0]))
        parts = [
            f"{'a' if p == 'rdf:type' else p} {', '.join(sorted(objects, key=natural))}"
            for p, objects in pairs
        ]
        lines += ["", f"{subject} " + " ;\n    ".join(parts) + " ."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "kg2rules" / "example" / "books.ttl").write_text(books_turtle())
