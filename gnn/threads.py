"""The number of compute threads, and sharing work among them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numba
import torch

from kg2rules.errors import InputError

Part = TypeVar("Part")
Result = TypeVar("Result")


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


def in_threads(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The function's result for each part. Only kernels that release the GIL gain by this."""
    if len(parts) < 2 or (threads := numba.get_num_threads()) < 2:
        return list(map(function, parts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, parts))
