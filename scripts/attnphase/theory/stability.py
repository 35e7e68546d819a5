"""How far to trust a fixed point, and whether a new overlap would grow out of it."""

from dataclasses import replace

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.fresh import fields, power
from attnphase.theory.equations import (
    conjugates,
    inner_problem,
    overlaps,
    solve_inner,
    student_field,
)
from attnphase.theory.nodes import Nodes
from attnphase.theory.prior import prior
from attnphase.theory.state import State
from attnphase.theory.system import System

HESSIAN_ENTRIES = 2**21  # of the nodes whose whole response is formed
NUDGE = 0.02  # of an overlap, in units of σ
ROUNDS = 30  # at most, of W = λ/σ² + V̂ in a collapsed column


def growth(alpha: float, system: System, state: State, nodes: Nodes) -> dict[str, float]:
    """For each overlap that is held at zero, the factor by which one round multiplies a small one.

    Gaussian integration by parts in ξ gives the linearised map without a finite difference, and
    with the jumps of f included. With g = C^½ f, h_k = B⁻¹ ξ_k and F_j as in `prior`,

        a' = α (σ² F₂)⁻¹ E Σ_lk g_l h_kᵀ a (η_k η_lᵀ − δ_lk)
        m'_j = α F₀⁻¹ E Σ_lk (P Pᵀ)_jl f_l (C^−½ h)_kᵀ m_k

    `columns` is the factor on a column that has collapsed.
    """
    if system.thaws(state):
        whole, columns = thawed(alpha, system, state, nodes)
        return growth(alpha, system, whole, nodes) | {"columns": columns}
    if not (held := system.held(state)):
        return {}
    if not (nodes.kicks.size or state.c.size):
        to_a = _smooth_map(alpha, system, state, nodes)
        return {name: _largest(a @ to_a @ a.T) for name, (a, _) in held.items() if len(a)}
    f = solve_inner(system, state, nodes).f * (alpha * nodes.weights[:, None, None])
    tokens, ridge, coupled = system.geometry, prior(system, state), state.layout.coupled
    h = fields(nodes.xi[..., : state.rank], power(state.B2, -0.5))
    g = fields(tokens.correlate(f, axis=1), np.linalg.inv(system.sigma**2 * ridge.F2))
    left, right = (np.einsum("nla,nlj->naj", x, nodes.eta).reshape(len(f), -1) for x in (g, h))
    same = np.eye(state.a.shape[1])
    to_a = left.T @ right - np.kron(np.tensordot(g, h, ((0, 1), (0, 1))), same)
    to_a *= np.kron(coupled, np.ones_like(same))
    sides = fields(f, np.linalg.inv(ridge.F0)), tokens.correlate(h, -0.5, axis=1)
    left, right = ((tokens.P.T @ x).reshape(len(f), state.c.size) for x in sides)
    to_c = left.T @ right * np.tile(coupled, (len(state.c), len(state.c)))
    return {
        name: max(_largest(a @ to_a @ a.T), _largest(c @ to_c @ c.T))
        for name, (a, c) in held.items()
        if len(a) + len(c)
    }


def _smooth_map(alpha: float, system: System, state: State, nodes: Nodes) -> Array:
    """a' = a + V (α E Σ_l δf_l η_lᵀ − λ a/σ²), by differences: less noisy, if f is smooth."""
    problem, mu = inner_problem(system, state, nodes, np.inf), student_field(system, state, nodes)
    V, columns, step = np.linalg.inv(state.W), [], NUDGE * system.sigma
    for unit in np.eye(state.a.size).reshape(-1, *state.a.shape):
        up, down = (
            problem.solve(mu + x * fields(nodes.eta, unit), state.W).f for x in (step, -step)
        )
        pull = alpha * np.tensordot((up - down).T * nodes.weights, nodes.eta, ((2, 1), (0, 1)))
        columns.append(unit + V @ (pull / (2 * step) - system.ridge / system.sigma**2 * unit))
    coupled = np.kron(state.layout.coupled, np.ones((state.a.shape[1],) * 2))
    return np.reshape(columns, (state.a.size, -1)).T * coupled


def thawed(alpha: float, system: System, state: State, nodes: Nodes) -> tuple[State, float]:
    """With a small column in place of each that has collapsed, and the factor on that column.

    f is linear in it. Its W = λ/σ² + V̂ is the largest root, which iteration nears from above. If
    there is none, the factor passes 1 on the way.
    """
    if not system.thaws(state):
        return state, 0.0
    whole = system.without([], state)
    basis = whole.layout.basis
    small = np.eye(system.R) - basis.T @ state.in_columns(np.eye(state.rank)) @ basis
    whole = replace(whole, W=whole.W + 100 * small @ whole.W @ small)
    problem = inner_problem(system, whole, nodes, drift=np.inf)
    for _ in range(ROUNDS):
        hats, V = conjugates(alpha, system, whole, nodes, problem), np.linalg.inv(whole.W)
        after, before = (_largest(small @ x @ small) for x in (overlaps(system, hats)[0], whole.q))
        step = small @ (hats.V_hat - hats.prior.V_hat) @ small
        if after > before or np.abs(V @ step).max() < 1e-3:
            break
        if np.linalg.eigvalsh(whole.W + step).min() <= 0:
            step = -0.7 * small @ whole.W @ small
        whole = replace(whole, W=whole.W + step)
    return whole, (after / before) ** 0.5


def replicon(alpha: float, system: System, state: State, nodes: Nodes) -> tuple[float, float]:
    """The replicon's smooth part, and the share of nodes whose inner problem has two minima.

    The first is the largest eigenvalue of X → α E v² D⁻¹ (E Σ_lk J_lk X J_lkᵀ) D⁻¹, where
    J = C^½ ∂f/∂μ C^½. That is α V² E Σ_lk (∂f_l/∂μ_k)² at one column. Replica symmetry needs
    it below 1. Where the second is not zero f jumps, and the full replicon is infinite.
    """
    if state.rank == 0:
        return np.nan, 0.0
    problem, r = inner_problem(system, state, nodes), state.rank
    inner = solve_inner(system, state, nodes, problem)
    # A long sentence averages over its own tokens, so that a few of them are enough.
    part, correlate = (
        slice(max(16, HESSIAN_ENTRIES // (system.L * r) ** 2)),
        system.geometry.correlate,
    )
    J = correlate(correlate(problem.response(inner.z, state.W, part), axis=1), axis=3)
    J = J.transpose(0, 1, 3, 2, 4).reshape(-1, r * r)
    moments = (J.T * np.repeat(nodes.weights[part] / nodes.weights[part].sum(), system.L**2)) @ J
    operator = moments.reshape(r, r, r, r).transpose(0, 2, 1, 3).reshape(r * r, r * r)
    v = system.sigma**2 * system.geometry.spectrum.values[:, None, None]
    V = v * np.linalg.inv(system.ridge * np.eye(r) + v * prior(system, state).V_hat)
    outer = np.einsum("s,sab,scd->acbd", system.geometry.spectrum.weights, V, V).reshape(
        r * r, r * r
    )
    return alpha * _largest(outer @ operator), float(nodes.weights @ inner.split)


def _largest(matrix: Array) -> float:
    return float(np.linalg.eigvals(matrix).real.max(initial=-np.inf))
