"""State evolution. The teacher's noisy entries are √T τ, with T = Q* + Δ/2. For each entry,

    μ = a τ + b ξ        a = m/√T,  b² = q − a²
    M = min over z of ‖z − μ‖²/(2V) + loss(y, z)           f = (z − μ)/V
    q̂ = 2α E Σ f²        V̂ = −2α E Σ f ξ/b         m̂ = 2α E Σ f τ/√T + V̂ m/T

and with the prior's J at δ = √q̂/m̂ and ε = 2λ/m̂,

    q = m̂² J/V̂²          m = (m̂ J − ½ √q̂ ∂_δ J − λ ∂_ε J)/V̂         V = m̂ ∂_δ J/(2 √q̂ V̂)
    train_loss = α E M + (q̂ V − V̂ q)/4 + m̂ m/2 − m̂² J/(4 V̂)

The unknown is x = log (a, b, V).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from attnphase import progress
from attnphase.compiler import arrays
from attnphase.compiler.loss import Loss
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.gaussian import sobol_rule
from attnphase.models.extensive.model import Extensive, attention, misfit
from attnphase.models.extensive.spectrum import tail
from attnphase.theory.proximal import Proximal

Row = dict[str, Any]

MOST_TOKENS = 8  # a node has L (L + 1) coordinates, and Sobol points lose their edge
SEARCH, FIRST, MOST = 2**11, 2**12, 2**16  # nodes of one scramble at two tokens
TARGETS = {"q": 4e-3, "m": 4e-3, "train_loss": 4e-3, "test_error": 4e-3}  # relative errors
RESIDUAL = 2e-3
NUDGE = 0.03  # of x, in the Jacobian: wide enough to span the jumps of single nodes
VANISHED = np.log([1e-4] * 3)  # x in the place of S = 0


class Round(NamedTuple):
    step: Array  # from x to its image
    values: dict[str, float]


class Equations:
    """On one scramble of the nodes, which are paired by the sign of ξ."""

    def __init__(
        self, model: Extensive, alpha: float, ridge: float, count: int, scramble: int
    ) -> None:
        self.model, self.alpha, self.ridge, E = model, alpha, ridge, model.entries
        self.T = model.Q_star + model.score_noise / 2
        nodes, weights = sobol_rule(2 * E, max(32, count >> (E - 2).bit_length()), scramble)
        self.tau, self.xi = np.tile(nodes[:E], 2), np.hstack([nodes[E:], -nodes[E:]])
        self.weights, teacher = np.tile(weights / 2, 2), self.T**0.5 * self.tau
        self.y = attention(model.scores(teacher))
        self.teacher, self.x = teacher[:, None], np.zeros((E, 1, len(self.weights)))

    def round(self, x: Array) -> Round:
        (a, b, V), alpha, ridge, root = np.exp(x), self.alpha, self.ridge, self.T**0.5
        mu = a * self.tau + b * self.xi
        f, M = self._inner(mu[:, None], V)
        q_hat, of_xi, of_tau = (
            2 * alpha * self.weights @ (f * y).sum(0) for y in (f, self.xi, self.tau)
        )
        V_hat = max(-of_xi / b, 1e-3 * q_hat**0.5)
        m_hat = max((of_tau + V_hat * a) / root, 1e-3 * q_hat**0.5)
        delta, epsilon, gain = q_hat**0.5 / m_hat, 2 * ridge / m_hat, m_hat / V_hat
        J, by_delta, by_epsilon, rank = tail(delta, epsilon, self.model.teacher_width)
        q, new_V = gain**2 * J, by_delta / (2 * delta * V_hat)
        m = gain * (J - (delta * by_delta + epsilon * by_epsilon) / 2)
        image = np.log(np.maximum([m / root, np.sqrt(max(q - m * m / self.T, 0)), new_V], 1e-30))
        potential = (q_hat * V - V_hat * (a * a + b * b)) / 4 + m_hat * a * root / 2
        values = {
            "q": q,
            "m": m,
            "train_loss": alpha * self.weights @ M + potential - m_hat * gain * J / 4,
            "test_error": self.weights @ misfit(self.y, self.model.scores(mu))[0],
            "rank": rank,
            "matrix_error": self.model.Q_star - 2 * m + q,
        }
        spectrum = {"V": new_V, "delta": delta, "epsilon": epsilon, "gain": gain}
        return Round(np.maximum(image, VANISHED) - x, values | spectrum)

    def _inner(self, mu: Array, V: float) -> tuple[Array, Array]:
        """f and M. A saturated softmax hides a second minimum, toward the teacher's entries."""
        proximal, F = _proximal(self.model.L), np.array([[V**0.5]])
        starts = self.x, (self.teacher - mu) / V**0.5
        (x, M), (other, other_M) = (proximal.descend(self.y, mu, F, start) for start in starts)
        self.x = np.where(other_M < M, other, x)
        return self.x[:, 0] / V**0.5, np.minimum(M, other_M)


