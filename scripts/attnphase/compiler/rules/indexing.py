"""The rules of the operations that place entries by indices, which each sentence may choose."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import terms as t
from attnphase.compiler.terms import Array, Scalar, Term, Untraceable

LARGEST_TABLE = 256  # entries, among which an index may choose


def chosen(index: Scalar, table: Array) -> Array:
    """Return table[index] along the first axis. It is NaN where torch would raise an error."""
    if type(index) is not Term:
        return table[int(index), ...]
    if len(table) > LARGEST_TABLE:
        raise Untraceable(f"an index chooses among more than {LARGEST_TABLE} entries")
    index = t.select(t.less(index, 0.0), index + len(table), index)
    is_inside = t.at_most(0.0, index) * t.less(index, len(table))
    found = np.array(t.select(is_inside, 0.0, math.nan), object)
    for k in range(len(table)):
        found = found + xp.where(t.equal(index, k), table[k, ...], 0.0)
    return np.asarray(found, object)


def gather(x: Array, dim: int, index: Array) -> Array:
    rows, found = np.moveaxis(x, dim, -1), np.empty(index.shape, object)
    for place in np.ndindex(index.shape):
        found[place] = chosen(index[place], rows[tuple(np.delete(place, dim))]).item()
    return found


def _index(x: Array, indices: list[Array | None]) -> Array:
    """Index as NumPy does: the indices' axes come first, unless the indexed axes are neighbours."""
    axes = [k for k, index in enumerate(indices) if index is not None]
    spread = np.broadcast_arrays(*(index for index in indices if index is not None))
    table, shape = np.moveaxis(x, axes, range(len(axes))), spread[0].shape
    found = np.empty(shape + table.shape[len(axes) :], object)
    for place in np.ndindex(shape):
        part = table
        for index in spread:
            part = chosen(index[place], part)
        found[(*place, ...)] = part
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return np.moveaxis(found, range(len(shape)), range(first, first + len(shape)))


def _index_put(x: Array, indices: list[Array | None], values: Array) -> Array:
    """Write the values where x[indices] would read. Of two writes to one entry, the later stays."""
    found, numbers = x.flatten(), np.arange(x.size)
    places = _index(numbers.reshape(x.shape).astype(object), indices)
    for place, value in np.broadcast(places, values):
        if type(place) is Term:
            found = xp.where(xp.each(t.equal)(place, numbers), value, found)
        else:
            found[int(place)] = value
    return found.reshape(x.shape)


def _scatter(x: Array, dim: int, index: Array, source: Any) -> Array:
    found, dim = x.copy(), dim % x.ndim
    source = source if np.ndim(source) else np.full(index.shape, source, object)
    for place in np.ndindex(index.shape):
        row = (*place[:dim], slice(None), *place[dim + 1 :])
        is_hit = xp.each(t.equal)(index[place], np.arange(x.shape[dim]))
        found[row] = xp.where(is_hit, source[place], found[row])
    return found


def _pad(x: Array, pad: list[int], value: float) -> Array:
    """Pad the last axes, each with so many entries before and after."""
    if min(pad) < 0:
        raise Untraceable("constant_pad_nd has no rule for a negative pad")
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + np.reshape(pad, (-1, 2))[::-1].tolist()
    return np.pad(x, widths, constant_values=value)


RULES: dict[str, Callable[..., Any]] = {
    "gather": gather,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda x, dim, index: _index(x, [None] * (dim % x.ndim) + [index.ravel()]),
    "embedding": lambda table, index: _index(table, [index]),
    "scatter": _scatter,
    "constant_pad_nd": _pad,
}
