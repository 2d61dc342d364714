"""The program behind a model's predictions."""

from collections.abc import Sequence

from kg2rules.api.models import Model, cutoff_for, load_mgnn, read_for
from kg2rules.api.rules import RuleSet, learned
from kg2rules.datalog.learned import LITERAL, TRIPLE
from kg2rules.datalog.printer import fact_lines
from kg2rules.encoders.reading import Source, read_graph
from kg2rules.explain.rules.cover import Derivation, cover
from kg2rules.explain.rules.program import Language, header
from kg2rules.files import PathLike, replacing
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.threads import using_threads


def extract(
    model: Model, graph: Source, *, threshold: float | None = None, threads: int | None = None
) -> RuleSet:
    """Minimal sound rules that derive exactly the model's predictions on the graph."""
    loaded = load_mgnn(model)
    cutoff, coding = cutoff_for(loaded, threshold), read_for(loaded, graph)
    with using_threads(threads):
        scorer = loaded.on(coding.graph)
        derivations = cover(loaded, scorer, new_facts(scorer, cutoff)[0], cutoff)
        return covering_rules(loaded, derivations, threshold or loaded.threshold)


def covering_rules(model: MGNN, derivations: Sequence[Derivation], threshold: float) -> RuleSet:
    """The program of rules that cover the predictions on a graph."""
    language = Language(model)
    records, rules = learned(language, derivations)
    comment = header(
        threshold,
        "On every graph they derive only what the model predicts.\n"
        "On the graph that they were extracted for, they derive all of it.",
    )
    return RuleSet(language.program(rules, comment), records, covered=1.0)


def write_facts(graph: Source, path: PathLike) -> None:
    """Write the graph as the ``triple`` and ``literal`` facts that a program reads."""
    read = read_graph(graph)
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8", newline="") as file:
        file.writelines(fact_lines(TRIPLE, read.triples()))
        file.writelines(fact_lines(LITERAL, read.literal_triples()))
