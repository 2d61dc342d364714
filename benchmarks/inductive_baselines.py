"""Rankers of new entities to compare with, under the protocol of ``evaluate``."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import numpy as np
import torch

import kg2rules
from benchmarks.harness import Row, stopwatch
from kg2rules.gnn.threads import using_threads

Triple = tuple[str, str, str]
Scores = Callable[[Triple, int], np.ndarray]  # of all entities, in this place of the fact


def mrr(graph: kg2rules.Graph, test: list[Triple], scores: Scores) -> float:
    """Filtered, for subjects and for objects. A tie gets the mean rank."""
    ids, reciprocals = graph.entity_ids, []
    for asked, given in ((0, 2), (2, 0)):
        answers = defaultdict(list)
        for fact in {*graph.triples(), *test}:
            answers[fact[given], fact[1]].append(ids[fact[asked]])
        for fact in set(test):
            every = scores(fact, asked)
            own, rivals = every[ids[fact[asked]]], np.delete(every, answers[fact[given], fact[1]])
            reciprocals.append(1 / (1 + (rivals > own).sum() + (rivals == own).sum() / 2))
    return mean(reciprocals)


def frequency_mrr(graph: kg2rules.Graph, test: list[Triple]) -> float:
    """Rank each entity by how often it has that place in that relation."""
    counts: dict = defaultdict(lambda: np.zeros(len(graph.entities)))
    places = Counter((t[1], place, t[place]) for t in graph.triples() for place in (0, 2))
    for (p, place, entity), count in places.items():
        counts[p, place][graph.entity_ids[entity]] = count
    return mrr(graph, test, lambda fact, place: counts[fact[1], place])


def nodepiece(old: Path, new: Path, test: list[Triple], cpu_seconds: float) -> Row:
    """PyKEEN's inductive NodePiece with CompGCN, trained for whole epochs until time is up."""
    from pykeen.losses import NSSALoss
    from pykeen.models import InductiveNodePieceGNN
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import TriplesFactory

    graph = kg2rules.read_graph(new)
    train = TriplesFactory.from_path(old, create_inverse_triples=True)
    inference = TriplesFactory.from_path(
        new,
        create_inverse_triples=True,
        entity_to_id=graph.entity_ids,
        relation_to_id=train.relation_to_id,
    )
    with using_threads(1), stopwatch() as row:
        end = time.process_time() + cpu_seconds
        model = InductiveNodePieceGNN(
            triples_factory=train,
            inference_factory=inference,
            num_tokens=12,
            embedding_dim=32,
            aggregation="mlp",
            loss=NSSALoss(margin=15),
            random_seed=0,
        )
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=train,
            optimizer=torch.optim.Adam(model.parameters(), lr=0.003),
            negative_sampler_kwargs={"num_negs_per_pos": 16},
            mode="training",
        )
        epochs = 0
        while time.process_time() < end:
            epochs += 1
            loop.train(
                train, epochs, 256, continue_training=epochs > 1, use_tqdm=False, pin_memory=False
            )

    ids, found = graph.entity_ids, {}
    coded = torch.tensor([[ids[s], train.relation_to_id[p], ids[o]] for s, p, o in test])
    for place, target in ((0, "head"), (2, "tail")):
        with torch.no_grad():
            rows = [model.predict(part, target, mode="testing") for part in coded.split(128)]
        found[place] = dict(zip(test, torch.cat(rows).numpy(), strict=True))
    return row | {"epochs": epochs, "mrr": mrr(graph, test, lambda fact, place: found[place][fact])}
