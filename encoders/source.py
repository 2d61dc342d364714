"""An input file, with whatever it takes to read it. Imports nothing heavy."""

import os
from dataclasses import KW_ONLY, dataclass

from kg2rules.errors import InputError
from kg2rules.files import PathLike

FORMATS = ("ttl", "nt", "nq", "trig", "rdf", "jsonld", "table")
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "bar": "|", "space": " "}


@dataclass(frozen=True)
class File:
    """A path, accepted wherever a plain one is, with settings for a file that is ambiguous."""

    path: PathLike
    _: KW_ONLY
    format: str | None = None  # one of FORMATS; by default the extension tells
    charset: str | None = None  # by default UTF-8
    separator: str | None = None  # one character, or a name in SEPARATORS
    columns: str | None = None  # of subject, relation and object: "who,verb,what" or "1,3,2"
    context: PathLike | None = None  # a local copy of a remote JSON-LD context
    base: str | None = None  # the IRI against which relative ones are resolved

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise InputError(f"--input-format takes {', '.join(FORMATS)}, not {self.format}.")
        try:
            "".encode(self.charset or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"{self.charset} is not a known character set. Try cp1252 or utf-16."
            ) from None
        if self.separator is not None:
            separator = {**SEPARATORS, "\\t": "\t"}.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise InputError(
                    f"--separator takes one character or {', '.join(SEPARATORS)}, "
                    f"not {self.separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if self.columns is not None and not (
            len(self.column_names) == len(set(self.column_names) - {"", "0"}) == 3
        ):
            raise InputError(
                "--columns takes the columns of subject, relation and object, by name or counted "
                f"from 1, such as who,verb,what or 1,3,2; not {self.columns!r}."
            )

    @classmethod
    def of(cls, path: PathLike) -> "File":
        """The file itself, or a plain path with default settings."""
        return path if isinstance(path, cls) else cls(path)

    @property
    def column_names(self) -> list[str]:
        """The parts of ``columns``."""
        return [name.strip() for name in self.columns.split(",")] if self.columns else []

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)
