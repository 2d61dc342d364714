"""A store as it would be without some facts. Only temporary tables change, never the file."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kg2rules.datalog.analysis import needed, ordered
from kg2rules.datalog.database import load
from kg2rules.datalog.engines import Limits, evaluate
from kg2rules.datalog.learned import INPUTS, definitions
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.rewrites import normalized
from kg2rules.datalog.scopes import stored_program
from kg2rules.datalog.sql import Relation
from kg2rules.datalog.store import Store
from kg2rules.datalog.syntax import Atom, Comparison, Program, Row, Rule, Term, Variable, variables
from kg2rules.datalog.tables import TABLES, Table
from kg2rules.errors import InputError

REMOVED = Table("removed", "with --without: a fact taken out of the graph", S=str, P=str, O=str)
LOST = Table(
    "lost", "with --without: a prediction that no rule derives", **TABLES["prediction"].columns
)

_SMALLER_GRAPH = """
CREATE TEMP TABLE removed AS
    FROM _given INTERSECT (FROM store.triple UNION ALL FROM store.literal);
CREATE TEMP VIEW triple AS FROM store.triple ANTI JOIN removed USING (S, P, O);
CREATE TEMP VIEW literal AS FROM store.literal AS l
    ANTI JOIN removed AS r ON l.S = r.S AND l.P = r.P AND l.Value = r.O;
"""
_DOUBTFUL = """
CREATE TEMP TABLE _doubtful AS
    SELECT Rule, Pred FROM store.evidence SEMI JOIN removed USING (S, P, O)
    UNION SELECT Rule, Pred FROM store.derives SEMI JOIN _indirect USING (Rule);
SELECT Rule, list((Pred, S, O)) FROM _doubtful JOIN store.prediction USING (Pred) GROUP BY Rule;
"""
_SURVIVORS = """
CREATE TEMP TABLE _broken AS FROM _doubtful ANTI JOIN _matches USING (Rule, Pred);
CREATE TEMP VIEW derives AS FROM store.derives ANTI JOIN _broken USING (Rule, Pred);
CREATE TEMP VIEW evidence AS
    FROM store.evidence ANTI JOIN _doubtful USING (Rule, Pred) UNION ALL FROM _matches;
CREATE TEMP TABLE lost AS
    FROM store.prediction SEMI JOIN _broken USING (Pred) ANTI JOIN derives USING (Pred);
CREATE TEMP TABLE _weakened AS SELECT Pred, max(Score) AS Best
    FROM derives SEMI JOIN _broken USING (Pred) JOIN store.rule USING (Rule) GROUP BY Pred;
CREATE TEMP VIEW prediction AS SELECT Pred, S, P, O, least(Score, Best) AS Score
    FROM store.prediction ANTI JOIN lost USING (Pred) LEFT JOIN _weakened USING (Pred);
CREATE TEMP VIEW path AS FROM store.path ANTI JOIN lost USING (Pred)
    ANTI JOIN (FROM store.path_edge SEMI JOIN removed USING (S, P, O)) USING (Path);
