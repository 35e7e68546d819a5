"""The problem of one coordinate, whose row of W meets a field b and a stiffness D:

    w = argmin  ½ wᵀ D w − bᵀ w + λ₁ ‖w‖₁ + penalty(w)

The theory solves it at its nodes, and message passing at each coordinate. Arrays have those last.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.base import Task, has
from attnphase.model.memory import remembered

MOST_SWEEPS, TOLERANCE = 400, 1e-7
BISECTIONS = 24
SIZES = 2.0 ** np.arange(-10, 11)  # of the weights at which a penalty is looked at

Smooth = Callable[[Array], tuple[Array, Array]]  # w (R, n) → its value and its gradient


def shrunk(x: Tensor, by: Tensor) -> Tensor:
    """The soft threshold, which is the minimiser of ½ (w − x)² + `by` |w|."""
    return x - x.clip(-by, by)


class Penalty(NamedTuple):
    """What a task has beside its ridge. `own` is the model's, less ½ `ridge` ‖w‖².

    That `ridge` is its least curvature. It counts as part of D, which is then positive.
    """

    l1: float
    own: Smooth | None = None
    ridge: float = 0.0
    well: Array | None = None  # where it is about lowest, (R, 1), unless it is convex

    @property
    def is_none(self) -> bool:
        return not (self.l1 or self.own)

    def values(self, w: Array) -> Array:
        return self.l1 * np.abs(w).sum(0) + (self.own(w)[0] if self.own else 0)

    def argmin(self, b: Array, D: Array, soft: Sequence[Array] = ()) -> Array:
        """From b (R, n) and D (R, R, n). D may be next to singular along the `soft` directions.

        Unless the penalty is convex, it also descends from the free minimum and from its wells.
        """
        w = self._descend(b, D, np.zeros_like(b))
        if self.well is None:
            for direction in soft:  # steps in one column at a time would take for ever there
                w = self._descend(b, D, self._along(b, D, w, direction[:, None]))
            return w

        def value(x: Array) -> Array:
            return self.values(x) + ((np.einsum("abn,bn->an", D, x) / 2 - b) * x).sum(0)

        columns = np.eye(len(b), dtype=bool)[..., None]
        wells = [np.where(own, x, w) for own in columns for x in (self.well, -self.well)]
        for start in b / np.einsum("aan->an", D), *wells:
            other = self._descend(b, D, start)
            w = np.where(value(other) < value(w), other, w)
        return w

    def _along(self, b: Array, D: Array, w: Array, direction: Array) -> Array:
        """Minimise along one direction, by bisection on the sign of the slope."""
        step = np.linalg.norm(w, axis=0)
        for _ in range(BISECTIONS):
            slopes = np.einsum("abn,bn->an", D, w) - b + self.l1 * np.sign(w)
            slopes += self.own(w)[1] if self.own else 0
            w, step = w - step * np.sign((direction * slopes).sum(0)) * direction, step / 2
        return w

    def _descend(self, b: Array, D: Array, w: Array) -> Array:
        """One column at a time. Each step takes the model's penalty for a parabola."""
        if len(b) == 1 and not self.own:
            return shrunk(b, self.l1) / D[0]
        found, left, curvatures = w.copy(), np.arange(b.shape[1]), np.zeros_like(w)
        if self.own and w.any():  # without its curvature, the first step would leave a well
            step = 1e-4 * np.abs(w).max()
            curvatures = np.abs(self.own(w + step)[1] - self.own(w)[1]) / step
        for _ in range(MOST_SWEEPS):
            moved = np.zeros(len(left))
            for r in range(len(w)):
                pull = b[r] - np.einsum("an,an->n", D[r], w) + D[r, r] * w[r]
                moved = np.maximum(moved, np.abs(self._step(pull, D[r, r], w, r, curvatures[r])))
            going = np.flatnonzero(moved > TOLERANCE * np.abs(w).max(0))
            if len(going) < len(left) / 2:  # a copy costs as much as a sweep
                found[:, left], left = w, left[going]
                b, D, w, curvatures = (x.take(going, -1) for x in (b, D, w, curvatures))
            if not len(left):
                break
        found[:, left] = w
        return found

    def _step(self, pull: Array, stiffness: Array, w: Array, r: int, curvature: Array) -> Array:
        """It moves row r of w unless that would go uphill, and learns the penalty's curvature."""
        old = w[r].copy()
        if not self.own:
            w[r] = shrunk(pull, self.l1) / stiffness
            return w[r] - old
        value, slope = self.own(w)
        w[r] = shrunk(pull - slope[r] + curvature * old, self.l1) / (stiffness + curvature)
        (new_value, new_slope), step = self.own(w), w[r] - old
        rise = step * (stiffness * (w[r] + old) / 2 - pull) + self.l1 * (abs(w[r]) - abs(old))
        is_lower = rise + new_value - value <= 1e-13 * abs(value)
        secant = np.nan_to_num((new_slope[r] - slope[r]) / (step + 1e-300)).clip(-0.9 * stiffness)
        curvature[:] = np.where(is_lower, secant, 4 * curvature + 3 * stiffness)
        w[r] = np.where(is_lower, w[r], old)
        return step


@remembered(16)
def penalty_for(task: Task) -> Penalty:
    if not has(task.model, "penalty"):
        return Penalty(task.l1)
    from attnphase.model.compiled import penalty_of  # it loads torch

    whole, R = penalty_of(task.model), len(task.model.columns)
    w = np.kron(SIZES, np.random.default_rng(0).standard_normal((R, 32)))
    steps = 1e-4 * np.abs(w).max(0) * np.eye(R)[..., None]
    with np.errstate(all="ignore"):
        H = np.transpose([(whole(w + x)[1] - whole(w - x)[1]) / (2 * x.sum(0)) for x in steps])
    curvatures = np.linalg.eigvalsh(H[np.isfinite(H).all((1, 2))])
    ridge = max(0.0, float(curvatures.min()))

    def own(w: Array) -> tuple[Array, Array]:
        value, slope = whole(w)
        return value - ridge * (w * w).sum(0) / 2, slope - ridge * w

    is_convex = (curvatures[:, 0] >= -1e-3 * abs(curvatures[:, -1])).all()
    return Penalty(task.l1, own, ridge, None if is_convex else w[:, [np.nanargmin(whole(w)[0])]])
