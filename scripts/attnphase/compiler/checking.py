"""Comparing compiled code with its reference, which is the torch code that it was made from.

The two are compared on a few sentences before the compiled code is used, and again on the
sentences of each answer. Code that has once differed is not compiled again in this process.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from attnphase.compiler.terms import Array, Untraceable
from attnphase.errors import InputError

SINGLE = 1e-4  # the relative gap that is allowed, since the reference may use single precision
JITTER = 1e-6  # the relative error of one number in single precision, with a margin
JITTERS = (
    16  # random changes of that size, which are tried on the fields of a sentence that differs
)
Compiled = TypeVar("Compiled")
_distrusted: set[Hashable] = set()


class Mismatch(Exception):
    """Compiled code has differed from its reference, so the work must be done again without it."""


class Reference(NamedTuple):
    """A user's `function`, with a `name` such as "The loss of Ridge" and the model that owns it."""

    name: str
    owner: Hashable
    function: Callable[..., Any]

    def compiled(self, build: Callable[[], Compiled]) -> Compiled | None:
        """Return what `build` compiles. If it fails for any reason, warn and return None."""
        if (self.name, self.owner) in _distrusted:
            return None
        try:
            return build()
        except Exception as error:  # the reference has just run, so the fault is the compiler's
            is_worded = isinstance(error, Untraceable | InputError)
            cause = str(error) if is_worded else f"tracing it raised {error!r}"
            _warn(f"{self.name} is not compiled, and so is slower: {cause.rstrip('.')}.")
            return None

    def reject(self, cause: str) -> NoReturn:
        """Give up the compiled code, which has differed on the sentences of an answer."""
        _distrusted.add((self.name, self.owner))
        _warn(f"{self.name} is not compiled after all, and the work is done again: {cause}.")
        raise Mismatch(cause)


def agree(found: Array, expected: Array, tolerance: float) -> bool:
    """Tell whether each finite expected number is met, relative to its size plus their mean."""
    is_inside = _is_between(expected, found, found, _slack(expected, tolerance))
    return bool(is_inside[np.isfinite(expected)].all())


def differing(
    function: Callable[[Array, Array], Sequence[Array]],
    y: Array,
    z: Array,
    expected: Sequence[Array],
    typical: Sequence[float],
) -> list[int]:
    """Count, for each result of `function(y, z)`, the sentences on which it is not as expected.

    The sentences come last in each array. A gap does not count if rounding z could cause it, as it
    can beside a kink. Nor does one that is as small as the rounding of a `typical` result.
    """
    slacks = [_slack(x, SINGLE) + JITTER * size for x, size in zip(expected, typical, strict=False)]
    found = function(y, z)
    suspects = np.any(_misses(expected, found, found, slacks), 0)
    if not suspects.any():
        return [0] * len(expected)
    y, z, rng = y[..., suspects], z[..., suspects], np.random.default_rng(0)
    near = [function(y, z * (1 + JITTER * rng.standard_normal(z.shape))) for _ in range(JITTERS)]
    lows, highs = ([bound(x, 0) for x in zip(*near, strict=True)] for bound in (np.min, np.max))
    expected, slacks = ([x[..., suspects] for x in arrays] for arrays in (expected, slacks))
    return [int(x.sum()) for x in _misses(expected, lows, highs, slacks)]


def typical_size(results: Array) -> float:
    """Return the median magnitude of those that are finite and not zero."""
    sizes = np.abs(results[np.isfinite(results) & (results != 0)])
    return float(np.median(sizes)) if len(sizes) else 0.0


def _misses(*results: Sequence[Array]) -> list[Array]:
    """Mark, for each result, the sentences whose expected numbers lie outside the found ones.

    The first result is the value. If only one side has a finite value, that is a miss. The other
    results are slopes, which count only where torch's is finite, since it gives NaN for 0 × ∞.
    """
    misses: list[Array] = []
    for expected, low, high, slack in zip(*results, strict=True):
        counts = np.isfinite(expected) if misses else np.isfinite(expected) | np.isfinite(low)
        is_missed = counts & ~_is_between(expected, low, high, slack)
        misses.append(is_missed.reshape(-1, is_missed.shape[-1]).any(0))
    return misses


def _is_between(x: Array, low: Array, high: Array, slack: Array) -> Array:
    return (low - slack <= x) & (x <= high + slack)


def _slack(expected: Array, tolerance: float) -> Array:
    size = np.where(np.isfinite(expected), np.abs(expected), 0)
    return tolerance * (size + size.mean())


def _warn(message: str) -> None:
    logging.getLogger(__name__).warning(message)
