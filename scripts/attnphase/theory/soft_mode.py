"""The softest mode of the Jacobian, which sets the error bars beside a fold or a bifurcation.

Along it the residual is r = λ x + c x². Where f jumps, the noise of a Jacobian on few nodes rivals
λ, so λ is measured again on all the nodes, by a long step. Toward a fold the root moves further
than linearly: noise e in the residual moves it by

    x = (e/λ) · 2/(1 + √(1 − 4 |c e|/λ²))
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import STUDENT_T, standard_error
from attnphase.theory.chart import Chart
from attnphase.theory.inner import Inner

STEP = 0.1  # along the mode
LINEAR = 0.01  # an error bar along it, within which c does not matter


class SoftMode(NamedTuple):
    """A mode has a right and a left eigenvector, the slope λ and the curvature c."""

    right: Array
    left: Array
    slope: float
    curvature: float

    def bent(self, steps: Array) -> Array:
        """Lengthen each scramble's step along the mode, as the error bar toward the fold is."""
        along = steps @ self.left
        ratio = 4 * abs(self.curvature) * STUDENT_T * standard_error(along) / abs(self.slope)
        factor = 2 / (1 + max(0, 1 - ratio) ** 0.5)
        return steps + (factor - 1) * np.outer(along, self.right)


def measured(
    alpha: float, chart: Chart, inner: Inner, J: Array, each: Array
) -> tuple[SoftMode, Array]:
    """Measure the mode where the scrambles have the residuals `each`, and correct J by it."""
    values, vectors = np.linalg.eig(J[:, :-1])
    k = np.where(values.imag == 0, values.real, -np.inf).argmax()
    right, left, r = vectors[:, k].real, np.linalg.pinv(vectors)[k].real, each.mean(0)

    def slopes(step: float) -> Array:
        state = chart.moved(step * right)
        hats = chart.conjugates(copy(inner), state)
        return (chart.residuals(alpha, hats, state).mean(0) - r) / step

    step = float(np.copysign(STEP, -right @ np.linalg.lstsq(J[:, :-1], r)[0]))
    onward = back = slopes(step)
    if STUDENT_T * standard_error(each @ left) > LINEAR * abs(left @ onward):
        back = slopes(-step)
    mean = (onward + back) / 2
    mode = SoftMode(right, left, float(left @ mean) or 1e-300, left @ (onward - back) / (2 * step))
    return mode, J + np.outer(mean - J[:, :-1] @ right, np.append(right, 0))
