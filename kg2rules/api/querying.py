"""Questions to a store, in Datalog."""

import logging
import os
import warnings
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kg2rules.datalog.analysis import assigned
from kg2rules.datalog.engines import Limits, MemoryLimitError, TimeLimitError, engines_for, evaluate
from kg2rules.datalog.overflow import OVERFLOW, overflow_rules
from kg2rules.datalog.parser import GOAL, parse_goal
from kg2rules.datalog.printer import term_text
from kg2rules.datalog.rule_files import parse_rules
from kg2rules.datalog.scopes import library, linked
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import (
    MAX_INTEGER,
    Comparison,
    Program,
    Row,
    atoms,
    leaves,
    sort_key,
    variables,
)
from kg2rules.encoders.names import WELL_KNOWN, expand, resolve, shorten
from kg2rules.encoders.source import File
from kg2rules.encoders.text import MB, read_chunks
from kg2rules.errors import InputError, Kg2RulesWarning, LimitError
from kg2rules.files import PathLike, check_output, replacing
from kg2rules.records import Records

if TYPE_CHECKING:
    from kg2rules.encoders.reading import Source

MAX_RULE_FILE = 64 * MB  # characters

_SUGGESTIONS = 3  # unknown names that get a note each

logger = logging.getLogger(__name__)


class Answers(Records[Any]):
    """Sorted named tuples, one field for each variable of the goal.

    ``engines`` are those that ran. ``differences`` has the rows that only some of them gave,
    each with those engines.
    """

    columns: list[str]

    def __init__(
        self, columns: Sequence[str], found: Mapping[str, set[Row]], prefixes: Mapping[str, str]
    ) -> None:
        self.columns, self.engines, self.prefixes = list(columns), list(found), prefixes
        first, *others = found.values()
        disputed = set[Row]().union(*(first ^ rows for rows in others))
        self.differences = {r: [e for e in found if r in found[e]] for r in _sorted(disputed)}
        answer = namedtuple("Answer", columns, rename=True)  # type: ignore[misc]
        super().__init__(map(answer._make, _sorted(first)))


class Predicate(NamedTuple):
    """Something to ask about. A ready rule has no size, since it is derived on demand."""

    predicate: str
    columns: list[str]
    size: int | None
    about: str


def query(
    store: PathLike,
    goal: str,
    *,
    rules: PathLike | Program | Iterable[PathLike | Program] = (),
    without: "Source | None" = None,
    engine: str | None = None,
    cross_check: bool = False,
    limits: Limits | None = None,
) -> Answers:
    """Answer a goal such as ``prediction(_,ex:alice,P,O,Score), Score > 900``.

    The goal may start with rules of its own, and ``rules`` names files of more. With ``without``,
    the answer is as if the graph lacked those triples. ``cross_check`` runs every engine that can.
    """
    limits = limits or Limits()
    sources = [rules] if isinstance(rules, str | os.PathLike | Program) else rules
    with Store.open(store) as opened:
        prefixes = {**WELL_KNOWN, **opened.metadata("prefixes", {})}
        parts = [s if isinstance(s, Program) else read_rules(s, prefixes) for s in sources]
        parts.append(parse_goal(goal, prefixes))
        own = Program(
            tuple(rule for part in parts for rule in part.rules),
            defined=tuple(signature for part in parts for signature in part.defined),
        )
        unknown = _unknown_names(own, opened, prefixes)
        try:
            if without is not None:
                _take_out(opened, without, prefixes, limits)
            program = linked(own, opened)
            able = engines_for(program, [GOAL])
            chosen = dict.fromkeys([engine or able[0], *(able if cross_check else ())])
            found = {name: _derive(program, opened, name, limits) for name in chosen}
        except (TimeLimitError, MemoryLimitError) as error:
            option = "--time-limit" if isinstance(error, TimeLimitError) else "--memory-limit"
            raise type(error)(f"{error} Narrow the question, or raise {option}.") from None
    for message in unknown:
        warnings.warn(message, Kg2RulesWarning, stacklevel=2)
    answers = Answers(list(map(term_text, own.rules[-1].head.terms)), found, prefixes)
    if answers.differences:
        message = f"The engines differ on {len(answers.differences):,} answers."
        warnings.warn(message, Kg2RulesWarning, stacklevel=2)
    return answers


def list_predicates(store: PathLike) -> Records[Predicate]:
    """The store's tables with their sizes, then the ready rules."""
    with Store.open(store) as opened:
        found = Records(
            Predicate(name, list(table.columns), opened.size(name), table.about)
            for name, table in opened.tables.items()
        )
    for rule in library().rules:
        if rule.comment:
            columns = list(map(term_text, rule.head.terms))
            found.append(Predicate(rule.head.predicate, columns, None, rule.comment))
    return found


