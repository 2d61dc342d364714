"""The number of compute threads, and sharing work among them."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numba
import torch

from kg2rules.errors import InputError

Part = TypeVar("Part")
Result = TypeVar("Result")

_AHEAD = 2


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


def ahead(
    function: Callable[[Part], Result], parts: Iterable[Part]
) -> Generator[Result, None, None]:
    """The function's result for each part. Given a second thread, that works on the next ones."""
    if numba.get_num_threads() < 2:
        yield from map(function, parts)
        return
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[Result]] = deque()
        for part in parts:
            waiting.append(pool.submit(function, part))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@contextmanager
def torch_on_one_thread() -> Iterator[None]:
    """For many small operations, which threads only slow down, and whose sums they would vary."""
    before = torch.get_num_threads()
    numba.get_num_threads()  # starting numba's threads resets torch's
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
