"""Graphs as Python objects: rdflib, networkx, data frames and plain triples."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyoxigraph as ox

from kg2rules.encoders.columns import RELATION_WORDS, VAGUE_WORDS, find_columns
from kg2rules.encoders.graph import RDF_TYPE, Statements, number_terms
from kg2rules.encoders.names import is_iri, parse_literal
from kg2rules.errors import InputError

if TYPE_CHECKING:
    import rdflib

UNNAMED_RELATION = "edge"  # of a networkx edge that names none
LOCAL = "urn:kg2rules:"  # the namespace, in RDF output, of names that are not IRIs

_FORBIDDEN = re.compile("[\0\ud800-\udfff]")


class _Value(NamedTuple):
    """A literal as N-Triples writes it, told apart from a name with the same characters."""

    text: str


def is_a(value: object, module: str, name: str) -> bool:
    """``isinstance`` without the cost of importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def read_object(source: Any) -> Statements:
    """The triples of anything that is not a file."""
    declared = {}
    if is_a(source, "rdflib", "Graph"):
        declared = {prefix: str(namespace) for prefix, namespace in source.namespaces()}
        rows = (quad[:3] for quad in source.quads()) if hasattr(source, "quads") else source
    elif is_a(source, "networkx", "Graph"):
        rows = _networkx_rows(source)
    elif is_a(source, "pandas", "DataFrame"):
        rows = _frame_rows(source)
    else:
        rows = source
    terms, coded = number_terms(map(_triple, rows))
    literal = np.array([isinstance(term, _Value) for term in terms], bool)
    names = [term.text if isinstance(term, _Value) else term for term in terms]
    if literal[coded[:, :2]].any():
        raise InputError("A literal can only be the object of a triple.")
    for name in names:
        if not name or _FORBIDDEN.search(name):
            raise InputError(f"{name!r} is no name: it is empty, or holds NUL or a lone surrogate.")
    # rdflib binds dozens of prefixes of its own accord.
    used = {name[: name.rfind(mark) + 1] for name in names for mark in "/#:"} if declared else ()
    return Statements(names, literal, coded, {p: n for p, n in declared.items() if n in used})


def _triple(row: Any) -> tuple[str | _Value, ...]:
    if isinstance(row, Mapping) and (columns := find_columns(list(row))):
        row = [list(row.values())[i] for i in columns]
    elif hasattr(row, "subject") and hasattr(row, "relation") and hasattr(row, "object"):
        row = row.subject, row.relation, row.object
    if not isinstance(row, tuple | list | np.ndarray) or len(row) != 3:
        raise InputError(f"Expected (subject, relation, object), but got {repr(row)[:200]}.")
    return tuple(term if type(term) is str else _term(term, row) for term in row)


def _term(term: Any, row: object) -> str | _Value:
    if is_a(term, "rdflib", "Literal"):
        try:
            datatype = ox.NamedNode(term.datatype) if term.datatype else None
            return _Value(str(ox.Literal(str(term), datatype=datatype, language=term.language)))
        except ValueError as error:
            raise InputError(f"The literal {term!r} is not valid: {error}") from None
    if is_a(term, "rdflib", "BNode"):
        return f"_:{term}"
    if term is None or (isinstance(term, Real) and term != term):
        raise InputError(f"The triple {tuple(row)} has a missing value.")  # type: ignore[arg-type]
    return term if isinstance(term, _Value) else str(term)


def _frame_rows(frame: Any) -> Iterable[tuple]:
    columns = find_columns(list(frame.columns))
    if not columns and frame.shape[1] != 3:
        raise InputError(
            f"The data frame has the columns {list(frame.columns)[:12]}. Select those of subject, "
            "relation and object, in that order."
        )
    frame = frame.iloc[:, columns or [0, 1, 2]]
    if (missing := frame.isna().any(axis=1)).any():
        raise InputError(
            f"Row {missing.idxmax()} of the data frame has a missing value. Use dropna() or, if NA "
            "or null is a name, read the file with keep_default_na=False."
        )
    return frame.itertuples(index=False, name=None)


def networkx_edges(graph: Any) -> Iterator[tuple]:
    """(source, relation, target) for each edge, once, with the graph's own nodes."""
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    words = f"{RELATION_WORDS} {VAGUE_WORDS}".split()
    for source, target, *key, data in edges:
        default = key[0] if key and isinstance(key[0], str) else UNNAMED_RELATION
        yield source, next((data[word] for word in words if word in data), default), target


def _networkx_rows(graph: Any) -> Iterator[tuple]:
    for source, relation, target in networkx_edges(graph):
        yield source, relation, target
        if not graph.is_directed():
            yield target, relation, source
    for node, data in graph.nodes(data=True):
        for name, values in data.items():
            for value in values if isinstance(values, list | set) else [values]:
                if name in ("type", "class") and value is not None:
                    yield node, RDF_TYPE, value
                elif isinstance(value, str | int | float | np.generic):
                    plain = value.item() if isinstance(value, np.generic) else value
                    yield node, name, _Value(str(ox.Literal(plain)))


def to_rdflib(
    triples: Iterable[Iterable[Any]],
    prefixes: Mapping[str, str] | None = None,
    literals: Iterable[Iterable[Any]] = (),
) -> "rdflib.Graph":
    """An ``rdflib.Graph`` of these triples between names, and these that end in a literal.

    Fields after the third are ignored. A name that is no IRI is put in the namespace ``LOCAL``.
    """
    from urllib.parse import quote

    import rdflib

    def node(name: str) -> Any:
        if re.fullmatch(r"_:(?:[\w.-]|[^\x00-\x7f])+", name):
            return rdflib.BNode(name[2:])
        return rdflib.URIRef(name if is_iri(name) else LOCAL + quote(name, safe=""))

    graph = rdflib.Graph()
    for prefix, namespace in (prefixes or {}).items():
        graph.bind(prefix, namespace, replace=True)
    for s, p, o, *_ in triples:
        graph.add((node(s), node(p), node(o)))
    for s, p, o, *_ in literals:
        text, language, datatype = parse_literal(o) or (o, None, None)
        graph.add((node(s), node(p), rdflib.Literal(text, language, datatype, normalize=False)))
    return graph
