"""The inner minimisation, shared by state evolution and message passing.

    M = min over z of  ½ Σ_l (z_l − μ_l)ᵀ W (z_l − μ_l) + (σ²/2) ‖S(z) − T‖²,    W = V⁻¹

Nodes come first: μ and z are (n, L, r), and T is (n, L, L).
"""

from typing import NamedTuple

import numpy as np

from attnphase.model.task import Array
from attnphase.theory.inner_matrix import loss_derivatives, minimise_matrix
from attnphase.theory.inner_pair import minimise_pair


class Inner(NamedTuple):
    """The minimiser z, the minimum M, f = W (z − μ), and whether a second minimum was met."""

    z: Array
    M: Array
    f: Array
    split: Array


def kicks_for(T: Array) -> Array:
    """Starts that reach the other minima, (n, k, L): where the loss falls fastest from z = 0.

    The loss's Hessian at z = 0 is −(σ²/L) (T + Tᵀ − 2/L), so these are ± its lowest eigenvectors.
    Both signs are needed: near a jump, both minima lie on μ's side.
    """
    L = T.shape[-1]
    if L == 2:
        angle = 0.5 * np.arctan2(1 - T[:, 0, 0] - T[:, 1, 1], T[:, 0, 0] - T[:, 1, 1])
        vectors = np.stack([np.cos(angle), np.sin(angle)], axis=-1)[:, None]
    else:
        vectors = np.linalg.eigh(T + T.transpose(0, 2, 1) - 2 / L)[1][..., -2:].transpose(0, 2, 1)
    return np.ascontiguousarray(np.sqrt(0.72 * L) * np.concatenate([vectors, -vectors], axis=1))


def minimise(
    mu: Array,
    T: Array,
    W: Array,
    sigma: float,
    kicks: Array,
    first: Array | None = None,
) -> Inner:
    """The lowest minimum reached from `first` (μ by default) and from each kick, by column."""
    kernel = minimise_pair if mu.shape[1:] == (2, 1) else minimise_matrix(*mu.shape[1:])
    mu = np.ascontiguousarray(mu)
    z, M, split = kernel(mu, T, W, sigma**2, mu if first is None else first, kicks)
    return Inner(z, M, (z - mu).reshape(-1, len(W)).dot(W).reshape(z.shape), split)


def response(z: Array, T: Array, W: Array, sigma: float) -> Array:
    """The smooth part of ∂f/∂μ = W (W + ∇²ℓ)⁻¹ W − W at the minimiser: (n, L, r, L, r)."""
    n, L, r = z.shape
    blocks = np.kron(np.eye(L), W)
    hess = loss_derivatives(z, T, sigma**2)[2]
    return (blocks @ np.linalg.inv(blocks + hess) @ blocks - blocks).reshape(n, L, r, L, r)
