"""The rules of the operations that put entries in order, and say where each has come from."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from attnphase.compiler import arrays as xp
from attnphase.compiler.rules.elementwise import less, maximum, minimum
from attnphase.compiler.rules.reductions import amax
from attnphase.compiler.terms import Array, Untraceable

MOST_EXCHANGES = 2**13  # in one operation: more would take minutes to compile


def _first(x: Array, dim: int, count: int, sign: int, order: Any = None) -> list[Array]:
    """Return the `count` entries with the largest `sign` × x along an axis, and their indices.

    Each is brought to the front by exchanges of neighbours, and each exchange is a kink. Entries
    that tie stay in the `order` of their indices, which is the natural one by default.
    """
    if x.size * count > MOST_EXCHANGES:
        raise Untraceable(f"it sorts too many entries at once, in a tensor of shape {x.shape[1:]}")
    rows = np.moveaxis(sign * np.atleast_1d(x), dim, 0)
    order = range(len(rows)) if order is None else order
    values = [rows[k, ...] for k in order]
    indices = [np.full(rows.shape[1:], float(k), object) for k in order]
    for done in range(count):
        for k in reversed(range(done, len(rows) - 1)):
            (a, b), (i, j) = values[k : k + 2], indices[k : k + 2]
            values[k : k + 2] = maximum(a, b, 1.0), minimum(a, b, 0.0)
            swaps = less(a, b)
            indices[k : k + 2] = xp.where(swaps, j, i), xp.where(swaps, i, j)
    return [sign * np.stack(values[:count], dim), np.stack(indices[:count], dim)]


def _sort(x: Array, dim: int, descending: bool, stable: bool | None = None) -> list[Array]:
    """Sort stably, as torch does on the CPU whether or not it is asked to."""
    del stable
    return _first(x, dim, x.shape[dim], 1 if descending else -1)


def _topk(x: Array, k: int, dim: int, largest: bool) -> list[Array]:
    """Torch breaks ties in no stated order. This breaks them as torch does when all entries tie."""
    first = torch.zeros(x.shape[dim]).topk(k, largest=largest).indices.tolist()
    order = dict.fromkeys([*first, *range(x.shape[dim])])
    return _first(x, dim, k, 1 if largest else -1, order)


def _extreme(sign: int, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the largest `sign` × x of all; or that along an axis, with its first index."""
    if dim is None:
        return sign * amax(sign * x)
    return [found if keepdim else found.squeeze(dim) for found in _first(x, dim, 1, sign)]


def _place(sign: int, x: Array, dim: int | None, keepdim: bool) -> Array:
    if dim is None:
        return _first(x.ravel(), 0, 1, sign)[1].reshape([1] * x.ndim if keepdim else [])
    return _extreme(sign, x, dim, keepdim)[1]


RULES: dict[str, Callable[..., Any]] = {
    "sort": _sort,
    "topk": _topk,
    "max": partial(_extreme, 1),
    "min": partial(_extreme, -1),
    "argmax": partial(_place, 1),
    "argmin": partial(_place, -1),
}
