"""Compiling functions with numba. Every layer may import this module."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """As ``numba.njit``, cached beside the source or else in the user's cache folder."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither can be written, so each process compiles it
            return numba.njit(**options)(function)

    return compiled
