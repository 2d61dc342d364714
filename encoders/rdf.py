"""RDF files, parsed as a stream. Nothing is fetched."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyoxigraph as ox

from kg2rules.encoders.blank_nodes import name_anonymous
from kg2rules.encoders.graph import Ids, Statements, number_terms
from kg2rules.encoders.json_ld import local_json
from kg2rules.encoders.rdf_xml import checked_xml
from kg2rules.encoders.source import File
from kg2rules.errors import InputError, LimitError

_RDF_STAR = "has triples inside triples (RDF-star), which are not supported."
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
        chunks = [local_json(file, chunks)]
    elif syntax == "rdf":
        chunks = checked_xml(file, chunks)
    else:
        chunks = _without_deep_triples(file, chunks)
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
        raise InputError(f"{file} {_RDF_STAR}")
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


def _without_deep_triples(file: File, chunks: Iterable[str]) -> Iterator[str]:
    """Stop before triple terms can nest deep enough to overflow the parser's stack."""
    opened = 0
    for chunk in chunks:
        if (opened := opened + chunk.count("<<(")) > 1000:
            raise InputError(f"{file} {_RDF_STAR}")
        yield chunk
