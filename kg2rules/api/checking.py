"""Comparing a file of rules with a model."""

from dataclasses import asdict, dataclass

from kg2rules.api.models import Model, cutoff_for, load_mgnn, read_for
from kg2rules.api.querying import read_rules
from kg2rules.datalog.engines import evaluate
from kg2rules.datalog.learned import LITERAL, PREDICTED, TRIPLE
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.reading import Source
from kg2rules.files import PathLike
from kg2rules.gnn.answers import new_facts


@dataclass(frozen=True)
class Check:
    """How the engines' results differ from the model's predictions."""

    predictions: int
    engines: list[dict]

    @property
    def passed(self) -> bool:
        """Whether nothing differs."""
        return not any(engine["missing"] or engine["extra"] for engine in self.engines)

    def summary(self) -> dict:
        """The outcome as JSON."""
        return asdict(self)


def check(model: Model, rules: PathLike, graph: Source, *, predicted: Ids | None = None) -> Check:
    """Run the rules in both engines. ``predicted`` saves finding the model's facts again."""
    loaded, program = load_mgnn(model), read_rules(rules)
    coding = read_for(loaded, graph)
    if predicted is None:
        predicted = new_facts(loaded.on(coding.graph), cutoff_for(loaded, None))[0]
    wanted, engines = set(coding.names(predicted)), []
    facts = {TRIPLE: set(coding.graph.triples()), LITERAL: set(coding.graph.literal_triples())}
    for engine in ("clingo", "pydatalog"):
        found = evaluate(program, facts, [PREDICTED], engine)[PREDICTED] - facts[TRIPLE]
        engines.append(
            {
                "engine": engine,
                "missing": len(wanted - found),
                "extra": len(found - wanted),
                "sample": None,
            }
        )
    return Check(len(wanted), engines)
