"""SQL statements that fill a temporary table for each predicate."""

from kg2rules.datalog import sql
from kg2rules.datalog.analysis import strata, validate
from kg2rules.datalog.learned import INPUTS, PREDICTED
from kg2rules.datalog.naming import Names
from kg2rules.datalog.printer import comment_text
from kg2rules.datalog.rewrites import decomposed, predicates
from kg2rules.datalog.syntax import Program, Rule
from kg2rules.datalog.tables import TABLES
from kg2rules.errors import InputError

_USAGE = "Reads the tables triple(S,P,O) and literal(S,P,Value), and makes predicted(S,P,O)."


def program_text(program: Program) -> str:
    """Plain Datalog becomes standard SQL. Division, ``#min`` and ``#max`` need DuckDB."""
    validate(program.rules, dict.fromkeys([*INPUTS, PREDICTED], 3))
    rules = decomposed(program.rules)
    groups = strata(rules)
    heads = {rule.head.predicate for rule in rules}
    if any(group.recursive for group in groups) or heads & {*INPUTS}:
        raise InputError("The sql format takes no recursion, and no rules for triple or literal.")
    relations = {name: sql.Relation.stored(TABLES[name]) for name in INPUTS}
    names = Names([*INPUTS, PREDICTED])

    def statement(name: str, arity: int, own: tuple[Rule, ...]) -> str:
        selects = [sql.select(rule, relations) for rule in own] or [sql.nothing(arity)]
        types = sql.column_types(selects)
        columns = "SPO" if name == PREDICTED else [f"c{i + 1}" for i in range(arity)]
        table = name if name == PREDICTED else names.fresh(name)
        relations[name] = sql.Relation.of(table, zip(columns, types, strict=True))
        listed = ", ".join(column.sql for column in relations[name].columns) or "c1"
        comments = [comment_text(rule.comment, "--") for rule in own] or [""]
        lines = [
            c + s.text(types, len(selects) == 1) for c, s in zip(comments, selects, strict=True)
        ]
        rows = "\nUNION\n".join(lines)
        return f"CREATE TEMPORARY TABLE {relations[name].name} ({listed}) AS\n{rows};\n"

    arities = {PREDICTED: 3, **predicates(rules)}
    empty = [name for name in arities if name not in heads and name not in INPUTS]
    statements = [statement(name, arities[name], ()) for name in empty]
    statements += [statement(g.predicates[0], arities[g.predicates[0]], g.rules) for g in groups]
    return "\n".join([comment_text(f"{_USAGE}\n{program.comment}", "--"), *statements])
