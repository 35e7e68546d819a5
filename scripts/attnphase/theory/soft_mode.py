"""The softest mode of the Jacobian, which sets the error bars beside a fold or a bifurcation.

At a distance x along this mode, the residual is r = s x + c x², with a small slope s. Where the
force jumps, the noise of a Jacobian on few nodes is as large as s. So s is measured again on all
the nodes, by a wide finite difference. Toward a fold the root moves further than linearly: a noise
e in the residual moves it by

    x = (e/s) · 2/(1 + √(1 − 4 |c e|/s²))
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import STUDENT_T, standard_error
from attnphase.theory.chart import Chart
from attnphase.theory.envelope import ProximalMinima

DIFFERENCE_STEP = 0.1  # the width of the finite difference along the mode
LINEAR_RANGE = 0.01  # the curvature is neglected if the error bar along the mode is below this


class SoftMode(NamedTuple):
    """A `SoftMode` has its right and left eigenvectors, its slope s and its curvature c."""

    right: Array
    left: Array
    slope: float
    curvature: float

    def stretched_steps(self, steps: Array) -> Array:
        """Return the Newton steps (scrambles, unknowns), stretched along the curved mode.

        The stretch is between 1 and 2. It makes the error bar from the steps' scatter as wide as
        the true one is on the side of the fold.
        """
        along_mode = steps @ self.left
        ratio = 4 * abs(self.curvature) * STUDENT_T * standard_error(along_mode) / abs(self.slope)
        stretch = 2 / (1 + max(0, 1 - ratio) ** 0.5)
        return steps + (stretch - 1) * np.outer(along_mode, self.right)


def measure_soft_mode(
    alpha: float, chart: Chart, minima: ProximalMinima, jacobian: Array, residuals: Array
) -> tuple[SoftMode, Array]:
    """Measure the softest mode on all nodes, and return it with the Jacobian corrected along it.

    The softest mode has the largest real eigenvalue. `jacobian` has the shape (unknowns,
    unknowns + 1), and `residuals` (scrambles, unknowns) are those at the chart's own state.
    """
    square = jacobian[:, :-1]  # without the column for log α
    eigenvalues, eigenvectors = np.linalg.eig(square)
    softest = np.where(eigenvalues.imag == 0, eigenvalues.real, -np.inf).argmax()
    right = eigenvectors[:, softest].real
    left = np.linalg.pinv(eigenvectors)[softest].real
    residual = residuals.mean(0)

    def difference_quotient(step: float) -> Array:
        """Return the change of the mean residual along the mode, divided by the step."""
        state = chart.moved(step * right)
        hats = chart.conjugates(copy(minima), state)
        return (chart.residuals(alpha, hats, state).mean(0) - residual) / step

    # Step toward the root first. The other side is needed only if the curvature matters.
    step = float(np.copysign(DIFFERENCE_STEP, -right @ np.linalg.lstsq(square, residual)[0]))
    forward = backward = difference_quotient(step)
    if STUDENT_T * standard_error(residuals @ left) > LINEAR_RANGE * abs(left @ forward):
        backward = difference_quotient(-step)
    derivative = (forward + backward) / 2
    slope = float(left @ derivative) or 1e-300
    curvature = left @ (forward - backward) / (2 * step)
    corrected = jacobian + np.outer(derivative - square @ right, np.append(right, 0))
    return SoftMode(right, left, slope, curvature), corrected
