"""Compiling with numba. Its cache only saves time, so a fault in the cache stops nothing."""

from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import config, njit

from attnphase import progress

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
inlined = njit(inline="always", **_OPTIONS)
# numba tells stale machine code by the date of a function's own file alone. It misses the options,
# and whatever is inlined from another file.
_FILES = sorted(Path(__file__).parents[1].glob("**/theory/*.py"))
_VERSION = sha256(b"".join(file.read_bytes() for file in _FILES)).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that Python calls."""
    if config.DISABLE_JIT:
        return function
    function.__qualname__ += f"_{_VERSION}"  # it names the files of the cache
    uncached = njit(**_OPTIONS)(function)
    try:
        cached = njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written
        return uncached

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if uncached.overloads:
            return uncached(*arguments)
        if not cached.overloads:
            progress.doing("loading the solver, which is compiled on its first use")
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
