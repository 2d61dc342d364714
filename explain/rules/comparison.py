"""What an engine derives from a program, against what the model predicts."""

from collections.abc import Callable
from dataclasses import dataclass

from kg2rules.datalog.engines import Limits, evaluate
from kg2rules.datalog.learned import PREDICTED, TRIPLE
from kg2rules.datalog.syntax import Program, Row
from kg2rules.errors import LimitError
from kg2rules.explain.rules.samples import Sample

# Facts read or derived for each second of the time limit: a fraction of what an engine can do.
RATES = {"clingo": 12_000, "pydatalog": 1_500, "duckdb": 30_000}
_EXAMPLES = 5
_ATTEMPTS = 3


@dataclass(frozen=True)
class EngineRun:
    """Of ``compared`` predictions an engine lacks ``missing``, and it derives ``extra`` others.

    ``sample`` is the number of entities that it was limited to, if it was.
    """

    engine: str
    missing: int
    extra: int
    sample: int | None
    compared: int
    missing_examples: tuple[Row, ...]
    extra_examples: tuple[Row, ...]


def compare(
    program: Program, engine: str, sample: Callable[[float], Sample], work: int, limits: Limits
) -> EngineRun:
    """Run the program on as large a share of the ``work`` as the limits allow.

    Raises LimitError if samples a hundred times smaller than planned are still too much.
    """
    share = min(1, RATES[engine] * limits.seconds / max(work, 1))
    for _ in range(_ATTEMPTS - 1):
        part = sample(share)
        try:
            return _run(program, engine, part, limits)
        except LimitError:
            if not work:
                raise
            share /= 10
    return _run(program, engine, sample(share), limits)


def _run(program: Program, engine: str, part: Sample, limits: Limits) -> EngineRun:
    found = evaluate(program, part.facts, [PREDICTED], engine, limits)[PREDICTED]
    missing, extra = list(part.wanted - found), list(found - part.wanted - part.facts[TRIPLE])
    if part.also:
        extra = [fact for fact, right in zip(extra, part.also(extra), strict=True) if not right]
    examples = (tuple(sorted(facts, key=str)[:_EXAMPLES]) for facts in (missing, extra))
    return EngineRun(engine, len(missing), len(extra), part.entities, len(part.wanted), *examples)
