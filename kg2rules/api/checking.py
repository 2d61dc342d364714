"""Comparing a file of rules with a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from kg2rules.api.models import Model, cutoff_for, load_mgnn, read_for, warn
from kg2rules.api.querying import read_rules
from kg2rules.api.rules import RuleSet
from kg2rules.datalog.analysis import validate
from kg2rules.datalog.engines import Limits, evaluate
from kg2rules.datalog.learned import LITERAL, PREDICTED, TRIPLE, definitions
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.syntax import Program
from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import Ids
from kg2rules.encoders.reading import Source
from kg2rules.errors import InputError, LimitError, nearest
from kg2rules.explain.rules import samples
from kg2rules.explain.rules.comparison import RATES, EngineRun, compare
from kg2rules.explain.rules.compiled import compiled, compiled_work, is_compiled
from kg2rules.explain.rules.matching import Matcher
from kg2rules.explain.rules.program import Language, stated_threshold
from kg2rules.explain.rules.unfolding import Unfolder, completed
from kg2rules.explain.rules.verdicts import COUNTED, Claim, counted, counting_rules, judge
from kg2rules.files import PathLike
from kg2rules.gnn.answers import new_facts
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.threads import using_threads
from kg2rules.records import Records

SOUND, UNSOUND, OUTSIDE = "sound", "unsound", "outside"
_Counts = tuple[int, int] | None  # derived facts, and those of them that the graph has


@dataclass(frozen=True)
class CheckedRule:
    """A rule is ``sound``, ``unsound``, or ``outside`` the model's language.

    The model captures it at every threshold up to ``score``. On the graph, ``support`` counts the
    derived facts that the graph has, ``confidence`` is their share, and ``predictions`` the others.
    """

    text: str
    line: int | None
    verdict: str
    score: float | None
    note: str
    support: int | None = None
    confidence: float | None = None
    predictions: int | None = None


@dataclass(frozen=True, repr=False)
class Check:
    """The verdict on each rule and, given a graph, how each engine differs from the model."""

    threshold: float
    rules: Records[CheckedRule]
    predictions: int | None = None
    engines: tuple[EngineRun, ...] = ()
    unfinished: tuple[str, ...] = ()  # engines that ran into a limit even on a sample
    compiled: bool = False  # the program is the network itself, so it has no rules to test

    def __repr__(self) -> str:
        return f"<Check of {len(self.rules):,} rules, {'passed' if self.passed else 'failed'}>"

    @property
    def passed(self) -> bool:
        """Whether all rules are sound and, given a graph, engines finished and none differs."""
        differs = any(run.missing or run.extra for run in self.engines)
        unconfirmed = bool(self.unfinished) and not self.engines
        return all(rule.verdict == SOUND for rule in self.rules) and not differs and not unconfirmed

    def summary(self) -> dict[str, Any]:
        """The outcome as JSON, without the verdict on each rule."""
        verdicts = Counter(rule.verdict for rule in self.rules)
        return {
            "passed": self.passed,
            "threshold": self.threshold,
            "compiled": self.compiled,
            "rules": len(self.rules),
            "unsound": verdicts[UNSOUND],
            "outside": verdicts[OUTSIDE],
            "predictions": self.predictions,
            "engines": [asdict(run) for run in self.engines],
            "unfinished": list(self.unfinished),
        }


def check(
    model: Model,
    rules: PathLike | RuleSet,
    graph: Source | None = None,
    *,
    threshold: float | None = None,
    engine: str | None = None,
    limits: Limits | None = None,
    threads: int | None = None,
    predicted: Ids | None = None,
) -> Check:
    """Test each rule of a Datalog, AnyBURL or AMIE file; on a graph, also run the whole program.

    The threshold is the given one, or that in the file's header, or the model's. Without an
    ``engine``, clingo and pyDatalog both run. ``predicted`` saves finding the model's facts again.
    """
    if engine is not None and engine not in RATES:
        raise InputError(
            f"The engines are {', '.join(RATES)}, not {engine}.{nearest(engine, RATES)}"
        )
    loaded, limits = load_mgnn(model), limits or Limits()
    coding = None if graph is None else read_for(loaded, graph)
    prefixes = coding.graph.prefixes if coding else {}
    program = rules.program if isinstance(rules, RuleSet) else read_rules(rules, prefixes)
    stated = stated_threshold(program)
    threshold = next(t for t in (threshold, stated, loaded.threshold) if t is not None)
    cutoff, language = cutoff_for(loaded, threshold), Language(loaded)
    names = [engine] if engine else ["clingo", "pydatalog"]
    if is_compiled(program):
        with using_threads(threads):
            return _check_compiled(language, program, coding, threshold, names[0], limits)
    full = completed(language, program)
    validate(full.rules, {TRIPLE: 3, LITERAL: 3})
    unfolder = Unfolder(language, full)
    with using_threads(threads):
        claims = judge(loaded, unfolder, cutoff)
        if coding is None:
            return Check(threshold, Records(_checked(loaded, c, cutoff, None) for c in claims))
        if predicted is None:
            predicted = new_facts(loaded.on(coding.graph), cutoff)[0]
    matcher = Matcher(loaded.vocabulary, loaded.allowed, loaded.vocabulary.encode(coding.graph))
    counts = _counts(claims, unfolder, coding, matcher, limits)
    checked = Records(_checked(loaded, c, cutoff, n) for c, n in zip(claims, counts, strict=True))
    if stated is None and PREDICTED not in definitions(program.rules):
        program = full
    cases, facts = [case for claim in claims for case in claim.cases], predicted

    def sample(share: float) -> samples.Sample:
        if share == 1:
            return samples.whole(coding, facts)
        return samples.by_subject(coding, matcher, cases, facts, share)

    work = len(coding.graph) + len(facts) + sum(count[0] for count in counts if count)
    work *= all(claim.exact for claim in claims)  # no part of the graph can speak for the others
    return Check(threshold, checked, len(facts), *_compared(program, names, sample, work, limits))


def _check_compiled(
    language: Language,
    program: Program,
    coding: Coding | None,
    threshold: float,
    engine: str,
    limits: Limits,
) -> Check:
    """It claims to equal the model on every graph, so a part of the graph is a test of its own."""
    model, cutoff = language.model, language.model.calibration.cutoff(threshold)
    if coding is None:
        if set(program.rules) != set(compiled(language, threshold).rules):
            raise InputError(
                "This is not what the model compiles to at this threshold, and a compiled program"
                " has no rules to test one by one. Give a graph to compare the two on."
            )
        return Check(threshold, Records(), compiled=True)
    graph, facts = coding.graph, new_facts(model.on(coding.graph), cutoff)[0]
    work = compiled_work(model, graph)

    def sample(share: float) -> samples.Sample:
        if share == 1:
            return samples.whole(coding, facts)
        size, part = 4, samples.neighbourhood(graph, facts[:, 0], 4)
        while (size := size * 3 // 2) < len(graph.entities):
            larger = samples.neighbourhood(graph, facts[:, 0], size)
            if compiled_work(model, larger) > share * work:
                break
            part = larger
        found = samples.whole(Coding(model.vocabulary, part), new_facts(model.on(part), cutoff)[0])
        return found._replace(entities=len(part.entities))

    runs = _compared(program, [engine], sample, work, limits)
    return Check(threshold, Records(), len(facts), *runs, compiled=True)


def _compared(
    program: Program,
    engines: list[str],
    sample: Callable[[float], samples.Sample],
    work: int,
    limits: Limits,
) -> tuple[tuple[EngineRun, ...], tuple[str, ...]]:
    """The runs that finished, and the engines that did not."""
    runs, unfinished = [], []
    for name in engines:
        try:
            runs.append(compare(program, name, sample, work, limits))
        except LimitError as error:
            warn(f"{error} Raise --time-limit, or check on a smaller graph.")
            unfinished.append(name)
    return tuple(runs), tuple(unfinished)


def _counts(
    claims: Sequence[Claim], unfolder: Unfolder, coding: Coding, matcher: Matcher, limits: Limits
) -> list[_Counts]:
    """What the matcher cannot count, an engine does. None where the limits allow neither."""
    counts = [counted(claim, matcher) if claim.exact else None for claim in claims]
    others = [i for i, claim in enumerate(claims) if not claim.exact]
    if rules := counting_rules(unfolder, [claims[i] for i in others]):
        with suppress(LimitError):
            facts = samples.input_facts(coding.graph)
            program = Program((*unfolder.program.rules, *rules))
            rows = evaluate(program, facts, [COUNTED], None, limits)[COUNTED]
            derived = Counter(row[0] for row in rows)
            held = Counter(row[0] for row in rows if row[1:] in facts[TRIPLE])
            for n in {rule.head.terms[0] for rule in rules if isinstance(rule.head.terms[0], int)}:
                counts[others[n]] = derived[n], held[n]
    return counts


def _checked(model: MGNN, claim: Claim, cutoff: int, counts: _Counts) -> CheckedRule:
    rule = CheckedRule(rule_text(claim.rule), claim.rule.line, OUTSIDE, None, claim.note)
    if claim.output is not None:
        score = float(model.calibration.per_mille(claim.output)) / 1000  # type: ignore[arg-type]
        rule = replace(rule, verdict=SOUND if claim.output >= cutoff else UNSOUND, score=score)
        if claim.loops and score:
            note = f"It relates entities to themselves; with X != Y it would score {score}."
            rule = replace(rule, verdict=UNSOUND, score=0.0, note=note)
    if counts is None:
        return rule
    derived, support = counts
    confidence = round(support / derived, 3) if derived else None
    return replace(rule, support=support, confidence=confidence, predictions=derived - support)
