"""State evolution: overlaps to conjugates and back, and the potential that they make stationary.

    Ψ = α E M + G,        with G as in `prior`

A fixed point is a maximum of Ψ over W and a minimum over (m, a, U, s), and Ψ is then the training
loss. The conjugates are exact derivatives of Ψ on finite nodes too.
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.inner import Inner, InnerProblem
from attnphase.theory.nodes import Nodes
from attnphase.theory.prior import Prior, prior
from attnphase.theory.state import State


@dataclass(frozen=True)
class Conjugates:
    """The hatted variables, α E M, and the ridge's side at the same state."""

    q_hat: Array
    m_hat: Array
    theta_hat: Array
    V_hat: Array
    energy: float
    prior: Prior

    @property
    def potential(self) -> float:
        """Ψ."""
        return self.energy + self.prior.G


def student_field(task: Task, state: State, nodes: Nodes) -> Array:
    """μ = m + C^½ (a η + B ξ), of shape (n, L, k)."""
    values, vectors = np.linalg.eigh(state.B2(task))
    B = (vectors * np.sqrt(values)) @ vectors.T
    mu = _tokens(nodes.xi[..., : state.rank]).dot(B)
    if state.layout.semantic.any():
        mu += _tokens(nodes.eta).dot(state.a.T)
    mu = task.correlate(mu.reshape(len(nodes.weights), task.L, state.rank), axis=1)
    return mu + state.m(task) if state.layout.positional.any() else mu


def inner_problem(task: Task, state: State, nodes: Nodes, drift: float = 0) -> InnerProblem:
    return InnerProblem(task, state.layout.basis, nodes.T, nodes.kicks, drift)


def solve_inner(
    task: Task, state: State, nodes: Nodes, problem: InnerProblem | None = None
) -> Inner:
    problem = problem or inner_problem(task, state, nodes)
    return problem.solve(student_field(task, state, nodes), state.W)


def conjugates(
    alpha: float, task: Task, state: State, nodes: Nodes, problem: InnerProblem | None = None
) -> Conjugates:
    """Overlaps to conjugates, with g = C^½ f.

        q̂ = α E Σ_l g_l g_lᵀ        V̂ B + B V̂ = −α E Σ_l (g_l ξ_lᵀ + ξ_l g_lᵀ)
        m̂_l = α E f_l               θ̂ = α E Σ_l g_l η_lᵀ / σ + V̂ θ / σ²

    V̂ is not the mean of ∂f/∂μ, which misses the jumps of f.
    """
    inner, free = solve_inner(task, state, nodes, problem), state.layout
    g = _tokens(task.correlate(inner.f, axis=1))
    weighted = (alpha * nodes.token_weights) * g.T
    g_xi = weighted @ _tokens(nodes.xi[..., : state.rank]) * free.coupled
    values, vectors = np.linalg.eigh(state.B2(task))
    sums = np.add.outer(np.sqrt(values), np.sqrt(values))
    V_hat = -vectors @ (vectors.T @ (g_xi + g_xi.T) @ vectors / sums) @ vectors.T
    g_eta = weighted @ _tokens(nodes.eta)
    mean_f = (nodes.weights @ inner.f.reshape(len(inner.f), -1)).reshape(task.L, -1)
    return Conjugates(
        q_hat=weighted @ g * free.coupled,
        m_hat=alpha * mean_f * free.positional,
        theta_hat=(g_eta + V_hat @ state.a) / task.sigma * free.semantic,
        V_hat=V_hat,
        energy=alpha * float(nodes.weights @ inner.M),
        prior=prior(task, state),
    )


def overlaps(task: Task, hats: Conjugates) -> tuple[Array, Array, Array, Array]:
    """Conjugates to overlaps (q, θ, m, V), with D = λ + v V̂ and N = v q̂ + v² θ̂ θ̂ᵀ + m̂ᵀ K m̂.

    q = E v D⁻¹ N D⁻¹        θ = E v² D⁻¹ θ̂        m = K m̂ E D⁻¹        V = E v D⁻¹
    """
    v, K = task.sigma**2 * task.spectrum.values[:, None, None], task.P @ task.P.T
    inverse = np.linalg.inv(task.ridge * np.eye(len(hats.V_hat)) + v * hats.V_hat)
    N = v * hats.q_hat + v**2 * (hats.theta_hat @ hats.theta_hat.T) + hats.m_hat.T @ K @ hats.m_hat
    terms = v * inverse @ N @ inverse, v**2 * inverse, inverse, v * inverse
    q, to_theta, to_m, V = np.einsum("s,tsab->tab", task.spectrum.weights, terms)
    return q, to_theta @ hats.theta_hat, K @ hats.m_hat @ to_m, V


def residual(task: Task, state: State, hats: Conjugates) -> float:
    """The largest change in one undamped round: of q and V relative, of θ/σ, m/γ√β* over √q."""
    q, theta, m, V = overlaps(task, hats)
    size = np.trace(state.q(task))
    changes = [
        (q - state.q(task)) / size,
        (theta / task.sigma - state.a) / np.sqrt(size),
        (m - state.m(task)) / (task.position_strength * task.teacher_scale * np.sqrt(size)),
        V @ state.W - np.eye(state.rank),
    ]
    return float(max(np.abs(change).max() for change in changes))


def gradient(task: Task, state: State, hats: Conjugates) -> Array:
    """∂Ψ in the variables of `State.pack`. That in B² is half the excess of V̂ over the prior's."""
    s2, excess = task.sigma**2, hats.V_hat - hats.prior.V_hat
    dU = excess @ state.U * state.s**2
    return state.gather(
        state.c @ (hats.prior.F0 + task.spectrum.harmonic_mean * s2 * excess)
        - task.P.T @ hats.m_hat,
        (excess + s2 * hats.prior.F2) @ state.a - task.sigma * hats.theta_hat,
        dU,
        (dU * state.U).sum(0),
    )


def gradient_W(state: State, hats: Conjugates) -> Array:
    """∂Ψ/∂W = ½ V q̂ V + ∂G/∂W."""
    V = np.linalg.inv(state.W)
    return 0.5 * V @ hats.q_hat @ V + hats.prior.slope


def test_error(task: Task, state: State, nodes: Nodes) -> float:
    """(σ²/L) E tr (S(μ) − T(u)) C (S(μ) − T(u))ᵀ."""
    mu = student_field(task, state, nodes) if state.rank else nodes.xi[..., :0]
    z = np.einsum("ak,nlk->lan", state.layout.basis, mu, order="C")
    gap = task.S(z) - nodes.T.transpose(1, 2, 0)
    return float(task.sigma**2 / task.L * task.squared(gap) @ nodes.weights)


def _tokens(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])
