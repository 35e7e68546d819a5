"""The inner minimisation, shared by state evolution and message passing.

    M = min over z of  ½ (z − μ)ᵀ (C⁻¹ ⊗ W) (z − μ) + (σ²/2) tr (S(z) − T) C (S(z) − T)ᵀ,    W = V⁻¹

Nodes come first: μ and z are (n, L, k), and T is (n, L, L). The k columns are those of a `basis`
(R, k), which leaves out what has collapsed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.inner_lanes import NONE, Loss, Minima, descend
from attnphase.theory.inner_losses import any_loss, softmax_loss
from attnphase.theory.inner_pair import hessian_pair, minimise_pair
from attnphase.theory.kicks import kicked

NUDGE = 1e-5  # of z, in the finite difference that gives the loss's Hessian


class Inner(NamedTuple):
    """The minimiser z, the minimum M, f = (C⁻¹ ⊗ W)(z − μ), and whether a second one was met."""

    z: Array
    M: Array
    f: Array
    split: Array


@dataclass(frozen=True)
class Kernel:
    """The number of columns that it `supports` is that of the basis."""

    supports: Callable[[Task, int], bool]
    loss: Callable[[Task, Array], Loss]
    lanes: int = 0  # without any, `minimise_pair` does the whole search


def _supports_pair(task: Task, k: int) -> bool:
    """It needs rows of T that sum to one."""
    plain = task.student.is_papers and task.teacher.is_softmax
    return plain and (task.L, k) == (2, 1) and task.token_correlation == 0


# The fastest first. Lanes are no power of two, or all rows would compete for the same cache lines.
KERNELS = {
    "pair": Kernel(_supports_pair, softmax_loss),
    "softmax": Kernel(lambda task, k: task.student.is_softmax, softmax_loss, lanes=264),
    "any": Kernel(lambda task, k: True, any_loss, lanes=8200),
}


class InnerProblem:
    """The problems of some nodes, solved again and again as μ and W move.

    Following the minima that are known costs a tenth of seeking them from all the `kicks`. A new
    minimum is born above the others, so the search is repeated only after a move of `drift`.
    """

    def __init__(self, task: Task, basis: Array, T: Array, kicks: Array, drift: float = 0) -> None:
        self.task, self.basis, self.T, self.kicks, self.drift = task, basis, T, kicks, drift
        self.kernel = next(x for x in KERNELS.values() if x.supports(task, basis.shape[1]))
        self.known: Minima | None = None
        self.searched: tuple[Array, Array] | None = None

    def solve(self, mu: Array, W: Array, first: Array | None = None) -> Inner:
        """The lowest minimum. The search starts from `first`, or else μ, and from each kick."""
        mu = np.ascontiguousarray(mu)
        first = mu if first is None else first
        if self.kernel.lanes:
            z, M, split = self._in_lanes(mu, W, first)
        else:
            z, M, split = minimise_pair(mu, self.T, W, self.task.sigma**2, first, self.kicks)
        f = (z - mu).reshape(-1, len(W)).dot(W).reshape(z.shape)
        return Inner(z, M, self.task.correlate(f, -1, axis=1), split)

    def response(self, z: Array, W: Array) -> Array:
        """The smooth part of ∂f/∂μ = G (G + ∇²ℓ)⁻¹ G − G, with G = C⁻¹ ⊗ W: (n, L, k, L, k)."""
        (n, L, k), G = z.shape, self._metric(W)
        return (G @ np.linalg.inv(G + self._hessian(z)) @ G - G).reshape(n, L, k, L, k)

    def loss(self, z: Array) -> tuple[Array, Array]:
        """ℓ at each node, and its gradient."""
        z, T = (np.ascontiguousarray(x.transpose(1, 2, 0)) for x in (z, self.T))
        value, grad = np.empty(len(self.T)), np.empty_like(z)
        self.kernel.loss(self.task, self.basis)(z, T, len(value), value, grad)
        return value, grad.transpose(2, 0, 1)

    def _hessian(self, z: Array) -> Array:
        """Exact where that is short: message passing amplifies the noise of a difference."""
        if not self.kernel.lanes:
            return hessian_pair(z, self.T, self.task.sigma**2)
        n, L, k = z.shape
        columns = [
            self.loss(z + nudge)[1] - self.loss(z - nudge)[1]
            for nudge in NUDGE * np.eye(L * k).reshape(-1, L, k)
        ]
        return np.stack(columns, 1).reshape(n, L * k, L * k) / (2 * NUDGE)

    def _metric(self, W: Array) -> Array:
        return np.kron(np.linalg.inv(self.task.C), W)

    def _in_lanes(self, mu: Array, W: Array, first: Array) -> tuple[Array, Array, Array]:
        metric, count = self._metric(W), len(mu)
        problem = self.kernel.loss(self.task, self.basis), self.kernel.lanes, mu, self.T, metric
        found = Minima.empty(count, len(metric))
        if self.known is not None:
            descend(*problem, self.known, found)
        if self._has_drifted(mu, W):
            starts = kicked(self.task, self.basis, first, self.kicks)
            starts = starts.reshape(count, -1, len(metric))
            H = np.linalg.inv(metric).reshape(1, 1, -1)
            descend(*problem, Minima(starts, H, np.zeros(starts.shape[:2])), found)
            self.searched = mu, W
        self.known, lowest = found, (np.arange(count), found.M.argmin(1))
        return found.z[lowest].reshape(mu.shape), found.M[lowest], found.M[:, 1] < NONE

    def _has_drifted(self, mu: Array, W: Array) -> bool:
        if self.searched is None:
            return True
        old_mu, old_W = self.searched
        of_mu = np.linalg.norm(mu[:256] - old_mu[:256]) / np.linalg.norm(mu[:256])
        return bool(max(of_mu, np.abs(np.linalg.solve(old_W, W - old_W)).max()) >= self.drift)
