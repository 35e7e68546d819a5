"""The ridge's side of state evolution: averages over the eigenvalues v of σ² Σ.

With D = λ + v V̂, let F_j = (E vʲ D⁻¹)⁻¹. The equation V = E v D⁻¹ says W = F₁, and so sets V̂. The
other conjugates are at their extremum in

    G = ½ tr(−V̂ q + F₂ θ θᵀ + F₀ mᵀ K⁺ m)

For Σ = I that is V̂ = W − λ/σ² and G = ½ tr(λ q/σ² − W s²).
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.state import State
from attnphase.theory.system import System


@dataclass(frozen=True)
class Prior:
    """At one W: V̂, F₀, F₂, G and ∂G/∂W."""

    V_hat: Array
    F0: Array
    F2: Array
    G: float
    slope: Array


def prior(system: System, state: State) -> Prior:
    if len(system.geometry.spectrum.values) == 1:
        return _isotropic(system, state)
    v, weights = system.sigma**2 * system.geometry.spectrum.values, system.geometry.spectrum.weights
    w, turn = np.linalg.eigh(state.W)
    x = _V_hat(w, v, weights, system.ridge)
    inverse = 1 / (system.ridge + np.outer(x, v))
    F = [1 / (inverse @ (weights * v**j)) for j in range(3)]
    # The divided differences of each F_j between two eigenvalues of V̂.
    dF = [np.outer(F[j], F[j]) * ((inverse * weights * v ** (j + 1)) @ inverse.T) for j in range(3)]
    V_hat, F0, F2 = ((turn * values) @ turn.T for values in (x, F[0], F[2]))
    q, theta2, c2 = state.q, system.sigma**2 * state.a @ state.a.T, state.c.T @ state.c
    G = 0.5 * float((F2 * theta2 + F0 * c2 - V_hat * q).sum())
    q, theta2, c2 = (turn.T @ matrix @ turn for matrix in (q, theta2, c2))
    slope = 0.5 * turn @ ((dF[2] * theta2 + dF[0] * c2 - q) / dF[1]) @ turn.T
    return Prior(V_hat, F0, F2, G, slope)


def _isotropic(system: System, state: State) -> Prior:
    v, W = system.sigma**2, state.W
    G = 0.5 * float(system.ridge * np.trace(state.q) / v - (W * state.s2).sum())
    return Prior(W - system.ridge / v * np.eye(state.rank), v * W, W / v, G, -0.5 * state.s2)


def _V_hat(w: Array, v: Array, weights: Array, ridge: float) -> Array:
    """The x with F₁(x) = w. F₁ is concave, so Newton's method rises to it from below the root."""
    top = v.argmax()
    x = np.maximum(w - ridge * (weights @ (1 / v)), weights[top] * w - ridge / v[top])
    for _ in range(100):
        terms = v / (ridge + np.outer(x, v))
        V = terms @ weights
        miss = w - 1 / V
        x = x + miss * V**2 / (terms**2 @ weights)
        if (np.abs(miss) < 1e-9 * w).all():
            break
    return x
