"""State evolution: overlaps to conjugates and back, and the potential that they make stationary.

    Ψ = α E M − ½ tr(W s²) + λ tr q / (2σ²)

A fixed point is a maximum of Ψ over W and a minimum over (m, a, s), and Ψ is then the training
loss. The conjugates are exact derivatives of Ψ on finite nodes too.
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.inner import Inner, minimise
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State


@dataclass(frozen=True)
class Conjugates:
    """The hatted variables, and α E M."""

    q_hat: Array
    m_hat: Array
    theta_hat: Array
    V_hat: Array
    energy: float


def student_field(task: Task, state: State, nodes: Nodes) -> Array:
    """μ_l = m_l + a η_l + B ξ_l, of shape (n, L, r)."""
    values, vectors = np.linalg.eigh(state.B2(task))
    B = (vectors * np.sqrt(values)) @ vectors.T
    mu = _tokens(nodes.xi[..., : state.rank]).dot(B)
    if state.semantic.any():
        mu += _tokens(nodes.eta).dot(state.a_matrix(task).T)
    mu = mu.reshape(len(nodes.weights), task.L, state.rank)
    return mu + state.m(task) if state.positional.any() else mu


def solve_inner(task: Task, state: State, nodes: Nodes) -> Inner:
    return minimise(task, student_field(task, state, nodes), nodes.T, state.W, nodes.kicks)


def conjugates(alpha: float, task: Task, state: State, nodes: Nodes) -> Conjugates:
    """Overlaps to conjugates.

        q̂ = α E Σ_l f_l f_lᵀ        V̂ B + B V̂ = −α E Σ_l (f_l ξ_lᵀ + ξ_l f_lᵀ)
        m̂_l = α E f_l               θ̂ = α E Σ_l f_l η_lᵀ / σ + V̂ θ / σ²

    V̂ is not the mean of ∂f/∂μ, which misses the jumps of f.
    """
    inner = solve_inner(task, state, nodes)
    f = _tokens(inner.f)
    weighted = (alpha * np.repeat(nodes.weights, task.L)) * f.T
    f_xi = weighted @ _tokens(nodes.xi[..., : state.rank]) * state.coupled
    values, vectors = np.linalg.eigh(state.B2(task))
    sums = np.add.outer(np.sqrt(values), np.sqrt(values))
    V_hat = -vectors @ (vectors.T @ (f_xi + f_xi.T) @ vectors / sums) @ vectors.T
    free = state.semantic[:, None] * np.eye(state.rank, task.teacher_rank)
    f_eta = weighted @ _tokens(nodes.eta)
    mean_f = (nodes.weights @ inner.f.reshape(len(inner.f), -1)).reshape(task.L, -1)
    return Conjugates(
        q_hat=weighted @ f * state.coupled,
        m_hat=alpha * mean_f * state.positional,
        theta_hat=(f_eta + V_hat @ state.a_matrix(task)) / task.sigma * free,
        V_hat=V_hat,
        energy=alpha * float(nodes.weights @ inner.M),
    )


def overlaps(task: Task, hats: Conjugates) -> tuple[Array, Array, Array, Array]:
    """Conjugates to overlaps (q, θ, m, V), with D = λ + σ² V̂ and N = σ² q̂ + σ⁴ θ̂ θ̂ᵀ + m̂ᵀ K m̂.

    q = σ² D⁻¹ N D⁻¹        θ = σ⁴ D⁻¹ θ̂        m = K m̂ D⁻¹        V = σ² D⁻¹
    """
    s2, K = task.sigma**2, task.P @ task.P.T
    inverse = np.linalg.inv(task.ridge * np.eye(len(hats.V_hat)) + s2 * hats.V_hat)
    N = s2 * hats.q_hat + s2**2 * hats.theta_hat @ hats.theta_hat.T + hats.m_hat.T @ K @ hats.m_hat
    q = s2 * inverse @ N @ inverse
    return q, s2**2 * inverse @ hats.theta_hat, K @ hats.m_hat @ inverse, s2 * inverse


def residual(task: Task, state: State, hats: Conjugates) -> float:
    """The largest change in one undamped round: of q and V relative, of θ/σ, m/γ over √q."""
    q, theta, m, V = overlaps(task, hats)
    size = np.trace(state.q(task))
    changes = [
        (q - state.q(task)) / size,
        (theta / task.sigma - state.a_matrix(task)) / np.sqrt(size),
        (m - state.m(task)) / (task.position_strength * np.sqrt(size)),
        V @ state.W - np.eye(state.rank),
    ]
    return float(max(np.abs(change).max() for change in changes))


def potential(task: Task, state: State, hats: Conjugates) -> float:
    """Ψ."""
    ridge = task.ridge * np.trace(state.q(task)) / task.sigma**2
    return float(hats.energy + 0.5 * (ridge - np.diag(state.W) @ state.s**2))


def gradient(task: Task, state: State, hats: Conjugates) -> Array:
    """∂Ψ in the variables of `State.pack`."""
    s2 = task.sigma**2
    D = task.ridge * np.eye(state.rank) + s2 * hats.V_hat
    theta_hat = (hats.theta_hat * np.eye(*hats.theta_hat.shape)).sum(1)
    return state.gather(
        state.c @ D - task.P.T @ hats.m_hat,
        np.diag(D) * state.a / s2 - task.sigma * theta_hat,
        np.diag(D / s2 - state.W) * state.s**2,
    )


def gradient_W(state: State, hats: Conjugates) -> Array:
    """∂Ψ/∂W = ½ (V q̂ V − s²)."""
    V = np.linalg.inv(state.W)
    return 0.5 * (V @ hats.q_hat @ V - np.diag(state.s**2))


def test_error(task: Task, state: State, nodes: Nodes) -> float:
    """(σ²/L) E ‖S(μ) − T(u)‖²."""
    mu = np.ascontiguousarray(student_field(task, state, nodes).transpose(1, 2, 0))
    gap = task.S(mu) - nodes.T.transpose(1, 2, 0)
    return float(task.sigma**2 / task.L * (gap * gap).sum((0, 1)) @ nodes.weights)


def _tokens(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])
