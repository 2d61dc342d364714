"""The number of compute threads, for the length of a block."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Run numba and torch on ``count`` threads (None: as they are), then restore both."""
    torch_before = torch.get_num_threads()  # first, since starting numba's threads resets it
    numba_before = numba.get_num_threads()
    numba.set_num_threads(min(count or numba_before, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count or torch_before)
    try:
        yield
    finally:
        numba.set_num_threads(numba_before)
        torch.set_num_threads(torch_before)
