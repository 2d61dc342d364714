"""Whatever a user gives as data for concepts: a collection of graphs, or one knowledge graph."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kg2rules.encoders.graph import Graph
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.encoders.graphsets.labels import MIN_GRAPHS, Labelling
from kg2rules.encoders.graphsets.named_graphs import from_named_graphs
from kg2rules.encoders.graphsets.objects import is_networkx, read_networkx
from kg2rules.encoders.graphsets.smiles import open_molecules, read_molecules
from kg2rules.encoders.graphsets.synthetic import BUILT_IN
from kg2rules.encoders.graphsets.tu import read_tu
from kg2rules.encoders.reading import read_graph, read_named_graphs
from kg2rules.encoders.source import File
from kg2rules.errors import InputError

_DATASETS = ("trig", "nq", "nquads", "jsonld", "json")
_TABLES = ("csv", "tsv", "txt", "smi", "table")


def read_data(data: Any, labelling: Labelling) -> GraphSet | Graph:
    """A collection if the data is one, or else the knowledge graph that it holds."""
    data = list(data) if isinstance(data, Iterator) else data
    items = list(data) if isinstance(data, list | tuple) else [data]
    if isinstance(data, list | tuple) and any(map(is_networkx, items)):
        return read_networkx(items, labelling)
    if len(items) == 1 and isinstance(items[0], GraphSet):
        return _relabelled(items[0], labelling)
    for item in items:
        is_path = isinstance(item, str | os.PathLike)
        if is_path and (found := _collection(File.of(item), labelling)) is not None:
            if len(items) > 1:
                raise InputError(f"{item} is a collection of graphs. Give it alone.")
            return found
    return read_graph(data)


def _collection(file: File, labelling: Labelling) -> GraphSet | None:
    path = Path(file)
    kind = file.format or Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if str(file).lower() in BUILT_IN and not _holds_data(path):
        return _relabelled(BUILT_IN[str(file).lower()](), labelling)
    if path.is_dir() or kind == "zip":
        return _relabelled(read_tu(path), labelling)
    if kind in _DATASETS and path.is_file():
        dataset = read_named_graphs(file)
        if len(dataset.keys() - {""}) >= (1 if labelling.optional else MIN_GRAPHS):
            return from_named_graphs(dataset, labelling)
    if kind in _TABLES and path.is_file() and (table := open_molecules(file)):
        return read_molecules(table, labelling)
    if kind == "smi":
        raise InputError(f"{file} needs a header that names its columns, such as smiles and label.")
    return None


def _holds_data(path: Path) -> bool:
    """A folder of results may well be named after the built-in collection that they came from."""
    return path.is_file() or any(path.glob("**/*_A.txt"))


def _relabelled(graphs: GraphSet, labelling: Labelling) -> GraphSet:
    if labelling.label is not None and not labelling.optional:
        raise InputError("These graphs have one class each already. Leave out --label.")
    return replace(graphs, labels=labelling.keep(graphs.labels, {}))
