"""From states to outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kg2rules.encoders.graph import Ids
from kg2rules.gnn.calibration import CUTOFF, OUTPUT_UNIT, flattened, unflattened
from kg2rules.gnn.mgnn.kernels import MAX_STATE
from kg2rules.gnn.mgnn.layer import Rows
from kg2rules.gnn.mgnn.lookups import Marks, Peers
from kg2rules.gnn.mgnn.products import weighted_sums
from kg2rules.gnn.mgnn.propagation import exact_products, gather, indices

Array = np.ndarray


class Reading(NamedTuple):
    """What a readout reads of K rows: blocks of states, and then a block from each lookup."""

    blocks: list[Rows]
    lookups: Sequence[Peers | Marks]
    weights: Tensor | None = None  # of the facts

    def at(self, rows: Ids | slice) -> "Reading":
        """Only these rows."""
        blocks = [state.at(at[rows]) for state, at in self.blocks]
        lookups = [one._replace(rows=one.rows[rows]) for one in self.lookups]
        return Reading(blocks, lookups, self.weights)

    def for_outputs(self, outputs: Ids) -> list[Rows]:
        """All blocks, given one output a row."""
        return self.blocks + [one.block(outputs, self.weights) for one in self.lookups]


class Readout(nn.Module):
    """sum[q] = weight[q] . blocks + bias[q], with weights that are not negative.

    output[q] = max(flattened(sum[q]), sum[q] - gap[q]), which is the sum if there is no gap.
    """

    gap: Tensor
    marks: Tensor

    def __init__(self, outputs: int, blocks: int, width: int, marking: bool) -> None:
        super().__init__()
        self.width = width
        self.weight = nn.Parameter(torch.zeros(outputs, blocks * width))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("gap", torch.zeros(outputs))
        self.register_buffer("marks", torch.full((outputs, width * marking), -1, dtype=torch.int32))

    @property
    def weights(self) -> Array:
        """(blocks, outputs, d)."""
        shape = len(self.bias), self.weight.shape[1] // self.width, self.width
        return self.weight.detach().cpu().numpy().reshape(shape).swapaxes(0, 1)

    def sums(self, reading: Reading, outputs: Ids) -> Tensor:
        """(K,) for one output a row."""
        states, rows = zip(*reading.for_outputs(outputs), strict=True)
        products = weighted_sums(self.weight, outputs, [state.values for state in states], rows)
        return products + gather(self.bias, outputs)

    def each(self, reading: Reading, outputs: Ids) -> Tensor:
        """(K,) logits for one output a row. Their gradient is that of the sums."""
        sums = self.sums(reading, outputs)
        if not self.gap.any():
            return sums
        exact = self.integer_outputs(whole(sums), outputs) / OUTPUT_UNIT
        return torch.from_numpy(exact).to(sums) + (sums - sums.detach())

    def table(self, reading: Reading, outputs: Ids) -> Tensor:
        """(K, len(outputs)) these sums for every row. Lookups give no gradient."""
        count, q = len(reading.blocks), indices(outputs, self.bias)
        states = torch.cat([block.gather() for block in reading.blocks], 1)
        with exact_products():
            table = torch.addmm(self.bias[q], states, self.weight[q, : count * self.width].T)
        for lookup, weight in zip(reading.lookups, self.weights[count:], strict=False):
            if weight.any():
                table += torch.from_numpy(lookup.table(weight)[:, outputs].toarray()).to(table)
        return table

    def integer_outputs(self, sums: Ids, outputs: Ids) -> Ids:
        """The output of each whole sum. It never decreases."""
        return np.maximum(flattened(sums), sums - whole(self.gap)[outputs])

    def needed(self, cutoff: int) -> Ids:
        """(outputs,) the least whole sum whose output reaches the cutoff."""
        beyond = cutoff + whole(self.gap).astype(np.int64)
        return np.minimum(beyond, unflattened(cutoff)) if cutoff < CUTOFF else beyond

    @property
    def greatest(self) -> Ids:
        """(outputs,) a bound on each whole sum."""
        return whole(self.weight.sum(1) * MAX_STATE + self.bias)

    def can_reach(self, cutoff: int) -> Array:
        """(outputs,) False where no graph lifts the output that high."""
        return self.greatest >= self.needed(cutoff)


def whole(logits: Tensor) -> Ids:
    """In steps of 1 / OUTPUT_UNIT."""
    return (logits.detach() * OUTPUT_UNIT).int().cpu().numpy()
