"""Graphs and lists of triples, from files and from Python objects."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from kg2rules.encoders.blank_nodes import keep_apart
from kg2rules.encoders.graph import RDF_TYPE, Graph, Statements, Triple
from kg2rules.encoders.names import complete_prefixes
from kg2rules.encoders.objects import is_a, read_object
from kg2rules.encoders.rdf import read_rdf
from kg2rules.encoders.source import FORMATS, File
from kg2rules.encoders.text import read_chunks
from kg2rules.encoders.triple_tables import read_triple_table
from kg2rules.errors import InputError
from kg2rules.files import PathLike

# A path or File, a Graph, an rdflib or networkx graph, a data frame, triples, or a list of these.
Source = PathLike | Graph | Iterable[Any]

_EXTENSIONS = {
    **{name: name for name in FORMATS},
    **{"turtle": "ttl", "n3": "ttl", "ntriples": "nt", "nquads": "nq", "json": "jsonld"},
    **dict.fromkeys(["tsv", "csv", "tab"], "table"),
}
# How files start whose extension says nothing (.txt, .owl, .xml, a pipe).
_STARTS = {
    "rdf": re.compile(r"\s*<(\?xml|!--|!DOCTYPE|[\w:]+\s+xmlns)"),
    "jsonld": re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:'),
    "trig": re.compile(r"(\s|#.*+)*+(@prefix\s|@base\s|(?i:prefix)\s+\S*:\s*<|(?i:base)\s+<)"),
    "nq": re.compile(r"(\s|#.*+)*+(<\w+:[^\s>]*>|_:\S+)[ \t]*<\w+:[^\s>]*>.*\.[ \t\r]*(\n|\Z)"),
}
_PREFIX_SAMPLE = 10_000  # entities whose namespaces are counted


def read_graph(*sources: Source) -> Graph:
    """The union of the sources. Namespaces that they give no prefix get one, for display."""
    flat = list(_flatten(sources))
    if len(flat) == 1 and isinstance(flat[0], Graph):
        return flat[0]
    parts = _read_all(flat)
    graph = Graph.from_statements([part for _, part in sorted(parts, key=lambda pair: pair[0])])
    return _with_prefixes(graph)


def read_triples(*sources: Source) -> list[Triple]:
    """The triples in the order given, repeats included. A literal is as N-Triples writes it."""
    return [triple for _, part in _read_all(_flatten(sources)) for triple in part.triples()]


def read_named_graphs(path: PathLike) -> dict[str, Graph]:
    """The graphs of an RDF dataset by name, sorted. The default graph is named ""."""
    file = File.of(path)
    syntax, chunks = _open(file)
    if syntax == "table":
        raise InputError(f"{file} is not RDF. Named graphs come in TriG, N-Quads or JSON-LD.")
    whole, names = read_rdf(file, syntax, chunks)
    prefixes = complete_prefixes(whole.prefixes, whole.terms)
    order = np.argsort(names, kind="stable")
    distinct, starts = np.unique(names[order], return_index=True)
    graphs = {}
    for name, members in zip(distinct, np.split(order, starts[1:]), strict=False):
        used, rows = np.unique(whole.rows[members], return_inverse=True)
        part = Statements([whole.terms[i] for i in used], whole.literal[used], rows, prefixes)
        graphs[whole.terms[name]] = Graph.from_statements([part])
    return dict(sorted(graphs.items()))


def _flatten(sources: Iterable[Any]) -> Iterator[Any]:
    """Single sources. A collection whose first item is a source is a list of sources."""
    for source in sources:
        if _is_single(source):
            yield source
        elif not isinstance(source, Iterable) or isinstance(source, bytes) or _is_stream(source):
            raise InputError(
                f"Cannot read a graph from {type(source).__name__}. Give a path, an rdflib or "
                "networkx graph, a data frame, or (subject, relation, object) triples."
            )
        else:
            items = iter(source)
            for first in items:
                nested = isinstance(first, list | set) and not all(map(np.isscalar, first))
                rest = chain([first], items)
                yield from _flatten(rest) if _is_single(first) or nested else [rest]


def _is_single(source: object) -> bool:
    kinds = [("rdflib", "Graph"), ("networkx", "Graph"), ("pandas", "DataFrame")]
    return isinstance(source, str | os.PathLike | Graph) or any(is_a(source, *k) for k in kinds)


def _is_stream(source: object) -> bool:
    return hasattr(source, "read")


def _read_all(sources: Iterable[Any]) -> list[tuple[str, Statements]]:
    """The statements of each source, after the name of its file."""
    parts: list[tuple[str, Statements]] = []
    documents: dict[tuple[str, str], Statements] = {}
    for source in sources:
        if isinstance(source, Graph):
            literals = Statements.of(source.literal_triples(), literal=True)
            named = replace(Statements.of(source.triples()), prefixes=dict(source.prefixes))
            parts += [("", named), ("", literals)]
        elif not isinstance(source, str | os.PathLike):
            parts.append(("", _with_rdf_type(read_object(source))))
        else:
            file = File.of(source)
            syntax, chunks = _open(file)
            key = Path(file).name, os.path.realpath(file)
            if syntax == "table":
                parts.append((key[0], _with_rdf_type(read_triple_table(file, chunks))))
            elif key not in documents:
                documents[key] = read_rdf(file, syntax, chunks)[0]
                parts.append((key[0], documents[key]))
    keep_apart([documents[key] for key in sorted(documents)])
    return parts


def _open(file: File) -> tuple[str, Iterator[str]]:
    """The format of a file, and its text."""
    chunks = read_chunks(file)
    first = next(chunks, "")
    if not first:
        return "table", chunks
    extension = Path(str(file).lower().removesuffix(".gz")).suffix[1:]
    by_start = (syntax for syntax, start in _STARTS.items() if start.match(first[:65536]))
    syntax = file.format or _EXTENSIONS.get(extension) or next(by_start, "table")
    return syntax, chain([first], chunks)


def _with_rdf_type(statements: Statements) -> Statements:
    """Outside RDF, ``rdf:type`` is understood without a declaration."""
    if "rdf:type" in statements.terms:
        statements.terms[statements.terms.index("rdf:type")] = RDF_TYPE
    return statements


def _with_prefixes(graph: Graph) -> Graph:
    entities = graph.entities[:: len(graph.entities) // _PREFIX_SAMPLE + 1]
    names = chain(entities, graph.relations, graph.classes, graph.properties)
    return replace(graph, prefixes=complete_prefixes(graph.prefixes, names))
