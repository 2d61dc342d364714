"""GCN + GCExplainer, DiffPool and ASAP from PyTorch Geometric's layers, for comparison with HELP.

All have six layers of width 32, ignore relations on edges, and train for a given CPU time.
"""

import math
import time

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import matrix_power
from sklearn.cluster import KMeans
from torch import nn
from torch.nn.functional import cross_entropy, leaky_relu
from torch_geometric.nn import (
    ASAPooling,
    DenseGCNConv,
    GCNConv,
    dense_diff_pool,
    global_add_pool,
)
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj, to_dense_batch

from kg2rules.encoders.graphsets.graphset import ranges
from kg2rules.explain.concepts.metrics import completeness, conformities, measure
from kg2rules.explain.concepts.shapes import Occurrences
from kg2rules.gnn.help.alphabet import Alphabet
from kg2rules.gnn.help.layout import Layout
from kg2rules.gnn.help.network import Pooling
from kg2rules.gnn.help.training import batch_count

WIDTH = 32
CLUSTERS = 10
LEARNING_RATE = 0.005
HOPS = 6
MAX_BALL_NODES = 5_000_000  # in all neighbourhoods of the test graphs together
MIN_EPOCHS = 2


class Block(nn.Module):
    def __init__(self, layer, inputs, outputs=WIDTH, depth=2):
        super().__init__()
        widths = [inputs, *[WIDTH] * (depth - 1), outputs]
        self.layers = nn.ModuleList(map(layer, widths, widths[1:]))

    def forward(self, states, *structure):
        for layer in self.layers:
            states = leaky_relu(layer(states, *structure))
        return states


class GCN(nn.Module):
    """Each model returns logits, an extra loss, and a vector for each input node."""

    def __init__(self, inputs, classes):
        super().__init__()
        self.block = Block(lambda a, b: GCNConv(a, b, normalize=False), inputs, depth=HOPS)
        self.readout = nn.Linear(WIDTH, classes)

    def forward(self, states, edges, graphs):
        states = self.block(states, *gcn_norm(edges, num_nodes=len(states)))
        return self.readout(global_add_pool(states, graphs)), 0, states


