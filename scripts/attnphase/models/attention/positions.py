"""Positional encodings."""

import numpy as np

from attnphase.model.arrays import Array

START_M = 0.25  # the m of a positional start, near that of the minimum


def simplex(L: int) -> Array:
    """L unit vectors in L − 1 dimensions with Gram matrix K: 1 on the diagonal, −1/(L − 1) off."""
    return _helmert(L, L)[1:].T * np.sqrt(L / (L - 1))


def positions(L: int, d: int, spread: bool = False) -> Array:
    """p, of shape (L, d), with p pᵀ = K. At L = 2, p₁ = −p₂ = (1, …, 1)/√d.

    At L > 2 it sits partly on the first few coordinates, unless it is `spread` as short waves.
    """
    if not spread:
        return simplex(L) @ _helmert(L - 1, d)
    basis, R = np.linalg.qr(np.cos(np.pi / L * np.outer(np.arange(d) + 0.5, np.arange(L - 1))))
    return simplex(L) @ (basis * np.sign(np.diag(R))).T


def positional_patterns(L: int) -> list[Array]:
    """Unit directions, in the simplex's coordinates, from which to seek a positional minimum.

    p₁ alone is a saddle at L > 2, so the others split the tokens in other ways, and a small
    tilt takes each off its symmetry axis.
    """
    if L == 2:
        return [np.ones(1)]
    e = np.eye(L)
    weights = [e[0] - e[1], e[0], e[-1] - e[-2]]
    if L > 3:
        weights[-1] = np.where(np.arange(L) < L / 2, -1.0, 1.0)
    directions = [(w + 0.1 * np.cos(1.0 + 2.0 * np.arange(L))) @ simplex(L) for w in weights]
    return [v / np.linalg.norm(v) for v in directions]


def _helmert(rows: int, size: int) -> Array:
    """The first rows of the orthogonal Helmert matrix; row 0 is constant."""
    H = np.zeros((rows, size))
    H[0] = 1
    for k in range(1, rows):
        H[k, :k], H[k, k] = 1, -k
    return H / np.linalg.norm(H, axis=1, keepdims=True)
