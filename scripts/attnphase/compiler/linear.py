"""Linear systems of terms, by Gaussian elimination with partial pivoting."""

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import terms as t
from attnphase.compiler.terms import Array

_size = xp.each(lambda a: t.larger(a, -a))


def solve(A: Array, B: Array) -> Array:
    """A⁻¹ B, for A (…, k, k), and B (…, k, m) or (…, k)."""
    k, columns = A.shape[-1], B[..., None] if B.shape == A.shape[:-1] else B
    batch = np.broadcast_shapes(A.shape[:-2], columns.shape[:-2])
    parts = [np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, columns)]
    rows = _triangular(np.concatenate(parts, -1))[0]
    X = rows[..., k:]
    for j in reversed(range(k)):
        X[..., j, :] *= xp.each(t.reciprocal)(rows[..., j, j, None])
        X[..., :j, :] -= rows[..., :j, j, None] * X[..., j, None, :]
    return X


def determinant(A: Array) -> Array:
    rows, sign = _triangular(A.copy())
    return sign * np.prod(np.diagonal(rows, 0, -2, -1), -1)


def _triangular(rows: Array) -> tuple[Array, Array]:
    """In place, with the sign of the swaps. Each sentence chooses its own pivots."""
    k, sign = rows.shape[-2], np.ones(rows.shape[:-2], object)
    for j in range(k):
        for i in range(j + 1, k):
            swaps = xp.each(t.less)(_size(rows[..., j, j]), _size(rows[..., i, j]))
            pair = rows[..., [j, i], :]
            rows[..., [j, i], :] = xp.where(swaps[..., None, None], pair[..., ::-1, :], pair)
            sign = xp.where(swaps, -sign, sign)
        pivot = rows[..., j, None, :] * xp.each(t.reciprocal)(rows[..., j, j, None, None])
        rows[..., j + 1 :, :] -= rows[..., j + 1 :, j, None] * pivot
    return rows, sign
