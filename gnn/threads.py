"""The number of compute threads, for the length of a block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from kg2rules.errors import InputError


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Run numba and torch on up to ``count`` threads (None: as they are), then restore both."""
    if count is not None and not (isinstance(count, int) and count >= 1):
        raise InputError(f"The number of threads is a whole number from 1, not {count}.")
    torch_before = torch.get_num_threads()  # first, since starting numba's threads resets it
    numba_before = numba.get_num_threads()
    most = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    numba.set_num_threads(min(count or numba_before, most))
    torch.set_num_threads(min(count, os.cpu_count() or 1) if count else torch_before)
    try:
        yield
    finally:
        numba.set_num_threads(numba_before)
        torch.set_num_threads(torch_before)
