"""Errors and warnings. Every layer may import this module."""

from collections.abc import Iterable
from difflib import get_close_matches


class Kg2RulesError(Exception):
    """Base of every error that a user can cause. The message says what to do next."""


class InputError(Kg2RulesError):
    """A file, name or setting that cannot be used."""


class LimitError(Kg2RulesError):
    """Input or work past a stated limit."""


class OutputError(Kg2RulesError):
    """A result that cannot be written."""


class Kg2RulesWarning(UserWarning):
    """The result stands, but some input was left out of it or makes it misleading."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the closest known name; or nothing."""
    matches = get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean {matches[0]}?" if matches else ""
