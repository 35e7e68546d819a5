"""BFGS for the potential on finite nodes.

That function has small kinks, where a node changes minimum, and SciPy's Wolfe searches fail on
them. This one backtracks, caps each step so that it stays in its basin, and hands back its
curvature for the next solve.
"""

from collections.abc import Callable

import numpy as np

from attnphase.model.arrays import Array

# x → the value, the gradient, and whether to go no further
Objective = Callable[[Array], tuple[float, Array, bool]]


def bfgs(
    objective: Objective, x: Array, H: Array, cap: Array, tolerance: float, iterations: int
) -> tuple[Array, Array]:
    """Minimise from x with inverse Hessian H, until a step is under `tolerance` times `cap`."""
    value, grad, stop = objective(x)
    for _ in range(iterations):
        step = -H @ grad
        size = np.abs(step / cap).max()
        if stop or size < tolerance:
            break
        step /= max(size, 1.0)
        while True:
            new_value, new_grad, stop = objective(x + step)
            slope = grad @ step
            if new_value <= value + 1e-4 * slope:
                break
            step *= np.clip(0.5 * slope / (slope + value - new_value), 0.1, 0.5)
            if not np.abs(step / cap).max() >= 0.3 * tolerance:
                return x, H
        change = new_grad - grad
        curvature = step @ change
        if curvature > -0.05 * slope:
            shear = np.eye(len(x)) - np.outer(step, change) / curvature
            H = shear @ H @ shear.T + np.outer(step, step) / curvature
        elif size < 1:  # flat or concave along this step: take longer ones in its direction
            H = H + 2 * np.outer(step, step) / -slope
        x, value, grad = x + step, new_value, new_grad
    return x, H


def integrated(objective: Objective) -> Objective:
    """With values that are the integral of its gradient, by the trapezoid rule."""
    known: list[tuple[Array, float, Array]] = []

    def along(x: Array) -> tuple[float, Array, bool]:
        value, grad, stop = objective(x)
        if known:
            near, base, slope = min(known, key=lambda point: point[1])
            value = base + 0.5 * (slope + grad) @ (x - near)
        known.append((x, value, grad))
        return value, grad, stop

    return along
