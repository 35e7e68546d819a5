"""The ridge at which a fixed point has its lowest test error, at one α."""

import numpy as np
from numpy.polynomial import Polynomial

from attnphase.model.estimate import STUDENT_T, standard_error
from attnphase.theory.describe import Row
from attnphase.theory.point import FixedPoint
from attnphase.theory.refine import at_ridge

STEP, MOST_STEPS = 0.5, 10  # in log λ, from the given λ
STENCIL = 0.25 * np.arange(-2, 3)  # in log λ, around the lowest of those steps
NONE: Row = {"status": "none"}


def best_ridge(point: FixedPoint) -> Row:
    """Downhill along its branch, and then the minimum of a quartic through five points."""

    def moved(start: FixedPoint, shift: float, count: int) -> FixedPoint:
        return at_ridge(start, start.system.ridge * np.exp(shift), count)

    def error(x: FixedPoint) -> float:
        return x.values["test_error"] if x.status == "converged" else np.inf

    first = point.system.counts.first
    here = moved(point, 0, first)
    sides = {step: moved(here, step, first) for step in (STEP, -STEP)}
    step, there = min(sides.items(), key=lambda side: error(side[1]))
    for _ in range(MOST_STEPS):
        if not error(there) < error(here):
            break
        here, there = there, moved(there, step, first)
    else:
        return NONE
    around = [moved(here, shift, point.count) for shift in STENCIL]
    if not np.isfinite([error(x) for x in around]).all():
        return NONE
    replicas = np.array([x.replicas["test_error"] for x in around])
    quartic, grid = (
        Polynomial.fit(STENCIL, replicas.mean(1), 4),
        np.linspace(STENCIL[0], STENCIL[-1], 2001),
    )
    if (k := int(quartic(grid).argmin())) in (0, len(grid) - 1):
        return NONE
    slopes = [Polynomial.fit(STENCIL, own, 4).deriv()(grid[k]) for own in replicas.T]
    curvature = Polynomial.fit(STENCIL, replicas.mean(1), 2).deriv(2)(0)
    cubic = Polynomial.fit(STENCIL, replicas.mean(1), 3)
    shift = np.hypot(STUDENT_T * standard_error(slopes), cubic.deriv()(grid[k])) / abs(curvature)
    best = moved(around[len(STENCIL) // 2], grid[k], point.count)
    best.confirm()
    values = {name: best.values[name] for name in best.system.description.values}
    values |= best.system.infinite_columns(best.state)
    found = {"best_ridge": best.system.ridge, "best_ridge_err": shift * best.system.ridge}
    return {"status": "found", **found, **values}
