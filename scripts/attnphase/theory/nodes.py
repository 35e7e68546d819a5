"""Quadrature nodes for the Gaussian averages of state evolution."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.gaussian import sobol_rule
from attnphase.model.task import Task
from attnphase.theory.kicks import kicks_for

SCRAMBLES = 8


@dataclass(frozen=True)
class Nodes:
    """ξ (n, L, R) and η (n, L, r*), with weights, T(σ C^½ η) and the inner problem's starts."""

    xi: Array
    eta: Array
    weights: Array
    T: Array
    kicks: Array

    @cached_property
    def token_weights(self) -> Array:
        return np.repeat(self.weights, self.xi.shape[1])

    def scramble(self, k: int) -> "Nodes":
        """One of the independent rules that these nodes pool."""
        size = len(self.weights) // SCRAMBLES
        part = slice(k * size, (k + 1) * size)
        weights = self.weights[part] * SCRAMBLES
        return Nodes(self.xi[part], self.eta[part], weights, self.T[part], self.kicks[part])


@lru_cache(maxsize=8)
def make_nodes(task: Task, count: int, mixed: bool = False) -> Nodes:
    """`count` nodes, closed under ξ → −ξ, and under η → −η as well if `mixed`.

    T is even in η and f is odd in μ. So the pairing makes m = 0 and θ = 0 exactly stationary on
    finite nodes, and where one of the two is imposed, half of the η are enough.
    """
    L, r, r_star = task.L, task.R, task.teacher_rank
    signs = [(1, 1), (-1, 1), (1, -1), (-1, -1)][: 4 if mixed else 2]
    size = count // (SCRAMBLES * len(signs))
    xi, eta, weights = [], [], []
    for k in range(SCRAMBLES):
        x, w = sobol_rule(L * (r_star + r), size, k, folded=(0, L * r_star))
        # Attention follows differences between tokens: give those the best Sobol coordinates.
        x = (x.T.reshape(size, r_star + r, L) @ _contrasts(L)).transpose(0, 2, 1)
        for xi_sign, eta_sign in signs:
            xi.append(xi_sign * x[..., r_star:])
            eta.append(eta_sign * x[..., :r_star])
            weights.append(w / (SCRAMBLES * len(signs)))
    all_eta = np.concatenate(eta)
    u = np.ascontiguousarray(task.sigma * task.correlate(all_eta.transpose(1, 2, 0)))
    T = np.ascontiguousarray(task.T(u).transpose(2, 0, 1))
    all_xi = np.ascontiguousarray(np.concatenate(xi))
    kicks = kicks_for(task, T)
    return Nodes(all_xi, np.ascontiguousarray(all_eta), np.concatenate(weights), T, kicks)


def _contrasts(L: int) -> Array:
    """An orthogonal L × L matrix whose last row is constant."""
    return np.linalg.qr(np.column_stack([np.ones(L), np.eye(L)[:, :-1]]))[0].T[::-1]
