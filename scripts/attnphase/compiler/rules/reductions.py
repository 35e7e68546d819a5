"""The rules of sums and of what is built on them: means, variances, norms and the softmax."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import kinks, special
from attnphase.compiler import terms as t
from attnphase.compiler.arrays import each
from attnphase.compiler.rules.elementwise import absolute, truth
from attnphase.compiler.terms import Array, Scalar, Untraceable

Axes = Sequence[int] | int | None


def reduction(function: Callable[[Array], Scalar]) -> Callable[..., Array]:
    """Make a rule from a function of the entries that are reduced together, as a flat array."""

    def rule(x: Array, dim: Axes = None, keepdim: bool = False) -> Array:
        named = [dim] if isinstance(dim, int) else dim or []
        axes = sorted(k % x.ndim for k in named) if named and x.ndim else range(x.ndim)
        last = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
        found = np.empty(last.shape[: x.ndim - len(axes)], object)
        for place in np.ndindex(found.shape):
            found[place] = function(last[(*place, ...)].ravel())
        return np.expand_dims(found, tuple(axes)) if keepdim else found

    return rule


def _average(entries: Array) -> Scalar:
    return t.divide(sum(entries), len(entries))


def _largest(entries: Array) -> Scalar:
    """Return the largest entry. Those that tie for it have equal parts of the slope."""
    top, ties = entries[0], 1.0
    for entry in entries[1:]:
        before, new = kinks.sharp(top), kinks.sharp(entry)
        top = kinks.maximum(top, entry, t.divide(ties, ties + 1))
        ties = t.select(t.less(before, new), 1.0, ties + t.equal(before, new))
    return top


def _shift(entries: Array) -> Scalar:
    """Return the number to subtract from the entries so that their exponentials cannot overflow."""
    return t.constant(reduce(t.larger, entries))


def _log_sum_exp(entries: Array) -> Scalar:
    top = _shift(entries)
    top = t.select(t.less(t.magnitude(top), math.inf), top, 0.0)
    return top + t.log(sum(xp.exp(entries - top)))


total, mean, amax = reduction(sum), reduction(_average), reduction(_largest)


def _shifted(x: Array, dim: int, half_to_float: bool) -> Array:
    if half_to_float:
        raise Untraceable("it takes a softmax in half precision")
    return x - reduction(_shift)(x, dim, True)


def _softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    weights = xp.exp(_shifted(x, dim, half_to_float))
    return weights * each(t.reciprocal)(total(weights, dim, True))


def _safe_softmax(x: Array, dim: int) -> Array:
    """Take a softmax that is zero in each row that is wholly masked."""
    is_masked = each(t.equal)(reduction(_shift)(x, dim, True), -math.inf)
    return xp.where(is_masked, 0.0, _softmax(x, dim, False))


def _log_softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    shifted = _shifted(x, dim, half_to_float)
    return shifted - xp.log(total(xp.exp(shifted), dim, True))


def _variance(
    x: Array, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> Array:
    def of(entries: Array) -> Scalar:
        gaps = entries - t.constant(entries[0])  # so that equal entries give exactly zero
        gaps = gaps - _average(gaps)
        freedom = len(entries) - (1 if correction is None else correction)
        return t.divide(sum(gaps * gaps), max(freedom, 0))

    return reduction(of)(x, dim, keepdim)


def _deviation(x: Array, dim: Axes, correction: float | None, keepdim: bool) -> Array:
    return each(special.root)(_variance(x, dim, correction, keepdim))


def _with_mean(spread: Callable[..., Array]) -> Callable[..., list[Array]]:
    def rule(x: Array, dim: Axes, correction: float | None, keepdim: bool) -> list[Array]:
        return [spread(x, dim, correction, keepdim), mean(x, dim, keepdim)]

    return rule


def _norm(x: Array, ord: float, dim: Axes, keepdim: bool) -> Array:
    if ord in (1, math.inf):
        return (total if ord == 1 else amax)(absolute(x), dim, keepdim)
    if ord == 2:
        return each(special.root)(total(x * x, dim, keepdim))
    if ord < 1:
        raise Untraceable(f"linalg_vector_norm has no rule for ord={ord}")
    powers = total(each(special.power)(each(t.magnitude)(x), ord), dim, keepdim)
    return xp.where(each(t.equal)(powers, 0.0), 0.0, each(special.power)(powers, 1 / ord))


RULES: dict[str, Callable[..., Any]] = {
    "sum": total,
    "mean": mean,
    "prod": reduction(math.prod),
    "cumsum": lambda x, dim: np.cumsum(x, dim),
    "cumprod": lambda x, dim: np.cumprod(x, dim),
    "amax": amax,
    "amin": reduction(lambda entries: -_largest(-entries)),
    "any": reduction(lambda entries: truth(sum(truth(entries))).item()),
    "all": reduction(lambda entries: math.prod(truth(entries))),
    "logsumexp": reduction(_log_sum_exp),
    "_softmax": _softmax,
    "_safe_softmax": _safe_softmax,
    "_log_softmax": _log_softmax,
    "var": _variance,
    "std": _deviation,
    "var_mean": _with_mean(_variance),
    "std_mean": _with_mean(_deviation),
    "linalg_vector_norm": _norm,
}
