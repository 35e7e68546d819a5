"""Compiling with numba. Its cache only saves time, so a fault in the cache stops nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import njit

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
inlined = njit(inline="always", **_OPTIONS)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that Python calls."""
    uncached = njit(**_OPTIONS)(function)
    try:
        cached = njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written
        return uncached

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if uncached.overloads:
            return uncached(*arguments)
        try:
            return cached(*arguments)
        except Exception:  # a damaged file raises anything; a real error comes again below
            result = uncached(*arguments)
        try:
            cached.recompile()  # empties the index, so the next job writes a sound cache
        except OSError:
            print("numba's cache is damaged and read-only: set NUMBA_CACHE_DIR to save time.")
        return result

    return call
