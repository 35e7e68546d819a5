"""The limit of a fixed point as its ridge goes to zero."""

import numpy as np

from attnphase.theory.point import FixedPoint
from attnphase.theory.solve import at_ridge

FALL, MOST_FALLS = 10, 5  # the factor by which λ falls, and how often q may grow undiminished
UNCHANGED = 5e-4  # the relative change of q at which the limit is reached


def without_ridge(point: FixedPoint) -> FixedPoint | None:
    """Continue a point of `ridge: 0` in log λ until q stops changing. Return None if it diverges.

    One small λ cannot tell a peak of the error from a divergence. Near a limit each fall of λ adds
    less than half as much as the one before, and in a divergence q grows as a power of λ or log λ.
    """
    if point.system.task.ridge or point.system.task.norm or point.status != "converged":
        return point
    least, before, undiminished = 1e-6 * point.system.proximal.field**2, np.inf, 0
    while undiminished < MOST_FALLS:
        lower = at_ridge(point, point.system.ridge / FALL, point.count)
        if lower.status != "converged":
            return lower if before == np.inf else None
        rise = abs(np.log((np.trace(lower.state.q) + least) / (np.trace(point.state.q) + least)))
        if rise < UNCHANGED or rise < point.relative_errors["q"] / 2:
            return lower
        point, before, undiminished = lower, rise, undiminished + (rise > before / 2)
    return None