class DiffPool(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.blocks = nn.ModuleList(Block(DenseGCNConv, size) for size in (inputs, WIDTH, WIDTH))
        self.assigners = nn.ModuleList(
            [Block(DenseGCNConv, inputs, CLUSTERS), Block(DenseGCNConv, WIDTH, CLUSTERS // 2)]
        )
        self.readout = nn.Linear(WIDTH, classes)

    def forward(self, states, edges, graphs):
        states, real = to_dense_batch(states, graphs)
        matrix, mask, losses, assignments = to_dense_adj(edges, graphs), real, [], []
        for block, assigner in zip(self.blocks, self.assigners, strict=False):
            assignments.append(assigner(states, matrix, mask))
            embedded = block(states, matrix, mask)
            states, matrix, *more = dense_diff_pool(embedded, matrix, assignments[-1], mask)
            losses, mask = losses + more, None
        logits = self.readout(self.blocks[-1](states, matrix).sum(dim=1))
        return logits, sum(losses), assignments[0][real]


class ASAP(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.blocks = nn.ModuleList(Block(GCNConv, size) for size in (inputs, WIDTH, WIDTH))
        self.pools = nn.ModuleList(ASAPooling(WIDTH, ratio=0.5) for _ in range(2))
        self.readout = nn.Linear(WIDTH, classes)

    def forward(self, states, edges, graphs):
        inputs = states
        for block, pool in zip(self.blocks, self.pools, strict=False):
            states, edges, _, graphs, _ = pool(block(states, edges), edges, batch=graphs)
        return self.readout(global_add_pool(self.blocks[-1](states, edges), graphs)), 0, inputs


MODELS = {"GCN + GCExplainer": GCN, "DiffPool": DiffPool, "ASAP": ASAP}


def run_baseline(method, graphs, split, seed, seconds):
    """Train for so many CPU seconds, and measure on the test graphs as for HELP."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    coded, targets = Alphabet.of(graphs).encode(graphs), graphs.targets(graphs.classes)
    features = torch.from_numpy(np.pad(coded.features, [(0, 0), (0, 1)], constant_values=1))

    def batches(chosen):
        for part in np.array_split(chosen, batch_count(coded.layout, chosen)):
            layout = coded.layout.select(part)
            edges, owners = (
                torch.from_numpy(layout.arcs[::2].copy()),
                torch.from_numpy(layout.graphs),
            )
            yield (features[layout.labels], edges, owners), torch.from_numpy(targets[part])

    training = list(batches(random.permutation(split.train)))
    model = MODELS[method](features.shape[1], len(graphs.classes))
    epochs = _train(model, training, seconds, random)
    if epochs < MIN_EPOCHS:
        return {"infeasible": f"{epochs:.2f} epochs would fit in {seconds:.0f} s"}

    both = np.concatenate([split.train, split.test])
    with torch.no_grad():
        outputs = [
            model(*inputs) for inputs, _ in batches(split.test if method == "ASAP" else both)
        ]
    logits, vectors = (torch.vstack([output[i] for output in outputs]).numpy() for i in (0, 2))
    row = {"accuracy": float((logits[-len(split.test) :].argmax(1) == targets[split.test]).mean())}
    if method != "ASAP":
        layout = coded.layout.select(both)
        row |= _concept_quality(method, layout, vectors, targets[both], len(split.train), seed)
    return {**row, "epochs": round(epochs, 1), "cpu_seconds": seconds}


def _train(model, batches, seconds, random):
    """Adam with warm-up and cosine decay over the time. Returns the epochs that fit in it."""
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    start, steps = time.process_time(), 0
    while True:
        for i in random.permutation(len(batches)):
            done = (time.process_time() - start) / seconds
            hopeless = done > 0.2 and steps / done < MIN_EPOCHS * len(batches) / 2
            if done >= 1 or hopeless:
                return steps / len(batches) / min(done, 1)
            rate = min(10 * done + 0.01, (1 + math.cos(math.pi * done)) / 2)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate
            optimizer.zero_grad()
            logits, extra, _ = model(*batches[i][0])
            (cross_entropy(logits, batches[i][1]) + extra).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            optimizer.step()
            steps += 1


def _concept_quality(method, layout, vectors, targets, trained, seed):
    """Of the first ``trained`` graphs in the layout and the test graphs after them."""
    train, test = np.arange(trained), np.arange(trained, len(targets))
    if method == "DiffPool":
        level = Occurrences(Pooling.of(layout, vectors.argmax(axis=1)))
        quality = measure([level], CLUSTERS, targets, train, test, test)[0]
        figures = quality.completeness_by_nodes, quality.conformity, quality.mean_size
        return dict(zip(("completeness", "conformity", "mean_size"), figures, strict=True))
    sample = vectors[layout.graphs < trained][:100_000]
    concepts = KMeans(CLUSTERS, n_init=1, random_state=seed).fit(sample).predict(vectors)
    counts = np.zeros((len(targets), CLUSTERS), np.int64)
    np.add.at(counts, (layout.graphs, concepts), 1)
    row = {"completeness": completeness(counts, targets, train, test)}
    tested = layout.select(test)
    if (np.bincount(tested.graphs) ** 2).sum() <= MAX_BALL_NODES:
        balls = Occurrences(_balls(tested, concepts[layout.graphs >= trained]))
        each = conformities(balls, np.arange(len(test)))
        row |= {"conformity": float(np.mean(each)), "mean_size": float(balls.sizes.mean())}
    return row


def _balls(layout, concepts):
    """GCExplainer's occurrences: for each node, a copy of the subgraph within ``HOPS`` of it."""
    size, (nodes, _, neighbours) = len(layout), layout.arcs
    step = csr_array((np.ones(len(nodes)), (nodes, neighbours)), (size, size)) + eye_array(size)
    centres, members = matrix_power(step, HOPS).sorted_indices().nonzero()
    keys = centres.astype(np.int64) * size + members
    positions, sources, _ = ranges(np.concatenate([[0], np.cumsum(layout.degrees)]), members)
    wanted = centres[sources].astype(np.int64) * size + neighbours[positions]
    arcs = np.stack([sources, layout.arcs[1, positions], np.searchsorted(keys, wanted)])
    copies = Layout(layout.graphs[centres], layout.labels[members], arcs[:, np.isin(wanted, keys)])
    return Pooling(copies, centres.astype(np.int64), Layout(layout.graphs, concepts, arcs[:, :0]))
