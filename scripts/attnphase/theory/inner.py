"""The inner minimisation, shared by state evolution and message passing.

    M = min over z of  ½ Σ_l (z_l − μ_l)ᵀ W (z_l − μ_l) + (σ²/2) ‖S(z) − T‖²,    W = V⁻¹

Nodes come first: μ and z are (n, L, r), and T is (n, L, L).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from attnphase.errors import InputError
from attnphase.model.arrays import Array
from attnphase.model.attention import is_softmax
from attnphase.model.task import Task
from attnphase.theory.inner_matrix import loss_derivatives, minimise_matrix
from attnphase.theory.inner_pair import minimise_pair


class Inner(NamedTuple):
    """The minimiser z, the minimum M, f = W (z − μ), and whether a second minimum was met."""

    z: Array
    M: Array
    f: Array
    split: Array


@dataclass(frozen=True)
class Kernel:
    """A compiled solver. The rank that it `supports` is that of the columns still alive."""

    supports: Callable[[Task, int], bool]
    minimise: Callable[..., tuple[Array, Array, Array]]  # (μ, T, W, σ², first, kicks)
    derivatives: Callable[[Array, Array, float], tuple[Array, Array, Array]]  # (z, T, σ²)
    kicks: Callable[[Array], Array]


def _softmax_kicks(T: Array) -> Array:
    """Where the loss falls fastest from z = 0.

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


def _supports_matrix(task: Task, r: int) -> bool:
    return is_softmax(task.attention, task.L, r)


def _supports_pair(task: Task, r: int) -> bool:
    return (task.L, r) == (2, 1) and _supports_matrix(task, r)


def _minimise_matrix(mu: Array, *rest: object) -> tuple[Array, Array, Array]:
    return minimise_matrix(*mu.shape[1:])(mu, *rest)


# The fastest first.
KERNELS = {
    "pair": Kernel(_supports_pair, minimise_pair, loss_derivatives, _softmax_kicks),
    "matrix": Kernel(_supports_matrix, _minimise_matrix, loss_derivatives, _softmax_kicks),
}


def kernel_for(task: Task, r: int) -> Kernel:
    for kernel in KERNELS.values():
        if kernel.supports(task, r):
            return kernel
    raise InputError(
        f"no kernel of the theory supports {task.attention}. Add one to KERNELS in theory/inner.py."
    )


def kicks_for(task: Task, T: Array) -> Array:
    """Starts that reach the other minima, of shape (n, k, L)."""
    return kernel_for(task, task.student_rank).kicks(T)


def minimise(
    task: Task, mu: Array, T: Array, W: Array, kicks: Array, first: Array | None = None
) -> Inner:
    """The lowest minimum reached from `first` (μ by default) and from each kick, by column."""
    mu = np.ascontiguousarray(mu)
    start = mu if first is None else first
    z, M, split = kernel_for(task, len(W)).minimise(mu, T, W, task.sigma**2, start, kicks)
    return Inner(z, M, (z - mu).reshape(-1, len(W)).dot(W).reshape(z.shape), split)


def response(task: Task, z: Array, T: Array, W: Array) -> Array:
    """The smooth part of ∂f/∂μ = W (W + ∇²ℓ)⁻¹ W − W at the minimiser: (n, L, r, L, r)."""
    n, L, r = z.shape
    blocks = np.kron(np.eye(L), W)
    hess = kernel_for(task, r).derivatives(z, T, task.sigma**2)[2]
    return (blocks @ np.linalg.inv(blocks + hess) @ blocks - blocks).reshape(n, L, r, L, r)
