"""Hierarchical concepts, in collections of graphs and in knowledge graphs."""

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kg2rules.api.report import REPORT, write_report
from kg2rules.datalog.store import STORE, Store
from kg2rules.encoders.graph import Graph
from kg2rules.encoders.graphsets.graphset import GraphSet
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.graphsets.neighbourhoods import neighbourhoods
from kg2rules.encoders.graphsets.reading import read_data
from kg2rules.encoders.reading import read_graph
from kg2rules.encoders.tables import write_table
from kg2rules.errors import InputError, Kg2RulesWarning, OutputError
from kg2rules.explain.concepts.facts import source_facts, write_concepts
from kg2rules.explain.concepts.findings import Classified, Findings, apply, check_learnable, learn
from kg2rules.explain.concepts.links import predicted_subgraphs
from kg2rules.explain.concepts.model import ConceptModel
from kg2rules.explain.concepts.splits import given_split, random_split
from kg2rules.files import PathLike, check_output, replacing
from kg2rules.gnn.help.training import ConceptSettings

MODEL, CLASSES, PROGRAM = "concepts.safetensors", "classes.tsv", "classes.lp"
SHOWN_SKIPS = 20


def find_concepts(
    data: Any,
    settings: ConceptSettings | None = None,
    *,
    label: str | None = None,
    classes: Iterable[str] = (),
    split: PathLike | Mapping[str, Any] | None = None,
    model: ConceptModel | PathLike | None = None,
    top: int = 1000,
    output: PathLike | None = None,
    store: PathLike | None = None,
) -> Findings:
    """Learn concepts that explain the classes of graphs, or apply a saved ``model``.

    ``data`` is a TU folder or zip, a table of SMILES, RDF named graphs, a list of networkx graphs,
    ``"hierarchical"``, ``"expressivity"``, or a knowledge graph. In a knowledge graph, the graphs
    are the neighbourhoods of entities; or, if ``store`` holds predictions and no label or class is
    named, the subgraphs around the ``top`` predictions and around links that are not predicted.

    ``label`` names the column or property with the classes, and ``classes`` keeps only those.
    ``output`` is a folder for the model, the classes, the class program, a store and its report.
    With ``store``, the facts go there instead.
    """
    settings = settings or ConceptSettings()
    if not isinstance(top, int) or top < 1:
        raise InputError(f"top takes a whole number from 1, not {top}.")
    if model is not None and split is not None:
        raise InputError("A saved model learns nothing, so it takes no split.")
    inputs = [*(data if isinstance(data, list | tuple) else [data]), model, split]
    saved = ConceptModel.load(model) if isinstance(model, str | os.PathLike) else model
    labelling = Labelling(label, (classes,) if isinstance(classes, str) else tuple(classes))
    if saved:
        labelling = Labelling(label or saved.label, saved.network.classes, optional=True)
    store = Path(store, STORE) if store is not None and os.path.isdir(store) else store
    predictor, has_predictions = _about_store(store, inputs)
    is_knowledge_graph = has_predictions or (saved and saved.label)
    source = read_graph(data) if is_knowledge_graph else read_data(data, labelling)
    if store is not None and os.path.exists(store):
        with Store.extend(store, predictor, source.fingerprint):
            pass  # refuses a store of other data, or one that cannot be written

    graphs, about = _graphs(
        source, labelling, store if has_predictions else None, top, settings.seed
    )
    _check_graphs(graphs)
    if saved:
        files = _check_folder(output, store, inputs, [CLASSES, PROGRAM, REPORT])
        found = apply(saved, graphs, settings.seed)
    else:
        check_learnable(graphs)
        targets = graphs.targets(graphs.classes)
        parts = (
            random_split(targets, settings.seed) if split is None else given_split(split, targets)
        )
        files = _check_folder(output, store, inputs, [MODEL, CLASSES, PROGRAM, REPORT])
        found = learn(graphs, parts, settings)

    with ExitStack() as writing:  # no file takes its place until all are written
        target = store or files.pop(STORE, None)
        temporary = {name: writing.enter_context(replacing(path)) for name, path in files.items()}
        _write_files(found, temporary)
        if target:
            opener = Store.extend if store else Store.create
            opened = writing.enter_context(opener(target, predictor, source.fingerprint))
            if not opened.size("triple") and not opened.size("literal"):
                opened.replace(source_facts(source), {"prefixes": dict(source.prefixes)})
            write_concepts(opened, found, about)
            if files:
                write_report(opened, temporary[REPORT])
    return found


def _graphs(
    source: GraphSet | Graph,
    labelling: Labelling,
    predictions: PathLike | None,
    top: int,
    seed: int,
) -> tuple[GraphSet, dict[str, int]]:
    """The graphs to classify, and the prediction that each encloses."""
    if isinstance(source, GraphSet):
        return source, {}
    if predictions and not labelling.label and (labelling.optional or not labelling.classes):
        with Store.open(predictions) as opened:
            return predicted_subgraphs(source, opened, top, seed)
    if labelling.optional and not labelling.label:
        raise InputError(
            "The model did not learn from the neighbourhoods of entities. Give a collection of "
            "graphs or, if it learned from predictions, the --store that holds them."
        )
    return neighbourhoods(source, labelling), {}


def _check_graphs(graphs: GraphSet) -> None:
    if skipped := graphs.skipped:
        more = [f"and {len(skipped) - SHOWN_SKIPS:,} more"] * (len(skipped) > SHOWN_SKIPS)
        lines = [f"Left out {len(skipped):,} of {len(skipped) + len(graphs):,} graphs:"]
        message = "\n  ".join(lines + skipped[:SHOWN_SKIPS] + more)
        warnings.warn(message, Kg2RulesWarning, stacklevel=3)
    if not len(graphs):
        raise InputError("The data holds no graphs.")


def _about_store(store: PathLike | None, inputs: list[object]) -> tuple[str | None, bool]:
    """The fingerprint of the store's link predictor, and whether it has predictions."""
    if store is not None:
        check_output(store, inputs)
    if store is None or not os.path.exists(store):
        return None, False
    with Store.open(store) as opened:
        return opened.model, opened.size("prediction") > 0


def _check_folder(
    output: PathLike | None, store: PathLike | None, inputs: list[object], names: list[str]
) -> dict[str, Path]:
    """Make the folder, and return the files to write in it."""
    if output is None:
        return {}
    files = {name: Path(output, name) for name in [*names, *[STORE] * (store is None)]}
    if STORE in files and files[STORE].is_file():
        with Store.open(files[STORE]) as opened:
            if opened.model is not None or opened.size("path"):
                raise OutputError(
                    f"{files[STORE]} holds explanations of links, which would be lost. Name "
                    f"another folder, or add the concepts to it with --store {files[STORE]}."
                )
    try:
        Path(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {output}: {error.strerror}.") from None
    for path in files.values():
        check_output(path, inputs)
    return files


def _write_files(found: Findings, paths: Mapping[str, Path]) -> None:
    if MODEL in paths:
        found.model.save(paths[MODEL])
    if paths:
        rows = (["" if cell is None else cell for cell in row] for row in found.classified)
        write_table(paths[CLASSES], Classified._fields, rows)
        paths[PROGRAM].write_bytes(found.program.encode())
