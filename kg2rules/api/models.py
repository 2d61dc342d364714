"""Loading a model, and setting it to work on a graph."""

import warnings
from collections.abc import Collection

import torch

from kg2rules.encoders.coding import Coding
from kg2rules.encoders.names import Prefixes, shorten
from kg2rules.encoders.reading import Source, read_graph
from kg2rules.errors import InputError, Kg2RulesWarning
from kg2rules.files import PathLike
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.model_file import reading
from kg2rules.gnn.predictor import Predictor
from kg2rules.gnn.rgcn.model import RGCN

Model = Predictor | PathLike


def load_model(model: Model) -> Predictor:
    """The model in a file, checked against the guarantees. A loaded model passes through."""
    if isinstance(model, Predictor):
        return model
    with reading(model) as file:
        if file.kind == "help":
            raise InputError(
                f"{model} is a concept model. Use it with `kg2rules concepts --model`."
            )
        if file.kind not in ("mgnn", "rgcn"):
            raise ValueError(f"its kind is {file.kind}")
        return RGCN.from_file(file) if file.kind == "rgcn" else MGNN.from_file(file)


def load_mgnn(model: Model) -> MGNN:
    """The model, which must be one that has rules."""
    loaded = load_model(model)
    if not isinstance(loaded, MGNN):
        raise InputError(
            "An R-GCN has no rules: its weights may be negative, it averages over neighbours and it"
            " has an embedding per entity, so adding a fact can withdraw a prediction, which no"
            " Datalog program does. Use `kg2rules paths`, or train an MGNN."
        )
    return loaded


def read_for(model: Predictor, source: Source) -> Coding:
    """Read a graph for this model, and say which of its predicates the model does not know."""
    graph = read_graph(source)
    if not len(graph):
        raise InputError("The graph has no triples.")
    unknown = model.vocabulary.unknown(graph)
    names = listed(sorted(unknown, key=lambda name: -unknown[name]), graph.prefixes)
    if sum(unknown.values()) == len(graph):
        known = listed(model.vocabulary.relations + model.vocabulary.classes, graph.prefixes)
        raise InputError(
            f"The graph shares no relation with the model. It has {names}; the model knows {known}."
            " Train a model on this graph."
        )
    if unknown:
        warn(
            f"The model does not know {len(unknown):,} of the graph's predicates, and ignores their"
            f" {sum(unknown.values()):,} triples: {names}."
        )
    return Coding(model.vocabulary, graph)


def cutoff_for(model: Predictor, threshold: float | None) -> int:
    """The least output that is predicted at this threshold, or at the model's own."""
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(f"A threshold is a score above 0 and at most 1, not {threshold}.")
    return model.calibration.cutoff(threshold or model.threshold)


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use here."""
    try:
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise InputError(f"Cannot use the device {device} ({reason}). Try cpu.") from error


def listed(names: Collection[str], prefixes: Prefixes, most: int = 20) -> str:
    """The first names, shortened, and how many more there are."""
    text = ", ".join(shorten(name, prefixes) for name in list(names)[:most])
    return text + (f" and {len(names) - most:,} more" if len(names) > most else "")


def warn(message: str) -> None:
    """Tell the caller of a public function about input that weighs on its result."""
    warnings.warn(message, Kg2RulesWarning, stacklevel=4)
