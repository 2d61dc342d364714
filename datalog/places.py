"""Places in the text of a program, and errors that point at them."""

import re
from dataclasses import dataclass, field

from kg2rules.errors import InputError

_EXCERPT = 60  # characters shown on each side of a fault


@dataclass(frozen=True)
class Place:
    """A position in a text. The source is a file's name, or a word such as "goal"."""

    source: str
    text: str = field(repr=False)
    offset: int
    line: int

    @property
    def column(self) -> int:
        """Counted from 1, like the line."""
        return self.offset - self.text.rfind("\n", 0, self.offset)

    def moved(self, offset: int) -> "Place":
        """A later position in the same text."""
        line = self.line + self.text.count("\n", self.offset, offset)
        return Place(self.source, self.text, offset, line)

    def of(self, word: str) -> "Place":
        """The next occurrence of a name outside strings and comments, or else this place."""
        pattern = re.compile(
            rf""""(?:[^"\\\n]|\\.)*"|%.*|(?<![\w':])({re.escape(word)})(?![\w'])"""
        )
        found = (match for match in pattern.finditer(self.text, self.offset) if match[1])
        return self.moved(next((match.start() for match in found), self.offset))

    def describe(self, message: str) -> str:
        """The message, led by this place and followed by its line with a caret."""
        before = self.text[self.offset - min(self.column - 1, _EXCERPT) : self.offset]
        after = self.text[self.offset : self.offset + _EXCERPT].partition("\n")[0]
        excerpt = re.sub(r"\s", " ", before + after).rstrip()
        where = f"{self.source}, line {self.line}, column {self.column}"
        return f"{where}: {message}\n    {excerpt}\n    {' ' * len(before)}^"


class DatalogError(InputError):
    """A program that cannot be read or has no meaning."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(place.describe(message) if place else message)
        self.place = place
