"""How far to trust a fixed point, and whether a new overlap would grow out of it."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.equations import solve_inner
from attnphase.theory.inner import response
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State


def growth(alpha: float, task: Task, state: State, nodes: Nodes) -> dict[str, float]:
    """The factors by which one round multiplies a small θ where θ = 0, and a small m where m = 0.

    Gaussian integration by parts gives the linearised map without a finite difference, and with
    the jumps of f included. With g_k = B⁻¹ ξ_k,

        θ' = α V E Σ_lk f_l g_kᵀ θ (η_k η_lᵀ − δ_lk)        m'_j = α/σ² V E Σ_lk K_jl f_l g_kᵀ m_k

    At Q = 0 the factors are not defined.
    """
    if state.rank == 0:
        return {"theta": np.nan, "m": np.nan}
    f = solve_inner(task, state, nodes).f @ np.linalg.inv(state.W)
    f *= alpha * nodes.weights[:, None, None]
    values, vectors = np.linalg.eigh(state.B2(task))
    g = nodes.xi[..., : state.rank] @ (vectors / np.sqrt(values)) @ vectors.T
    eta, P = nodes.eta[..., 0], task.P  # the teacher's columns are all alike
    to_theta = np.einsum("nla,nl->an", f, eta) @ np.einsum("nkb,nk->nb", g, eta)
    to_theta -= np.tensordot(f, g, ((0, 1), (0, 1)))
    to_m = (P.T @ f).reshape(len(f), -1).T @ (P.T @ g).reshape(len(f), -1) / task.sigma**2
    coupled = np.tile(state.coupled, (task.L - 1, task.L - 1))
    return {"theta": _largest(to_theta * state.coupled), "m": _largest(to_m * coupled)}


def replicon(alpha: float, task: Task, state: State, nodes: Nodes) -> tuple[float, float]:
    """The replicon's smooth part, and the share of nodes whose inner problem has two minima.

    The first is the largest eigenvalue of X → α E Σ_lk (V ∂f_l/∂μ_k) X (V ∂f_l/∂μ_k)ᵀ, which is
    α V² E Σ_lk (∂f_l/∂μ_k)² at rank one. Replica symmetry needs it below 1. Where the second is
    not zero f jumps, and the full replicon is infinite.
    """
    if state.rank == 0:
        return np.nan, 0.0
    inner, r = solve_inner(task, state, nodes), state.rank
    J = response(task, inner.z, nodes.T, state.W)
    J = np.einsum("ac,nlckb->nlkab", np.linalg.inv(state.W), J).reshape(-1, r * r)
    moments = (J.T * np.repeat(nodes.weights, task.L**2)) @ J
    operator = moments.reshape(r, r, r, r).transpose(0, 2, 1, 3).reshape(r * r, r * r)
    return alpha * _largest(operator), float(nodes.weights @ inner.split)


def _largest(matrix: Array) -> float:
    return float(np.linalg.eigvals(matrix).real.max())
