"""State evolution: overlaps to conjugates and back, and the potential that they make stationary.

    Ψ = α E M + G,        with G as in `prior`, and θ = σ a

A fixed point is a maximum of Ψ over W and a minimum over (m, a, U, s), and Ψ is then the training
loss. The conjugates are exact derivatives of Ψ on finite nodes too.
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.fresh import fields, power
from attnphase.model.generalisation import INFINITESIMAL
from attnphase.theory.inner import Inner, InnerProblem
from attnphase.theory.nodes import Nodes
from attnphase.theory.prior import Prior, prior
from attnphase.theory.state import State
from attnphase.theory.system import System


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


def student_field(system: System, state: State, nodes: Nodes) -> Array:
    """μ = m + C^½ (a η + B ξ), of shape (n, L, k)."""
    mu = _tokens(nodes.xi[..., : state.rank]).dot(power(state.B2, 0.5))
    if state.layout.free_a.any():
        mu += _tokens(nodes.eta).dot(state.a.T)
    mu = system.geometry.correlate(mu.reshape(len(nodes.weights), system.L, state.rank), axis=1)
    return mu + state.m if state.layout.free_c.any() else mu


def inner_problem(system: System, state: State, nodes: Nodes, drift: float = 0) -> InnerProblem:
    return InnerProblem(
        system.kernel(state.layout.basis), system.geometry, nodes.y, nodes.kicks, drift
    )


def solve_inner(
    system: System, state: State, nodes: Nodes, problem: InnerProblem | None = None
) -> Inner:
    problem = problem or inner_problem(system, state, nodes)
    return problem.solve(student_field(system, state, nodes), state.W)


def conjugates(
    alpha: float, system: System, state: State, nodes: Nodes, problem: InnerProblem | None = None
) -> Conjugates:
    """Overlaps to conjugates, with g = C^½ f.

        q̂ = α E Σ_l g_l g_lᵀ        V̂ B + B V̂ = −α E Σ_l (g_l ξ_lᵀ + ξ_l g_lᵀ)
        m̂_l = α E f_l               θ̂ = α E Σ_l g_l η_lᵀ / σ + V̂ θ / σ²

    V̂ is not the mean of ∂f/∂μ, which misses the jumps of f.
    """
    inner, free = solve_inner(system, state, nodes, problem), state.layout
    g = _tokens(system.geometry.correlate(inner.f, axis=1))
    weighted = (alpha * nodes.token_weights) * g.T
    g_xi = weighted @ _tokens(nodes.xi[..., : state.rank]) * free.coupled
    values, vectors = np.linalg.eigh(state.B2)
    sums = np.add.outer(np.sqrt(values), np.sqrt(values))
    V_hat = -vectors @ (vectors.T @ (g_xi + g_xi.T) @ vectors / sums) @ vectors.T
    g_eta = weighted @ _tokens(nodes.eta)
    mean_f = (nodes.weights @ inner.f.reshape(len(inner.f), -1)).reshape(system.L, -1)
    return Conjugates(
        q_hat=weighted @ g * free.coupled,
        m_hat=alpha * mean_f * free.free_c,
        theta_hat=(g_eta + V_hat @ state.a) / system.sigma * free.free_a,
        V_hat=V_hat,
        energy=alpha * float(nodes.weights @ inner.M),
        prior=prior(system, state),
    )


def overlaps(system: System, hats: Conjugates) -> tuple[Array, Array, Array, Array]:
    """Conjugates to overlaps (q, θ, m, V), with D = λ + v V̂ and N = v q̂ + v² θ̂ θ̂ᵀ + m̂ᵀ K m̂.

    q = E v D⁻¹ N D⁻¹        θ = E v² D⁻¹ θ̂        m = K m̂ E D⁻¹        V = E v D⁻¹
    """
    v, K = (
        system.sigma**2 * system.geometry.spectrum.values[:, None, None],
        system.geometry.P @ system.geometry.P.T,
    )
    inverse = np.linalg.inv(system.ridge * np.eye(len(hats.V_hat)) + v * hats.V_hat)
    N = v * hats.q_hat + v**2 * (hats.theta_hat @ hats.theta_hat.T) + hats.m_hat.T @ K @ hats.m_hat
    terms = v * inverse @ N @ inverse, v**2 * inverse, inverse, v * inverse
    q, to_theta, to_m, V = np.einsum("s,tsab->tab", system.geometry.spectrum.weights, terms)
    return q, to_theta @ hats.theta_hat, K @ hats.m_hat @ to_m, V


def residual(system: System, state: State, hats: Conjugates) -> float:
    """The largest change in one undamped round: of q and V relative, of a and m over √q."""
    q, theta, m, V = overlaps(system, hats)
    size = np.trace(state.q)
    changes = [
        (q - state.q) / size,
        (theta / system.sigma - state.a) / np.sqrt(size),
        (m - state.m) / (system.m_unit * np.sqrt(size)),
        V @ state.W - np.eye(state.rank),
    ]
    return float(max(np.abs(change).max() for change in changes))


def gradient(system: System, state: State, hats: Conjugates) -> Array:
    """∂Ψ in the variables of `State.pack`. That in B² is half the excess of V̂ over the prior's."""
    s2, excess = system.sigma**2, hats.V_hat - hats.prior.V_hat
    dU = excess @ state.U * state.s**2
    return state.gather(
        state.c @ (hats.prior.F0 + system.geometry.spectrum.harmonic_mean * s2 * excess)
        - system.geometry.P.T @ hats.m_hat,
        (excess + s2 * hats.prior.F2) @ state.a - system.sigma * hats.theta_hat,
        dU,
        (dU * state.U).sum(0),
    )


def gradient_W(state: State, hats: Conjugates) -> Array:
    """∂Ψ/∂W = ½ V q̂ V + ∂G/∂W."""
    V = np.linalg.inv(state.W)
    return 0.5 * V @ hats.q_hat @ V + hats.prior.slope


def test_error(system: System, state: State, nodes: Nodes) -> float:
    """E error(y, μ). Columns that have collapsed are the limit of small random ones."""
    z = fields(student_field(system, state, nodes), state.layout.basis)
    collapsed = np.linalg.svd(state.layout.basis)[0][:, state.rank :]
    z += INFINITESIMAL * system.sigma * fields(nodes.xi[..., state.rank :], collapsed)
    return float(nodes.weights @ system.errors(nodes.y, z))


def loss_at_zero(alpha: float, system: System, nodes: Nodes) -> float:
    """The training loss of a student whose columns have all collapsed."""
    problem = InnerProblem(system.kernel(np.eye(system.R)), system.geometry, nodes.y, nodes.kicks)
    z, step = 0 * nodes.xi, problem.kernel.lanes
    values = [problem.loss(z, slice(k, k + step))[0] for k in range(0, len(z), step)]
    return alpha * float(nodes.weights @ np.concatenate(values))


def _tokens(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])
