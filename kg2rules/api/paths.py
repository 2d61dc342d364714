"""Paths that explain links."""

import logging
import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kg2rules.api.models import load_model, read_for, warn
from kg2rules.datalog.store import Store
from kg2rules.encoders.coding import Coding
from kg2rules.encoders.graph import RDF_TYPE, Graph, Ids, Triple
from kg2rules.encoders.names import Prefixes, expand, local_name
from kg2rules.encoders.reading import Source, read_graph, read_triples
from kg2rules.errors import InputError
from kg2rules.executor import LOCAL, Executor, executor_for
from kg2rules.explain.paths.adapters import adapt
from kg2rules.explain.paths.explainer import Explainer
from kg2rules.explain.paths.facts import write_paths
from kg2rules.explain.paths.protocol import LinkModel
from kg2rules.explain.paths.results import PathExplanation
from kg2rules.explain.paths.settings import PathSettings
from kg2rules.files import PathLike, check_output
from kg2rules.gnn.predictor import Predictor
from kg2rules.gnn.threads import using_threads
from kg2rules.records import Records

if TYPE_CHECKING:
    import pandas as pd

_LOG = logging.getLogger(__name__)
_BATCH = 25  # links
# Work is counted in facts that pass through the model, about a microsecond each.
_CALL = 2500  # the overhead of one pass
_BUDGET, _STRETCHED_BUDGET, _WANTED = 2_000_000, 12_000_000, 20


class PathExplanations(Records[PathExplanation]):
    """One explanation per link."""

    def to_frame(self) -> "pd.DataFrame":
        """One row per path, and one for each link that has none."""
        import pandas as pd

        return pd.DataFrame(
            {name: value for name, value in link.to_json().items() if name != "paths"}
            | {"rank": path and rank, "path_score": path and path.score, "path": path and str(path)}
            for link in self
            for rank, path in enumerate(link.paths or [None], 1)
        )


def explain_paths(
    model: Predictor | PathLike | LinkModel,
    graph: Source,
    links: Source,
    settings: PathSettings | None = None,
    *,
    store: PathLike | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> PathExplanations:
    """Explain each link, in the order given, and optionally write the paths into a store.

    The model is one of ours, its file, or a torch model that follows ``LinkModel``.
    ``scheduler`` is the address of a dask cluster that shares the links.
    """
    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    graph = read_for(model, graph).graph if isinstance(model, Predictor) else read_graph(graph)
    triples = read_triples(links)
    if not triples:
        warn("There are no links to explain.")
    origin = model.fingerprint if isinstance(model, Predictor) else None, graph.fingerprint
    if store is not None and os.path.exists(store):
        with Store.extend(store, *origin):  # refuse another model's or graph's before the work
            pass
    elif store is not None:
        check_output(store)
    with using_threads(threads), executor_for(scheduler) as executor:
        explanations = _explain(model, graph, triples, settings or PathSettings(), executor)
    if store is not None:
        with Store.extend(store, *origin) as opened:
            if not opened.size("triple"):
                facts = {"triple": graph.triples(), "literal": graph.literal_triples()}
                opened.replace(facts, {"prefixes": dict(graph.prefixes)})
            write_paths(opened, explanations)
    return explanations


def explain_top_predictions(model: Predictor, graph: Graph, store: Store, seed: int = 0) -> int:
    """Add the paths of the store's best predicted links, and return the number of links.

    That number depends on the size of the graph alone, and bounds the work.
    """
    settings = PathSettings(top=3, min_weight=0.2, seed=seed)
    work = (settings.steps + 3) * (_CALL + min(len(graph), 2 * settings.max_facts)) + len(graph)
    count = max(_BUDGET // work, min(_WANTED, _STRETCHED_BUDGET // work), 1)
    with store.reading():
        best = "SELECT S, P, O FROM prediction WHERE P != ? AND S != O ORDER BY Pred LIMIT ?"
        links = store.sql.execute(best, [RDF_TYPE, count]).fetchall()
    if links:
        write_paths(store, _explain(model, graph, links, settings))
    return len(links)


def _explain(
    model: Predictor | LinkModel,
    graph: Graph,
    links: list[Triple],
    settings: PathSettings,
    executor: Executor = LOCAL,
) -> PathExplanations:
    # A user's model may predict relations that the graph has no fact of.
    asked = {expand(relation, graph.prefixes) for _, relation, _ in links}
    asked -= {RDF_TYPE, *map(local_name, graph.relations)}
    explainer = Explainer(adapt(model, graph, asked, settings.hops), graph, settings, _draw)
    coded = [_code(explainer.coding, link) for link in links]
    wanted = [link for link in coded if not isinstance(link, PathExplanation)]
    if unknown := [link.reason for link in coded if isinstance(link, PathExplanation)]:
        if not wanted:
            raise InputError(unknown[0])
        warn(f"{len(unknown):,} of {len(links):,} links cannot be scored. {unknown[0]}")
    found: list[PathExplanation] = []
    reported = time.perf_counter()
    parts = (wanted[first : first + _BATCH] for first in range(0, len(wanted), _BATCH))
    for explained in executor.map(Explainer.explain, parts, explainer):
        found += explained
        if time.perf_counter() - reported > 5:
            reported = time.perf_counter()
            _LOG.info("Paths: %d of %d links", len(found), len(wanted))
    done = iter(found)
    return PathExplanations(c if isinstance(c, PathExplanation) else next(done) for c in coded)


def _code(coding: Coding, link: Triple) -> Ids | PathExplanation:
    """The link in numbers; or, if it has an unknown name, an explanation that says so."""
    try:
        return coding.fact(*link)
    except InputError as error:
        return PathExplanation(*link, None, (), reason=str(error))


def _draw(facts: Iterable[Triple], link: Triple, prefixes: Prefixes) -> str:
    from kg2rules.report.drawing import draw

    return draw(facts, link, prefixes)
