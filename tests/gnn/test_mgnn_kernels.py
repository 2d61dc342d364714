"""The layer's kernels against plain torch, and both against the formula."""

from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.coloured import Edges
from kg2rules.gnn.mgnn import propagation
from kg2rules.gnn.mgnn.kernels import Links, Values
from kg2rules.gnn.mgnn.products import plain_weighted_sums, weighted_sums
from kg2rules.gnn.mgnn.propagation import plain_propagate, propagate


def random_layer(rng, targets, count, width, weighted, scaled):
    """Few distinct values, so that maxima tie often and every sum is exact."""

    def drawn(*shape, unit=2, density=1.0):
        return rng.integers(4, size=shape) / unit * (rng.random(shape) < density)

    target, colour, source = rng.integers([[targets], [3], [6]], size=(3, count))
    edges = Edges.of(targets, target, colour, source, np.arange(count))
    mix, own = (drawn(width, width, unit=8, density=2 / width) for _ in range(2))
    senders, gate = drawn(6, width, unit=16), drawn(3, width, unit=rng.choice([2, 1 / 64]))
    bias, scales = drawn(width) - 1, drawn(5 * scaled, width)
    values = Values(senders, drawn(count * weighted), gate, mix, drawn(4, width), own, bias, scales)
    kept, scale = rng.integers(-1, 4, targets, np.int32), rng.integers(0, 5, targets, np.int32)
    links = Links(
        targets, edges.starts, edges.colour, edges.source, kept, scale[: targets * scaled]
    )
    return values, links


def formula(values, links, rounded, t):
    def act(total):
        return np.floor(total.clip(0, 4) * 64) / 64 if rounded else total.clip(0, 4)

    edges = slice(*links.starts[t : t + 2])
    sent = values.senders[links.source[edges]]
    sent = sent * values.weight[edges, None] if len(values.weight) else sent
    message = sum(
        values.gate[c] * sent[links.colour[edges] == c].max(0, initial=0) for c in range(3)
    )
    own = values.kept[links.kept[t]] * (links.kept[t] >= 0)
    state = act(message.clip(max=32) @ values.mix + own @ values.own + values.bias)
    return act(state * values.scales[links.scale[t]]) if len(links.scale) else state


@settings(max_examples=200)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 7, 70]),
    st.integers(0, 150),
    st.sampled_from([1, 5, 32, 40]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.sampled_from([20, 1000]),
)
def test_kernel_equals_oracle_in_values_and_gradients(seed, targets, count, width, kinds, part):
    rng, (rounded, weighted, scaled) = np.random.default_rng(seed), kinds
    values, links = random_layer(rng, targets, count, width, weighted, scaled)
    expected = [formula(values, links, rounded, t) for t in range(targets)]
    upstream = torch.from_numpy(rng.integers(-3, 4, size=(targets, width))).float()
    gradients = []
    for function in (propagate, plain_propagate):
        inputs = Values._make(torch.tensor(a).float().requires_grad_() for a in values)
        with patch.object(propagation, "_PART_WORK", part):
            out = function(inputs, links, rounded)
            gradients.append(torch.autograd.grad(out, inputs, upstream, materialize_grads=True))
        assert np.array_equal(out.detach(), expected)
    assert all(map(torch.equal, *gradients))


@given(st.integers(0, 2**32), st.integers(0, 20), st.sampled_from([1, 5, 32]))
def test_weighted_sums_equal_their_oracle(seed, count, width):
    rng = np.random.default_rng(seed)
    given_ = [rng.integers(4, size=shape) for shape in [(3, 2 * width), (4, width), (4, width)]]
    outputs, rows = rng.integers(3, size=count), rng.integers(-1, 4, size=(2, count))
    results = []
    for function in (weighted_sums, plain_weighted_sums):
        weight, *states = inputs = [torch.tensor(a).float().requires_grad_() for a in given_]
        sums = function(weight, outputs, states, list(rows))
        results.append([sums, *torch.autograd.grad(sums, inputs, torch.arange(count).float())])
    assert all(map(torch.equal, *results))
