"""RDF files, parsed as a stream. Nothing is fetched."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.parsers import expat

import numpy as np
import pyoxigraph as ox

from kg2rules.encoders.blank_nodes import name_anonymous
from kg2rules.encoders.graph import Ids, Statements, number_terms
from kg2rules.encoders.source import File
from kg2rules.encoders.text import MB, read_chunks
from kg2rules.errors import InputError, LimitError

MAX_NESTING = 100  # levels of JSON-LD, of XML, and of triples inside triples
MAX_JSON = 512 * MB  # characters; JSON-LD is read whole
MAX_ENTITY = 1000  # characters that an XML entity stands for

_FORMATS = {
    "ttl": ox.RdfFormat.TURTLE,
    "nt": ox.RdfFormat.N_TRIPLES,
    "nq": ox.RdfFormat.N_QUADS,
    "trig": ox.RdfFormat.TRIG,
    "rdf": ox.RdfFormat.RDF_XML,
    "jsonld": ox.RdfFormat.JSON_LD,
}


class _Stream:
    """Text as the file object that the parser reads. ``line`` is where the latest piece starts."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self.pieces, self.buffer, self.line = iter(pieces), io.BytesIO(), 1

    def read(self, size: int) -> bytes:
        while not (data := self.buffer.read(size)):
            if (piece := next(self.pieces, None)) is None:
                break
            self.line += self.buffer.getvalue().count(b"\n")
            self.buffer = io.BytesIO(piece.encode())
        return data


def read_rdf(file: File, syntax: str, chunks: Iterable[str]) -> tuple[Statements, Ids]:
    """The triples of all graphs in the file, and (N,) the term of each one's graph ("" if none)."""
    if syntax == "jsonld":
        chunks = [_local_json(file, chunks)]
    elif syntax == "rdf":
        chunks = _checked_xml(file, chunks)
    stream: Any = _Stream(chunks)
    # The folder is left out, so that names do not depend on where the file lies.
    base = file.base or "file:///" + quote(bytes(Path(file)).rpartition(b"/")[2])
    try:
        parser = ox.parse(stream, _FORMATS[syntax], base_iri=base)
    except ValueError:
        raise InputError(f"--base takes an absolute IRI, not {base!r}.") from None
    try:
        nodes, quads = number_terms(parser, width=4)
    except SyntaxError as error:
        line = {"jsonld": None, "rdf": stream.line}.get(syntax, error.lineno)
        reason = re.sub(r"\AParser error [^:]*: ", "", error.msg)[:300]
        raise InputError(
            f"{file}{f', line {line}' if line else ''}: not valid {_FORMATS[syntax].name}: {reason}"
        ) from None
    except MemoryError as error:
        if "buffer" not in str(error):
            raise
        raise LimitError(f"{file} has a term of more than 16 MB.") from None
    if any(type(node) is ox.Triple for node in nodes):
        raise InputError(f"{file} has triples inside triples (RDF-star), which are not supported.")
    if syntax == "jsonld" and not nodes:
        raise InputError(
            f"{file} holds no triples. JSON-LD needs a @context that maps its keys to IRIs; "
            "--context FILE supplies one."
        )
    terms = list(map(_term, nodes))
    name_anonymous(terms, quads)
    literal = np.array([type(node) is ox.Literal for node in nodes], bool)
    return Statements(terms, literal, quads[:, :3], dict(parser.prefixes)), quads[:, 3]


def _term(node: Any) -> str:
    if type(node) is ox.NamedNode:
        return node.value
    return "" if type(node) is ox.DefaultGraph else str(node)


def _local_json(file: File, chunks: Iterable[str]) -> str:
    """The document, with the supplied context in place of a remote or missing one."""
    supplied = None
    if file.context:
        supplied = _load_json(File(file.context), read_chunks(File(file.context)))
        supplied = supplied.get("@context", supplied) if isinstance(supplied, dict) else supplied

    def local(value: Any, depth: int, context: Any) -> Any:
        if depth > MAX_NESTING:
            raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.")
        if isinstance(value, list):
            return [local(item, depth + 1, context) for item in value]
        if not isinstance(value, dict) or "@value" in value:
            return value
        value = {key: local(item, depth + 1, context) for key, item in value.items()}
        if "@context" in value:
            parts = [new for old in _listed(value["@context"]) for new in fetched(old, context)]
            value["@context"] = parts
        return value

    def fetched(part: Any, context: Any) -> list[Any]:
        address = part.get("@import") if isinstance(part, dict) else part
        if not isinstance(address, str):
            return [part]
        if context is None:
            raise InputError(
                f"{file} refers to the context {address[:200]}, and nothing is fetched. Download "
                "it and give --context FILE, or paste it into the file in place of its address."
            )
        own = [{k: v for k, v in part.items() if k != "@import"}] if part is not address else []
        return [*context, *own]

    document = _load_json(file, chunks)
    if supplied is not None:
        supplied = local({"@context": supplied}, 0, None)["@context"]
        if isinstance(document, list):
            document = {"@graph": document}
        if isinstance(document, dict):
            document.setdefault("@context", supplied)
    return json.dumps(local(document, 0, supplied))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _load_json(file: File, chunks: Iterable[str]) -> Any:
    text = io.StringIO()
    for chunk in chunks:
        if text.tell() + text.write(chunk) > MAX_JSON:
            raise LimitError(f"{file} is over {MAX_JSON // MB} MB. Convert it to N-Triples.")
    try:
        return json.loads(text.getvalue())
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError:
        raise LimitError(f"{file} has a number with thousands of digits.") from None


def _checked_xml(file: File, chunks: Iterable[str]) -> Iterator[str]:
    """The document line by line, after expat has passed it.

    The RDF parser reports no lines, overlooks a missing end, and expands entities without bound.
    """
    checker, depth, sizes = expat.ParserCreate("utf-8"), 0, dict[str, int]()

    def nest(step: int) -> None:
        nonlocal depth
        if (depth := depth + step) > MAX_NESTING:
            raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.")

    def declare(name: str, _: object, value: str | None, *__: object) -> None:
        inner = re.findall("&([^;]*);", value or "")
        sizes[name] = len(value or "") + sum(sizes.get(other, 0) for other in inner)
        if sizes[name] > MAX_ENTITY:
            raise LimitError(f"{file}: the entity {name} is over {MAX_ENTITY:,} characters long.")

    checker.StartElementHandler = lambda *_: nest(1)
    checker.EndElementHandler = lambda _: nest(-1)
    checker.EntityDeclHandler = declare
    try:
        for number, chunk in enumerate(chunks):
            if number == 0:  # The text is decoded already, whatever the declaration says.
                chunk = re.sub(r"\A\s*<\?xml[^>]*\?>", lambda m: "\n" * m[0].count("\n"), chunk)
            checker.Parse(chunk, False)
            yield from chunk.splitlines(keepends=True)
        checker.Parse("", True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise InputError(f"{file}, line {error.lineno}: not valid XML: {reason}") from None
