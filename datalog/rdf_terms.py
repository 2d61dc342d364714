"""Names as terms of N-Triples and SPARQL."""

import json
import re
from urllib.parse import quote

LOCAL = "urn:kg2rules:"  # the namespace of names that are not IRIs

_IRI = r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>"{}|\\^`]*'
_LITERAL = re.compile(
    r'"(?:[^"\\\n\r]|\\[tbnrf"\'\\]|\\u[0-9A-Fa-f]{4}|\\U[0-9A-Fa-f]{8})*+"'
    rf"(?:@[A-Za-z]+(?:-+[A-Za-z0-9]+)*|\^\^<{_IRI}>)?"
)


def iri(name: str) -> str:
    """The name in angle brackets, put in the namespace ``LOCAL`` if it is no IRI."""
    return f"<{name if re.fullmatch(_IRI, name) else LOCAL + quote(name, safe='')}>"


def is_blank(name: str) -> bool:
    """Whether the name is the label of a blank node."""
    return bool(re.fullmatch(r"_:\w([\w.-]*[\w-])?", name, re.ASCII))


def string(text: str) -> str:
    """A plain literal."""
    return json.dumps(text, ensure_ascii=False)


def literal(value: str) -> str:
    """The value if it is a literal as N-Triples writes it, and else a plain literal of it."""
    return value if _LITERAL.fullmatch(value) else string(value)
