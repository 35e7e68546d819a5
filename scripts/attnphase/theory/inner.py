"""The inner minimisation, shared by state evolution and message passing.

    M = min over z of  ½ (z − μ)ᵀ (C⁻¹ ⊗ W) (z − μ) + loss(y, z),        W = V⁻¹

Nodes come first: μ and z are (n, L, k). The k columns are those of a basis that leaves out what
has collapsed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.geometry import Geometry
from attnphase.theory.lanes import NONE, Loss, Minima, descend

NUDGE = 1e-5  # of z, in the finite difference that gives the loss's Hessian
SCOUTS = 1024  # nodes. If none of them has a second minimum, a descent seeks none at the others.


class Inner(NamedTuple):
    """The minimiser z, the minimum M, f = (C⁻¹ ⊗ W)(z − μ), and whether a second one was met."""

    z: Array
    M: Array
    f: Array
    split: Array


@dataclass(frozen=True)
class Kernel:
    """A loss in so many `lanes`. `kicked` takes z and the nodes' kicks to starts (n, some, L, k).

    A model may have the whole search in closed form, and with it the Hessian, (z, y) → (n, L k,
    L k). `minimise` takes (μ, y, W, first, kicks, follows) to z, M and each node's rival minimum,
    whose entries are `NONE` if it has none. If it `follows`, the kicks are those rivals.
    """

    loss: Loss
    kicked: Callable[[Array, Array], Array]
    lanes: int
    stragglers: float = 0.0  # as in `lanes.descend`, for a loss whose every call is dear
    minimise: Callable[..., tuple[Array, Array, Array]] | None = None
    hessian: Callable[[Array, Array], Array] | None = None


class InnerProblem:
    """The problems of some nodes, solved again and again as μ and W move.

    Following the minima that are known costs a tenth of seeking them from all the `kicks`. A new
    minimum is born above the others, so the search is repeated only after a move of `drift`.
    """

    def __init__(
        self, kernel: Kernel, geometry: Geometry, y: Array, kicks: Array, drift: float = 0
    ) -> None:
        self.kernel, self.geometry, self.y, self.kicks, self.drift = (
            kernel,
            geometry,
            y,
            kicks,
            drift,
        )
        self.known: Minima | None = None
        self.rivals = kicks
        self.searched: tuple[Array, Array] | None = None
        self.last: Inner | None = None

    def solve(self, mu: Array, W: Array, first: Array | None = None) -> Inner:
        """The lowest minimum. The search starts from `first`, or else μ, and from each kick."""
        mu = np.ascontiguousarray(mu)
        first = mu if first is None else first
        if self.kernel.minimise:
            z, M, split = self._in_closed_form(mu, W, first)
        else:
            z, M, split = self._in_lanes(mu, W, first)
        f = (z - mu).reshape(-1, len(W)).dot(W).reshape(z.shape)
        self.last = Inner(z, M, self.geometry.correlate(f, -1, axis=1), split)
        return self.last

    def response(self, z: Array, W: Array, part: slice = slice(None)) -> Array:
        """The smooth part of ∂f/∂μ = G (G + ∇²ℓ)⁻¹ G − G, with G = C⁻¹ ⊗ W: (n, L, k, L, k)."""
        (n, L, k), G = z[part].shape, self._metric(W)
        return (G @ np.linalg.inv(G + self._hessian(z, part)) @ G - G).reshape(n, L, k, L, k)

    def loss(self, z: Array, part: slice = slice(None)) -> tuple[Array, Array]:
        """ℓ at each of these nodes, and its gradient."""
        z, y = (np.ascontiguousarray(np.moveaxis(x[part], 0, -1)) for x in (z, self.y))
        value, grad = np.empty(z.shape[-1]), np.empty_like(z)
        self.kernel.loss(z, y, len(value), value, grad)
        return value, grad.transpose(2, 0, 1)

    @property
    def jumps(self) -> bool:
        return self.last is not None and bool(self.last.split.any())

    def kinked_share(self) -> float:
        """Of the last minima, those at which f ≠ −∇ℓ: they sit on a kink of the loss."""
        if self.kernel.minimise or self.last is None:
            return 0.0
        part = slice(min(SCOUTS, self.kernel.lanes))
        f = self.last.f[part]
        misses = ((f + self.loss(self.last.z, part)[1]) ** 2).sum((1, 2))
        return float((misses > 0.01 * (f * f).sum((1, 2)).mean()).mean())

    def _hessian(self, z: Array, part: slice) -> Array:
        """Exact where a model has it: message passing amplifies the noise of a difference."""
        if self.kernel.hessian:
            return self.kernel.hessian(z[part], self.y[part])
        (_, L, k), own = z.shape, InnerProblem(self.kernel, self.geometry, self.y[part], self.kicks)
        columns = [
            own.loss(z[part] + nudge)[1] - own.loss(z[part] - nudge)[1]
            for nudge in NUDGE * np.eye(L * k).reshape(-1, L, k)
        ]
        return np.stack(columns, 1).reshape(-1, L * k, L * k) / (2 * NUDGE)

    def _metric(self, W: Array) -> Array:
        return np.kron(np.linalg.inv(self.geometry.C), W)

    def _in_closed_form(self, mu: Array, W: Array, first: Array) -> tuple[Array, Array, Array]:
        assert self.kernel.minimise
        if self.last is None or self._has_drifted(mu, W):
            starts, self.searched = (first, self.kicks, False), (mu, W)
        else:
            starts = self.last.z, self.rivals, True
        z, M, self.rivals = self.kernel.minimise(mu, self.y, W, *starts)
        return z, M, self.rivals[:, 0, 0] < NONE

    def _in_lanes(self, mu: Array, W: Array, first: Array) -> tuple[Array, Array, Array]:
        metric, count = self._metric(W), len(mu)
        problem = self.kernel.loss, self.kernel.lanes, self.kernel.stragglers, mu, self.y, metric
        found, H = Minima.empty(count, len(metric)), np.linalg.inv(metric).reshape(1, 1, -1)
        if self.known is not None:
            descend(*problem, self.known if self.known.H.size else self.known._replace(H=H), found)
        if self._has_drifted(mu, W):
            starts = self.kernel.kicked(first, self.kicks) if self.kicks.size else first[:, None]
            starts = starts.reshape(count, -1, len(metric))
            for waiting in self._rounds(found, starts.shape[1]):
                descend(*problem, Minima(starts, H, np.where(waiting, 0.0, NONE), True), found)
            self.searched = mu, W
        self.known, lowest = found, (np.arange(count), found.M.argmin(1))
        return found.z[lowest].reshape(mu.shape), found.M[lowest], found.M[:, 1] < NONE

    def _rounds(self, found: Minima, starts: int) -> Iterator[Array]:
        """Which starts of which nodes to try: the scouts' first, then the others' if need be."""
        waiting = np.ones((len(found.M), starts), bool)
        if self.drift and not self.jumps:
            scouts = np.arange(len(waiting)) % -(-len(waiting) // SCOUTS) == 0
            first = scouts[:, None] | ((np.arange(starts) == 0) & (self.known is None))
            yield first
            waiting = ~first & (found.M[:, 1] < NONE).any()
        if waiting.any():
            yield waiting

    def _has_drifted(self, mu: Array, W: Array) -> bool:
        if self.searched is None or not self.drift:
            return True
        old_mu, old_W = self.searched
        of_mu = np.linalg.norm(mu[:256] - old_mu[:256]) / np.linalg.norm(mu[:256])
        return bool(max(of_mu, np.abs(np.linalg.solve(old_W, W - old_W)).max()) >= self.drift)
