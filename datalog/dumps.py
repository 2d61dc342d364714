"""A store as text for other tools: logic facts, and RDF."""

from collections.abc import Iterator
from functools import lru_cache

from kg2rules.datalog import rdf_terms
from kg2rules.datalog.printer import comment_text, fact_lines, program_text
from kg2rules.datalog.scopes import library
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import Program

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XSD = "http://www.w3.org/2001/XMLSchema#"
_TERMS = f"{rdf_terms.LOCAL}terms#"  # no name is encoded with # or /, so none can collide


def logic_lines(store: Store) -> Iterator[str]:
    """Every table as facts, then the ready rules, for plain clingo."""
    for name, table in store.tables.items():
        yield comment_text(f"{table}: {table.about}")
        yield f"#defined {name}/{len(table.columns)}.\n"
        yield from fact_lines(name, store.stream(f'FROM "{name}" ORDER BY ALL'))
        yield "\n"
    yield program_text(Program(library().rules, "Ready rules"))


def rdf_lines(store: Store) -> Iterator[str]:
    """Predictions, rules and evidence in N-Triples. Facts are described, and never asserted."""

    @lru_cache(2**18)
    def term(name: str) -> str:
        return name if rdf_terms.is_blank(name) else rdf_terms.iri(name)

    def node(kind: str, *numbers: int) -> str:
        return f"<{rdf_terms.LOCAL}{kind}/{'/'.join(map(str, numbers))}>"

    def about(subject: str, /, **values: str) -> str:
        rdf = ("type", "subject", "predicate", "object")
        pairs = ((f"{_RDF if key in rdf else _TERMS}{key}", value) for key, value in values.items())
        return "".join(f"{subject} <{key}> {value} .\n" for key, value in pairs)

    def share(per_mille: int) -> str:
        return f'"{per_mille / 1000:.3f}"^^<{_XSD}decimal>'

    for number, _, text, score in store.stream("FROM rule ORDER BY ALL"):
        described = {"text": rdf_terms.string(text), "score": share(score)}
        yield about(node("rule", number), type=f"<{_TERMS}Rule>", **described)
    for number, s, p, o, score in store.stream("FROM prediction ORDER BY ALL"):
        fact = {"subject": term(s), "predicate": rdf_terms.iri(p), "object": term(o)}
        yield about(node("prediction", number), type=f"<{_TERMS}Prediction>", **fact)
        yield about(node("prediction", number), score=share(score))
    for rule, number in store.stream("FROM derives ORDER BY Pred, Rule"):
        yield about(node("prediction", number), derivation=node("derivation", number, rule))
        yield about(node("derivation", number, rule), rule=node("rule", rule))
    evidence = """
        SELECT S, P, O, list((Pred, Rule) ORDER BY Pred, Rule), (S, P, O) IN (FROM literal)
        FROM evidence GROUP BY S, P, O ORDER BY S, P, O"""
    for number, (s, p, o, uses, is_value) in enumerate(store.stream(evidence), 1):
        value = rdf_terms.literal(o) if is_value else term(o)
        fact = {"subject": term(s), "predicate": rdf_terms.iri(p), "object": value}
        yield about(node("fact", number), type=f"<{_RDF}Statement>", **fact)
        for use in uses:
            yield about(node("derivation", *use), evidence=node("fact", number))
