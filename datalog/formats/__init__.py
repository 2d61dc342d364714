"""Printers of programs for other systems."""

from importlib import import_module

from kg2rules.datalog.syntax import Program
from kg2rules.errors import InputError, nearest

# Each is a module here with a function program_text, except clingo, which is the printer's own.
FORMATS = ("clingo", "pydatalog", "souffle", "sparql", "sql", "json", "anyburl")


def check_format(format: str) -> str:
    """The format's own spelling, or an error that lists the formats."""
    name = format.lower().replace("é", "e")
    if name not in FORMATS:
        choices = ", ".join(FORMATS)
        raise InputError(f"The formats are {choices}, not {format}.{nearest(name, FORMATS)}")
    return name


def export_rules(program: Program, format: str = "clingo") -> str:
    """The text of a program that reads ``triple`` and ``literal``, and derives ``predicted``."""
    name = check_format(format)
    module = "printer" if name == "clingo" else f"formats.{name}"
    return import_module(f"kg2rules.datalog.{module}").program_text(program)
