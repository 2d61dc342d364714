"""The predicates of the store, with their columns."""

import re

from kg2rules.errors import InputError

TABLE_NAME = re.compile(r"(?!not\Z)[a-z][a-z0-9_]*")


class Table:
    """A stored predicate: ``Table("step", "what it holds", Path=int, Entity=str)``."""

    def __init__(self, name: str, about: str = "", /, **columns: type) -> None:
        if not TABLE_NAME.fullmatch(name):
            raise InputError(f"A table's name has small letters, digits and _, unlike {name!r}.")
        if not columns or not set(columns.values()) <= {int, str}:
            raise InputError(f"The table {name} needs columns, each of type int or str.")
        self.name, self.about, self.columns = name, about, columns

    def __repr__(self) -> str:
        return f"{self.name}({','.join(self.columns)})"


_FACT = {"S": str, "P": str, "O": str}

TABLES = {
    table.name: table
    for table in [
        Table("triple", "an edge or class membership of the graph", **_FACT),
        Table("literal", "a literal value in the graph", S=str, P=str, Value=str),
        Table("prediction", "a predicted fact; Pred 1 is the best", Pred=int, **_FACT, Score=int),
        Table("rule", "a learned rule that predicts P", Rule=int, P=str, Text=str, Score=int),
        Table(
            "rule_quality", "the rule's record on the graph", Rule=int, Support=int, Confidence=int
        ),
        Table("derives", "the rule derives the prediction", Rule=int, Pred=int),
        Table("evidence", "a fact in one match of the rule", Pred=int, Rule=int, **_FACT),
        Table(
            "path", "a path that explains the prediction", Path=int, Pred=int, Rank=int, Score=int
        ),
        Table("path_edge", "a fact on the path", Path=int, Step=int, **_FACT),
        Table("concept", "a learned shape of subgraph", Concept=int, Level=int),
        Table("occurrence", "a concept found in a graph", Occ=int, Concept=int, Graph=str),
        Table("member", "an entity in the occurrence", Occ=int, Entity=str),
        Table("part_of", "the occurrence lies in one of the next level", Occ=int, ParentOcc=int),
        Table("classified", "the class predicted for a graph", Graph=str, Class=str, Score=int),
        Table("about", "the graph is the surroundings of the prediction", Graph=str, Pred=int),
    ]
}
