"""Compiling functions with numba. Every layer may import this module."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """As ``numba.njit``, without the GIL; cached beside the source or in the user's cache."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither can be written, so each process compiles it
            return numba.njit(nogil=True, **options)(function)

    return compiled
