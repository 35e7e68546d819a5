"""Starts from which the inner problem reaches its other minima."""

from itertools import product

import numpy as np

from attnphase.family.model import Family
from attnphase.model.arrays import Array

SIZE = 0.72  # the mean square of a kicked field


def kicks_for(model: Family, T: Array) -> Array:
    """Where the loss falls fastest from z = 0: fields (n, kicks, L), or query and key (…, 2 L).

    Near z = 0 the loss falls by tr(Gᵀ scores). So these are ± the top eigenvectors of G + Gᵀ or,
    untied, the top singular vectors of G. Both signs are needed: near a jump, both minima lie on
    μ's side.
    """
    target = T.transpose(1, 2, 0)
    S, pull = model.attention.linearise(np.zeros(target.shape), model.causal, np)
    G = pull(model.geometry.correlate(target - S, 1, axis=1)).transpose(2, 0, 1)
    if model.tied:
        vectors = _top(G + G.transpose(0, 2, 1))
    else:
        query = _top(G @ G.transpose(0, 2, 1))
        key = query @ G
        key /= np.linalg.norm(key, axis=-1, keepdims=True) + 1e-300
        vectors = np.concatenate([query, key], axis=-1)
    return np.ascontiguousarray(np.sqrt(SIZE * model.L) * np.concatenate([vectors, -vectors], 1))


def kicked(model: Family, basis: Array, z: Array, kicks: Array) -> Array:
    """z itself, then z with each kick in each column of each head: (n, starts, L, k)."""
    (n, count, _), sides = kicks.shape, model.student.sides
    fields = kicks.reshape(n, count, sides, model.L).swapaxes(2, 3)
    columns = basis.reshape(model.heads, sides, model.student_rank, -1)
    starts = [z[:, None]]
    for h, a in product(range(model.heads), range(model.student_rank)):
        if (own := columns[h, :, a]).any():
            rest = z - np.dot(z.reshape(n * model.L, -1), own.T @ own).reshape(z.shape)
            moved = np.dot(fields.reshape(-1, sides), own)
            starts.append(rest[:, None] + moved.reshape(n, count, *z.shape[1:]))
    return np.concatenate(starts, axis=1)


def _top(matrices: Array) -> Array:
    """As rows: the top eigenvector of each symmetric matrix, or beyond 2 × 2 the top two."""
    if matrices.shape[-1] > 2:
        return np.linalg.eigh(matrices)[1][..., -2:].transpose(0, 2, 1)
    angle = 0.5 * np.arctan2(2 * matrices[:, 0, 1], matrices[:, 0, 0] - matrices[:, 1, 1])
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)[:, None]
