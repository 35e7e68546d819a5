"""The rules of matrix products, and of linear systems by Gaussian elimination with pivoting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import terms as t
from attnphase.compiler.rules.elementwise import sign
from attnphase.compiler.terms import Array

_size = xp.each(t.magnitude)


def _solve(A: Array, B: Array) -> Array:
    """Return A⁻¹ B, for A (…, k, k), and B (…, k, m) or (…, k)."""
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    k, columns = A.shape[-1], B[..., None] if is_vector else B
    batch = np.broadcast_shapes(A.shape[:-2], columns.shape[:-2])
    parts = [np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, columns)]
    rows = _triangular(np.concatenate(parts, -1))[0]
    X = rows[..., k:]
    for j in reversed(range(k)):
        X[..., j, :] *= xp.each(t.reciprocal)(rows[..., j, j, None])
        X[..., :j, :] -= rows[..., :j, j, None] * X[..., j, None, :]
    return X[..., 0] if is_vector else X


def _slogdet(A: Array) -> list[Array | None]:
    rows, parity = _triangular(A.copy())
    pivots = np.diagonal(rows, 0, -2, -1)
    return [parity * np.prod(sign(pivots), -1), xp.log(_size(pivots)).sum(-1), None, None]


def _triangular(rows: Array) -> tuple[Array, Array]:
    """Eliminate in place, with each sentence's own pivots. Return the sign of the swaps too."""
    k, parity = rows.shape[-2], np.ones(rows.shape[:-2], object)
    for j in range(k):
        for i in range(j + 1, k):
            swaps = xp.each(t.less)(_size(rows[..., j, j]), _size(rows[..., i, j]))
            pair = rows[..., [j, i], :]
            rows[..., [j, i], :] = xp.where(swaps[..., None, None], pair[..., ::-1, :], pair)
            parity = xp.where(swaps, -parity, parity)
        pivot = rows[..., j, None, :] * xp.each(t.reciprocal)(rows[..., j, j, None, None])
        rows[..., j + 1 :, :] -= rows[..., j + 1 :, j, None] * pivot
    return rows, parity


def _affine(c: Array, a: Array, b: Array, beta: float, alpha: float) -> Array:
    return beta * c + alpha * (a @ b)


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], lambda a, b: a @ b),
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], _affine),
    "_linalg_solve_ex": lambda A, B: [_solve(A, B), None, None, None],
    "linalg_inv_ex": lambda A: [_solve(A, np.eye(A.shape[-1]) + np.zeros(A.shape, object)), None],
    "_linalg_slogdet": _slogdet,
}
