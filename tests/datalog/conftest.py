"""A small store whose contents the naive evaluator works out, and a way to run the command."""

from functools import partial

import pytest

from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.store import Store
from tests.datalog import naive

EX = "http://example.org/"
TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"

RULES = rf"""% A program in the shape of a rules file.

likes(X,Y) :- triple(X,"{EX}likes",Y).
author(X,Y) :- triple(X,"{EX}author",Y).
type(X) :- triple(X,"{TYPE}","{EX}Novel").
english(X) :- literal(X,"{EX}language","\"en\"").
dated(X) :- literal(X,"{EX}year",_).
entity(X) :- triple(X,_,_).
entity(X) :- triple(_,P,X), P != "{TYPE}".
linked(X,Y) :- triple(X,P,Y), P != "{TYPE}".
linked(X,Y) :- triple(Y,P,X), P != "{TYPE}".
% score 0.9, support 20, confidence 0.8
new_recommend(X,Y) :- likes(X,A), author(B,A), author(B,Y), X != Y.
% score 0.6, support 3, confidence 0.5
new_recommend(X,Y) :- likes(X,A), likes(B,A), likes(B,Y), type(Y), author(C,Y), dated(A).
% score 0.5, support 2, confidence 0.5
new_recommend(X,Y) :- likes(Y,Y), entity(X).
% score 0.7, support 9, confidence 0.75
new_popular(X) :- likes(A,X), english(X), linked(A,B).
% score 0.4, support 4, confidence 0.4
new_writer(X) :- author(X,A), type(A).
% score 0.3, support 1, confidence 0.25
new_knows(X,X) :- author(X,A), likes(X,A), dated(B).
predicted(X,"{EX}recommend",Y) :- new_recommend(X,Y).
predicted(X,"{EX}knows",Y) :- new_knows(X,Y).
predicted(X,"{TYPE}","{EX}Popular") :- new_popular(X).
predicted(X,"{TYPE}","{EX}Writer") :- new_writer(X).
"""
PROGRAM = parse_program(RULES)
LEARNED = [rule for rule in PROGRAM.rules if rule.head.predicate.startswith("new_")]
SCORES = [900, 600, 500, 700, 400, 300]

BOOKS = {
    "triple": [
        tuple(EX + name for name in line.split())
        for line in [
            *("ann likes emma", "ann likes dracula", "bob likes emma", "bob likes persuasion"),
            *("cy likes dracula", "austen author emma", "austen author persuasion"),
            *("austen author sanditon", "stoker author dracula", "stoker author miss"),
            *("ann knows bob", "bob knows cy", "cy knows dee"),
        ]
    ]
    + [(EX + "persuasion", TYPE, EX + "Novel")],
    "literal": [(EX + "emma", EX + "language", '"en"'), (EX + "emma", EX + "year", '"1815"')],
}


def random_graph(random):
    entities = [f"{EX}e{i}" for i in range(6)]

    def some(relation, objects, size):
        return {(random.choice(entities), relation, random.choice(objects)) for _ in range(size)}

    edges = some(EX + "likes", entities, 7) | some(EX + "author", entities, 6)
    values = some(EX + "language", ['"en"', '"fr"'], 4) | some(EX + "year", ['"1"', '"2"'], 3)
    return {"triple": sorted(edges | some(TYPE, [EX + "Novel"], 3)), "literal": sorted(values)}


def derived(graph):
    return naive.derive([PROGRAM.rules], graph)


def matches(graph):
    """For each rule's number and each fact that it derives, the sets of facts that it can match."""
    known, found = derived(graph), {}
    views = {rule.head.predicate: rule for rule in PROGRAM.rules[:5]}
    for number, rule in enumerate(LEARNED, 1):
        (output,) = [r for r in PROGRAM.rules[-4:] if r.body[0].predicate == rule.head.predicate]
        for values in naive.solve(rule.body, {}, known):
            ends = dict(zip(output.body[0].terms, map(values.get, rule.head.terms), strict=True))
            fact = tuple(naive.value(term, ends) for term in output.head.terms)
            choices = [frozenset()]
            for atom in rule.body:
                if view := views.get(getattr(atom, "predicate", None)):
                    inner = dict(zip(view.head.terms, map(values.get, atom.terms), strict=True))
                    (source,) = view.body
                    rows = [
                        row
                        for row in graph[source.predicate]
                        if all(map(naive.bind, source.terms, row, [inner] * 3))
                    ]
                    choices = [choice | {row} for choice in choices for row in rows]
            found.setdefault((number, fact), set()).update(choices)
    return found


def write_store(path, graph):
    found = {key: sets for key, sets in matches(graph).items() if key[1] not in graph["triple"]}
    scores = {}
    for rule, fact in found:
        scores[fact] = max(scores.get(fact, 0), SCORES[rule - 1])
    ids = {fact: i for i, fact in enumerate(sorted(scores, key=lambda f: (-scores[f], f)), 1)}
    tables = {
        **graph,
        "prediction": [(i, *fact, scores[fact]) for fact, i in ids.items()],
        "rule": [(i, "", rule_text(rule), SCORES[i - 1]) for i, rule in enumerate(LEARNED, 1)],
        "derives": [(rule, ids[fact]) for rule, fact in found],
        "evidence": [
            (ids[fact], rule, *used)
            for (rule, fact), sets in found.items()
            for used in min(map(sorted, sets))
        ],
    }
    with Store.create(path, "model", "graph") as store:
        store.replace(tables, {"program": RULES, "prefixes": {"ex": EX}})
    return path


@pytest.fixture(scope="session")
def books(tmp_path_factory):
    """Prediction 1 is "ann recommend emma", and 3 is "ann recommend miss"."""
    path = write_store(tmp_path_factory.mktemp("books") / "store.duckdb", BOOKS)
    ann, dracula, stoker, miss = (EX + name for name in ("ann", "dracula", "stoker", "miss"))
    steps = [(ann, EX + "likes", dracula), (stoker, EX + "author", dracula)]
    steps.append((stoker, EX + "author", miss))
    with Store.extend(path, "model", "graph") as store:
        explanations = {
            "path": [(1, 3, 1, 800)],
            "path_edge": [(1, i, *fact) for i, fact in enumerate(steps, 1)],
            "about": [("g", 3)],
            "occurrence": [(1, 7, "g")],
            "member": [(1, stoker), (1, EX + "cy")],
        }
        store.replace(explanations, {"concepts": {"program": "seen(G) :- occurrence(_,_,G)."}})
    return path


@pytest.fixture
def command(cli):
    """Run ``kg2rules query`` in this process, for its status, output and notes."""
    return partial(cli, "query")
