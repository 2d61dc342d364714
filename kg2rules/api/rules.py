"""Rules and programs as users get them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kg2rules.datalog.formats import export_rules
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.syntax import Program, Rule
from kg2rules.encoders.graph import RDF_TYPE, Triple
from kg2rules.encoders.vocabulary import LINKED
from kg2rules.explain.rules.bodies import CodedRule, rule_outputs
from kg2rules.explain.rules.cover import Derivation
from kg2rules.explain.rules.program import LINK, Language, header, variable_names
from kg2rules.files import PathLike, write_text
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.records import Records


@dataclass(frozen=True)
class LearnedRule:
    """Wherever the body matches, on any graph, the model gives the head at least ``score``.

    On the graph that the rule was extracted for, ``support`` counts the derived facts that the
    graph has, ``confidence`` is their share, and ``predictions`` counts the others.
    """

    text: str
    score: float
    head: Triple  # with variables as subject and object
    body: tuple[Triple, ...]
    support: int | None = None
    confidence: float | None = None
    predictions: int | None = None

    def __str__(self) -> str:
        return self.text

    def save_svg(self, path: PathLike) -> None:
        """Write the rule's diagram."""
        write_text(path, self._repr_svg_())

    def _repr_svg_(self) -> str:
        from kg2rules.report.drawing import draw

        return draw(self.body, self.head)


@dataclass(frozen=True, repr=False)
class RuleSet:
    """A program, and the learned rules in it."""

    program: Program
    rules: Records[LearnedRule]
    partial: bool = False  # a search for all rules ran out of budget
    covered: float | None = None  # the share of the graph's predictions that the rules derive
    claim: str = ""  # what holds of the program, in words

    def __repr__(self) -> str:
        return f"<RuleSet of {len(self.rules):,} rules>"

    @cached_property
    def text(self) -> str:
        """The program as plain clingo runs it."""
        return self.export("clingo")

    def export(self, format: str) -> str:
        """The program for clingo, pydatalog, souffle, sparql, sql or anyburl, or as json."""
        return export_rules(self.program, format)

    def save(self, path: PathLike, format: str = "clingo") -> None:
        """Write the program."""
        write_text(path, self.export(format))

    def _repr_html_(self) -> Any:
        return self.rules.to_frame().drop(columns=["head", "body"], errors="ignore")._repr_html_()


def learned(
    language: Language, rules: Sequence[CodedRule | Derivation]
) -> tuple[Records[LearnedRule], list[Rule]]:
    """Each rule as a record, and as Datalog under a comment with its figures."""
    coded = [rule.rule if isinstance(rule, Derivation) else rule for rule in rules]
    scores = language.model.scores(rule_outputs(language.model, coded)).tolist()
    records, printed = Records[LearnedRule](), []
    for given, rule, score in zip(rules, coded, scores, strict=True):
        datalog, comment = language.rule(rule), f"score {score}"
        head, *body = _triples(language, rule)
        record = LearnedRule(rule_text(datalog), score, head, tuple(body))
        if isinstance(given, Derivation):
            support, confidence = given.matches.support, round(given.matches.confidence, 3)
            record = replace(
                record, support=support, confidence=confidence, predictions=len(given.predictions)
            )
            comment += f", support {support}, confidence {confidence}"
        records.append(record)
        printed.append(replace(datalog, comment=comment))
    return records, printed


def rule_set(
    model: MGNN, rules: Sequence[CodedRule | Derivation], threshold: float, claim: str
) -> RuleSet:
    """The program of these rules, under a header with the threshold and the claim."""
    language = Language(model)
    records, printed = learned(language, rules)
    return RuleSet(language.program(printed, header(threshold, claim)), records, claim=claim)


def _triples(language: Language, rule: CodedRule) -> list[Triple]:
    names, triples = variable_names(rule), []
    for s, p, o in (rule.head, *rule.body):
        kind, name, *value = ("relation", LINK) if p == LINKED else language.vocabulary.keys[p]
        rest = {"relation": (name, names[o].name), "class": (RDF_TYPE, name)}
        triples.append((names[s].name, *rest.get(kind, (name, value[0] if value else "_"))))
    return triples
