"""How far to trust a fixed point, and whether a new overlap would grow out of it."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.equations import inner_problem, solve_inner
from attnphase.theory.nodes import Nodes
from attnphase.theory.prior import prior
from attnphase.theory.state import State


def growth(alpha: float, task: Task, state: State, nodes: Nodes) -> dict[str, float]:
    """The factors by which one round multiplies a small θ where θ = 0, and a small m where m = 0.

    Gaussian integration by parts gives the linearised map without a finite difference, and with
    the jumps of f included. With g = C^½ f, h_k = B⁻¹ ξ_k and F_j as in `prior`,

        θ' = α (σ² F₂)⁻¹ E Σ_lk g_l h_kᵀ θ (η_k η_lᵀ − δ_lk)
        m'_j = α F₀⁻¹ E Σ_lk K_jl f_l (C^−½ h)_kᵀ m_k

    At Q = 0 the factors are not defined.
    """
    if state.rank == 0:
        return {"theta": np.nan, "m": np.nan}
    f = solve_inner(task, state, nodes).f * (alpha * nodes.weights[:, None, None])
    values, vectors = np.linalg.eigh(state.B2(task))
    h = nodes.xi[..., : state.rank] @ (vectors / np.sqrt(values)) @ vectors.T
    ridge, coupled = prior(task, state), state.layout.coupled
    g = task.correlate(f, axis=1) @ np.linalg.inv(task.sigma**2 * ridge.F2)
    eta = nodes.eta[..., 0]  # the teacher's columns are all alike
    to_theta = np.einsum("nla,nl->an", g, eta) @ np.einsum("nkb,nk->nb", h, eta)
    to_theta -= np.tensordot(g, h, ((0, 1), (0, 1)))
    sides = f @ np.linalg.inv(ridge.F0), task.correlate(h, -0.5, axis=1)
    left, right = ((task.P.T @ x).reshape(len(f), -1) for x in sides)
    to_m = left.T @ right * np.tile(coupled, (task.L - 1, task.L - 1))
    return {"theta": _largest(to_theta * coupled), "m": _largest(to_m)}


def replicon(alpha: float, task: Task, state: State, nodes: Nodes) -> tuple[float, float]:
    """The replicon's smooth part, and the share of nodes whose inner problem has two minima.

    The first is the largest eigenvalue of X → α E v² D⁻¹ (E Σ_lk J_lk X J_lkᵀ) D⁻¹, where
    J = C^½ ∂f/∂μ C^½. That is α V² E Σ_lk (∂f_l/∂μ_k)² in the paper's model. Replica symmetry needs
    it below 1. Where the second is not zero f jumps, and the full replicon is infinite.
    """
    if state.rank == 0:
        return np.nan, 0.0
    problem, r = inner_problem(task, state, nodes), state.rank
    inner = solve_inner(task, state, nodes, problem)
    J = task.correlate(task.correlate(problem.response(inner.z, state.W), axis=1), axis=3)
    J = J.transpose(0, 1, 3, 2, 4).reshape(-1, r * r)
    moments = (J.T * np.repeat(nodes.weights, task.L**2)) @ J
    operator = moments.reshape(r, r, r, r).transpose(0, 2, 1, 3).reshape(r * r, r * r)
    v = task.sigma**2 * task.spectrum.values[:, None, None]
    V = v * np.linalg.inv(task.ridge * np.eye(r) + v * prior(task, state).V_hat)
    outer = np.einsum("s,sab,scd->acbd", task.spectrum.weights, V, V).reshape(r * r, r * r)
    return alpha * _largest(outer @ operator), float(nodes.weights @ inner.split)


def _largest(matrix: Array) -> float:
    return float(np.linalg.eigvals(matrix).real.max())