@cache
def _proximal(L: int) -> Proximal:
    model = Extensive(L=L)
    loss = Loss(
        (L, L),
        (model.entries, 1),
        lambda y, z: misfit(y[..., None], model.scores(z), arrays)[0].item(),
    )
    return Proximal(loss, np.eye(model.entries), np.empty(0), 1.0)


def solve(model: Extensive, alpha: float, ridge: float) -> Row:
    """A search on few nodes gives the Jacobian, with which each scramble is solved on more."""
    if model.L > MOST_TOKENS:
        return {"status": "unsupported", "reason": f"the theory takes at most {MOST_TOKENS} tokens"}
    progress.doing(f"solving the theory at α = {alpha:g}")
    (x, inverse), count = _search(Equations(model, alpha, ridge, SEARCH, SCRAMBLES)), FIRST
    while True:
        each = (Equations(model, alpha, ridge, count, k) for k in range(SCRAMBLES))
        ends, rounds = zip(*(_polish(equations, x, inverse) for equations in each), strict=True)
        row, x = _summed_up(rounds), np.mean(ends, 0)
        is_sure = all(row[f"{k}_err"] <= share * max(row[k], 1e-3) for k, share in TARGETS.items())
        if count == MOST or (is_sure and row["residual"] < RESIDUAL):
            break
        count *= 4
    status = "converged" if row["residual"] < RESIDUAL else "not_converged"
    is_narrow = status == "converged" and model.student_width < row["rank"]
    return {"status": "too_narrow" if is_narrow else status, **row}


def _search(equations: Equations) -> tuple[Array, Array]:
    """Damped rounds until x is near, then Newton's method. It gives x and the inverse Jacobian."""
    x, before, damping = np.log([0.5, 0.5, 1.0]), np.zeros(3), np.full(3, 0.5)
    for _ in range(60):
        if np.abs(step := equations.round(x).step).max() < 0.05:
            break
        damping = np.where(step * before < 0, 0.5 * damping, np.minimum(1.2 * damping, 0.7))
        x, before = x + damping * step.clip(-1.5, 1.5), step
    for _ in range(8):
        step = equations.round(x).step
        slopes = [(equations.round(x + nudge).step - step) / NUDGE for nudge in NUDGE * np.eye(3)]
        inverse = np.linalg.pinv(np.transpose(slopes))
        x = x - (move := _limited(inverse @ step))
        if np.abs(move).max() < 0.05:
            break
    return x, inverse


def _polish(equations: Equations, x: Array, inverse: Array) -> tuple[Array, Round]:
    """Newton's steps with the search's Jacobian, which shorten if they do not help."""
    best, share = equations.round(x), 1.0
    for _ in range(12):
        move = _limited(inverse @ best.step)
        if max(np.abs(move).max(), np.abs(best.step).max()) < RESIDUAL / 4:
            break
        tried = equations.round(x - share * move)
        if np.linalg.norm(inverse @ tried.step) < np.linalg.norm(inverse @ best.step):
            x, best = x - share * move, tried
        else:
            share /= 2
    return x, best


def _limited(move: Array) -> Array:
    return move / max(1, 2 * np.abs(move).max())


def _summed_up(rounds: tuple[Round, ...]) -> Row:
    row: Row = {}
    for name in rounds[0].values:
        own = np.array([x.values[name] for x in rounds])
        row |= {name: own.mean(), f"{name}_err": own.std(ddof=1) / SCRAMBLES**0.5}
    return row | {"residual": np.abs(np.mean([x.step for x in rounds], 0)).max()}
