"""E‖y − f(x)‖²/(d L) at finite d, without a test set.

Split x into x∥, in the k-dimensional span of the weights, and the rest. Attention depends on x∥
alone, and the rest enters by its second moments. With Δ = T − S,

    E‖Δ x − S p‖² = E[ ‖Δ x∥ − S p∥‖² + σ² (d − k) ‖Δ‖² + ‖S p⊥‖² ]

which leaves a Gaussian integral in L k dimensions.
"""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.gaussian import smooth_rule
from attnphase.model.task import Task


def student_error(Q: Array, Q_star: Array, p: Array, task: Task) -> float:
    """The test error of f(x) = S((x + p) Q/√d)(x + p)."""
    d, r_star = Q_star.shape
    basis, R = np.linalg.qr(np.column_stack([Q_star, Q]) / np.sqrt(d))
    x, weights = _span(R, task)
    p_in = p @ basis
    S = task.S(R[:, r_star:].T @ (x + p_in[..., None]))
    gap = task.T(R[:, :r_star].T @ x) - S
    inside = np.einsum("lkn,kan->lan", gap, x) - p_in.T @ S
    outside = (S * ((p @ p.T - p_in @ p_in.T) @ S)).sum((0, 1))
    return _mean(gap, inside, weights, d, task) + float(outside @ weights) / (d * task.L)


def linear_error(W: Array, Q_star: Array, task: Task) -> float:
    """The test error of f(x) = W x."""
    d = len(Q_star)
    R = np.linalg.qr(Q_star / np.sqrt(d))[1]
    x, weights = _span(R, task)
    gap = task.T(R.T @ x) - W[..., None]
    return _mean(gap, np.einsum("lkn,kan->lan", gap, x), weights, d, task)


def _span(R: Array, task: Task) -> tuple[Array, Array]:
    """Nodes for x∥, of shape (L, k, n), and their weights."""
    nodes, weights = smooth_rule(task.L * len(R), task.sigma * np.linalg.norm(R, axis=0).max())
    return task.sigma * nodes.reshape(task.L, len(R), -1), weights


def _mean(gap: Array, inside: Array, weights: Array, d: int, task: Task) -> float:
    rest = task.sigma**2 * (d - inside.shape[1])
    total = (inside * inside).sum((0, 1)) + rest * (gap * gap).sum((0, 1))
    return float(total @ weights) / (d * task.L)
