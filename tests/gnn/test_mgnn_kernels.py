"""The numba kernel against plain torch, and both against the formula."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.coloured import Edges
from kg2rules.gnn.mgnn.kernels import messages, plain_messages


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(0, 60), st.sampled_from([1, 5, 32]), st.booleans())
def test_kernel_equals_oracle_in_values_and_gradients(seed, count, width, weighted):
    rng = np.random.default_rng(seed)
    target, colour, source, fact = rng.integers([[7], [3], [6], [9]], size=(4, count))
    edges = Edges.of(7, target, colour, source, fact)
    # Few distinct values, so that maxima tie often and every sum is exact.
    x, gate, weights = (rng.integers(4, size=shape) / 2 for shape in [(6, width), (3, width), 9])
    upstream = torch.from_numpy(rng.integers(-3, 4, size=(7, width))).float()

    sent = x[source] * (weights[fact, None] if weighted else 1)
    expected = [
        sum(gate[c] * sent[(target == t) & (colour == c)].max(0, initial=0) for c in range(3))
        for t in range(7)
    ]
    gradients = []
    for function in (messages, plain_messages):
        given_ = [x, gate, weights][: 2 + weighted]
        inputs = [torch.tensor(a, dtype=torch.float32, requires_grad=True) for a in given_]
        out = function(inputs[0], inputs[1], edges, *inputs[2:])
        assert np.array_equal(out.detach(), expected)
        gradients.append(torch.autograd.grad(out, inputs, upstream))
    assert all(map(torch.equal, *gradients))
