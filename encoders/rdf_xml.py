"""RDF/XML, made ready for the RDF parser: well-formed, and within limits."""

import io
import re
from collections.abc import Iterable, Iterator
from xml.parsers import expat

from kg2rules.encoders.source import File
from kg2rules.encoders.text import MAX_NESTING
from kg2rules.errors import InputError, LimitError

MAX_ENTITY = 1000  # characters that an XML entity stands for

_ENTITY = re.compile(r"""<!ENTITY[\s%]*+([^\s<]++)\s*+["']([^<]*)""")


def checked_xml(file: File, chunks: Iterable[str]) -> Iterator[str]:
    """The document line by line, after expat has passed it.

    The RDF parser reports no lines, overlooks a missing end, and expands entities without bound.
    """
    checker, depth, sizes = expat.ParserCreate("utf-8"), 0, dict[str, int]()
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)  # as XML prescribes

    def nest(step: int) -> None:
        nonlocal depth
        if (depth := depth + step) > MAX_NESTING:
            raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.")

    def declare(name: str, value: str) -> None:
        inner = re.findall("&([^&;]*);", value)
        sizes[name] = len(value) + sum(sizes.get(other, 0) for other in inner)
        if sizes[name] > MAX_ENTITY:
            raise LimitError(f"{file}: the entity {name} is over {MAX_ENTITY:,} characters long.")

    checker.StartElementHandler = lambda *_: nest(1)
    checker.EndElementHandler = lambda _: nest(-1)
    try:
        for number, chunk in enumerate(chunks):
            if number == 0:  # The text is decoded already, whatever the declaration says.
                chunk = re.sub(r"\A\s*<\?xml[^>]*\?>", lambda m: "\n" * m[0].count("\n"), chunk)
            for name, value in _ENTITY.findall(chunk):
                declare(name, value)
            checker.Parse(chunk, False)
            yield from line_ends.decode(chunk).splitlines(keepends=True)
        checker.Parse("", True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise InputError(f"{file}, line {error.lineno}: not valid XML: {reason}") from None
