"""The syntax tree as JSON."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from kg2rules.datalog.learned import figures
from kg2rules.datalog.printer import rule_text
from kg2rules.datalog.syntax import Extreme, Program


def program_text(program: Program) -> str:
    """One line a rule. Names and numbers are themselves; each other node says its ``type``."""
    rules = [
        {
            "text": rule_text(rule),
            "comment": rule.comment,
            **figures(rule),
            "head": _tree(rule.head),
            "body": _tree(rule.body),
        }
        for rule in program.rules
    ]
    lines = ",\n".join(json.dumps(rule, ensure_ascii=False) for rule in rules)
    return f'{{"comment": {json.dumps(program.comment)}, "rules": [\n{lines}\n]}}\n'


def _tree(node: Any) -> Any:
    if isinstance(node, tuple):
        return list(map(_tree, node))
    if isinstance(node, Extreme):
        return {"type": node.name.lower()}
    if is_dataclass(node):
        parts = {field.name: _tree(getattr(node, field.name)) for field in fields(node)}
        return {"type": type(node).__name__.lower(), **parts}
    return node