CREATE TEMP VIEW path_edge AS FROM store.path_edge SEMI JOIN path USING (Path);
CREATE TEMP VIEW about AS FROM store.about ANTI JOIN lost USING (Pred);
"""


def take_out(store: Store, facts: Sequence[Row], limits: Limits) -> None:
    """Make the open store read as if the graph lacked these facts; add ``removed`` and ``lost``.

    Rules are monotone, so a stored match that avoids the facts still holds. For each of the
    others, a new match is sought in what is left of the graph.
    """
    if store.size("rule") == 0 and store.size("prediction") > 0:
        raise InputError(f"{store.path} has no rules to apply again. `kg2rules run` stores them.")
    deadline = time.monotonic() + limits.seconds
    program = stored_program(store)
    texts = {number: text for number, _, text, _ in store.rows("rule")}
    parsed = parse_program("\n".join(texts.values()), f"the rules in {store.path}").rules
    rules = dict(zip(texts, map(normalized, parsed), strict=True))
    views = {
        name
        for name, own in definitions(program.rules).items()
        if len(own) == 1 and _uses(own[0]) <= {*INPUTS} and len(own[0].body) == 1
    }
    with store.reading():
        _load(store, "_given", REMOVED, facts)
        store.sql.execute(_SMALLER_GRAPH)
        # Evidence may not show what an atom such as entity(X) rests on.
        indirect = [(n,) for n, rule in rules.items() if not _uses(rule) <= {*views, *INPUTS}]
        _load(store, "_indirect", Table("indirect", Rule=int), indirect)
        doubtful = dict(store.sql.execute(_DOUBTFUL).fetchall())
        used = {name for number in doubtful for name in _uses(rules[number])}
        matcher = _Matcher(_witnesses(program, used, store, limits), limits, deadline)
        matches = [
            (prediction, number, *fact)
            for number, predictions in doubtful.items()
            for prediction, fact in matcher.evidence(rules[number], predictions)
        ]
        _load(store, "_matches", TABLES["evidence"], matches)
        store.sql.execute(_SURVIVORS)
    store.tables.update(removed=REMOVED, lost=LOST)


def _load(store: Store, name: str, table: Table, rows: Sequence[Row]) -> None:
    load(store.sql, name, Relation.stored(table).columns, rows)


def _uses(rule: Rule) -> set[str]:
    return {literal.predicate for literal in rule.body if isinstance(literal, Atom)}


def _witnesses(
    program: Program, names: set[str], store: Store, limits: Limits
) -> dict[str, dict[Row, Row]]:
    """For each row of each predicate, a fact of the graph from which it follows."""
    rules = []
    for rule in map(normalized, needed(program.rules, names)):
        body, fact = list(rule.body), tuple[Term, ...]()
        for i, atom in reversed([*enumerate(body)]):
            if isinstance(atom, Atom) and atom.predicate in INPUTS:
                fact = atom.terms
            elif isinstance(atom, Atom):
                fact = tuple(Variable(f"Witness{i}{column}") for column in "SPO")
                body[i] = Atom(atom.predicate, atom.terms + fact)
        rules.append(Rule(Atom(rule.head.predicate, rule.head.terms + fact), tuple(body)))
    found = evaluate(Program(tuple(rules)), store, names, limits=limits)
    return {
        name: {row if name in INPUTS else row[:-3]: row[-3:] for row in sorted(rows)}
        for name, rows in found.items()
    }


class _Matcher:
    """Backtracking search for one match of a body, given the ends of the head."""

    def __init__(self, facts: dict[str, dict[Row, Row]], limits: Limits, deadline: float) -> None:
        self._facts, self._limits, self._deadline = facts, limits, deadline
        self._indexes: dict[tuple[str, tuple[int, ...]], dict[Row, list[Row]]] = {}

    def evidence(self, rule: Rule, predictions: Iterable[Row]) -> Iterator[tuple[int, Row]]:
        """The facts of one match for each prediction (id, subject, object) that has one."""
        ends = variables(rule.head)
        body = ordered(rule.body, ends, cost=self._fan_out)
        live = [variables(body[i:]) for i in range(len(body))]
        failed: set[Row] = set()  # a step, and the values that the steps from there on depend on

        def search(step: int, values: dict[Term, object]) -> list[Row] | None:
            if step == len(body):
                return []
            if (state := (step, *map(values.get, live[step]))) in failed:
                return None
            if time.monotonic() > self._deadline:
                raise self._limits.out_of_time("The what-if")
            for more, facts in self._options(body[step], values):
                if (rest := search(step + 1, more)) is not None:
                    return facts + rest
            failed.add(state)
            return None

        for number, *names in predictions:
            found = search(0, dict(zip(rule.head.terms, names, strict=False)))
            yield from ((number, fact) for fact in dict.fromkeys(found or ()))

    def _options(
        self, literal: object, values: dict[Term, object]
    ) -> Iterator[tuple[dict[Term, object], list[Row]]]:
        match literal:
            case Comparison("!=" | "=" as operator, left, right):
                if (values.get(left, left) == values.get(right, right)) == (operator == "="):
                    yield values, []
            case Atom(predicate, terms):
                fixed = _fixed(literal, values)
                key = tuple(values.get(terms[i], terms[i]) for i in fixed)
                for row in self._index(predicate, fixed).get(key, ()):
                    more = dict(values)
                    if all(more.setdefault(t, x) == x for t, x in zip(terms, row, strict=True)):
                        yield more, [self._facts[predicate][row]]
            case _:
                raise InputError("What-if applies rules of atoms and != only, unlike this store's.")

    def _fan_out(self, atom: Atom, bound: set[Variable]) -> float:
        index = self._index(atom.predicate, _fixed(atom, bound))
        return len(self._facts[atom.predicate]) / max(len(index), 1)

    def _index(self, predicate: str, fixed: tuple[int, ...]) -> dict[Row, list[Row]]:
        if (predicate, fixed) not in self._indexes:
            index = self._indexes[predicate, fixed] = defaultdict(list)
            for row in self._facts[predicate]:
                index[tuple(row[i] for i in fixed)].append(row)
        return self._indexes[predicate, fixed]


def _fixed(atom: Atom, bound: set[Variable] | dict[Term, object]) -> tuple[int, ...]:
    return tuple(i for i, t in enumerate(atom.terms) if t in bound or not isinstance(t, Variable))