def export_store(store: PathLike, output: PathLike, *, without: "Source | None" = None) -> None:
    """Write all facts as ``.lp``, or predictions with their evidence as ``.nt`` or ``.ttl``."""
    from kg2rules.datalog.dumps import logic_lines, rdf_lines

    writers = {".lp": logic_lines, ".nt": rdf_lines, ".ttl": rdf_lines}
    if not (lines := writers.get(Path(output).suffix.lower())):
        raise InputError(f"End {output} with .lp for logic facts, or with .nt or .ttl for RDF.")
    with Store.open(store) as opened:
        check_output(output, [opened.path, *(without if isinstance(without, list) else [without])])
        if without is not None:
            _take_out(opened, without, opened.metadata("prefixes", {}), Limits())
        with replacing(output) as path, open(path, "w", encoding="utf-8", newline="") as stream:
            stream.writelines(lines(opened))


def read_rules(path: PathLike, prefixes: Mapping[str, str] | None = None) -> Program:
    """The rules of a Datalog, AnyBURL or AMIE file."""
    chunks, size = [], 0
    for chunk in read_chunks(File.of(path)):
        if (size := size + len(chunk)) > MAX_RULE_FILE:
            raise LimitError(f"{path} is past the limit of {MAX_RULE_FILE // MB} MB for rules.")
        chunks.append(chunk)
    text = "".join(chunks)
    lines = text if "\n" in text else text.replace("\r", "\n")
    return parse_rules(lines, str(path), {**WELL_KNOWN, **(prefixes or {})})


def _derive(program: Program, store: Store, engine: str, limits: Limits) -> set[Row]:
    if engine == "clingo":
        program = replace(program, rules=(*program.rules, *overflow_rules(program.rules)))
    found = evaluate(program, store, [GOAL, OVERFLOW], engine, limits)
    if found[OVERFLOW]:
        raise LimitError(
            f"The arithmetic went past ±{MAX_INTEGER:,}, where clingo's integers end. "
            "Use smaller numbers, or --engine pydatalog."
        )
    return found[GOAL]


def _take_out(store: Store, source: "Source", prefixes: Mapping[str, str], limits: Limits) -> None:
    from kg2rules.datalog.what_if import take_out
    from kg2rules.encoders.reading import read_triples

    given = list(dict.fromkeys(read_triples(source)))
    absent = store.absent({name for triple in given for name in triple})
    facts = [tuple(expand(n, prefixes) if n in absent else n for n in triple) for triple in given]
    take_out(store, facts, limits)
    removed = set(store.rows("removed"))
    if missing := [fact for fact in facts if fact not in removed]:
        example = " ".join(shorten(name, prefixes) for name in missing[0])
        message = f"The graph lacks {len(missing):,} of the {len(facts):,} triples to take out"
        message += f", such as {example}."
        message += "".join(_no_such(sorted(store.absent(missing[0]))[:1], store, prefixes, " "))
        if not removed:
            raise InputError(message)
        warnings.warn(message, Kg2RulesWarning, stacklevel=3)
    lost = store.size("lost")
    logger.info(
        f"Without {len(removed):,} of the graph's facts, the stored rules lose {lost:,} "
        f"of {lost + store.size('prediction'):,} predictions."
    )


def _unknown_names(program: Program, store: Store, prefixes: Mapping[str, str]) -> list[str]:
    """Notes on the names that the program looks for, and that neither it nor the store has."""
    lookups: list[object] = []
    for rule in program.rules:
        used = list(atoms(rule.body))
        tests = [x for x in rule.body if isinstance(x, Comparison) and x.operator in ("=", "!=")]
        lookups += [*used, *(test for test in tests if not assigned(test, variables(used)))]
    stated = set(leaves([rule.head for rule in program.rules]))
    sought = [x for x in leaves(lookups) if isinstance(x, str) and x not in stated]
    absent = store.absent(sought)
    return _no_such([x for x in dict.fromkeys(sought) if x in absent], store, prefixes)


def _no_such(
    names: list[str], store: Store, prefixes: Mapping[str, str], lead: str = ""
) -> list[str]:
    known = store.names() if names else set()
    notes = []
    for name in names[:_SUGGESTIONS]:
        try:
            meant = shorten(resolve(name, known, prefixes), prefixes)
            notes.append(f"{lead}Unknown name {term_text(name)}. Did you mean {meant}?")
        except InputError as error:
            notes.append(f"{lead}{error}")
    return notes


def _sorted(rows: set[Row]) -> list[Row]:
    try:
        return sorted(rows)
    except TypeError:  # a column mixes numbers and names
        return sorted(rows, key=lambda row: list(map(sort_key, row)))
