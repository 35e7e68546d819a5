"""The limit of a fixed point as its ridge goes to zero."""

import numpy as np

from attnphase.theory.point import FixedPoint
from attnphase.theory.refine import at_ridge

FALL, MOST_FALLS = 10, 5  # the factor by which λ falls, and how often q may grow undiminished
UNCHANGED = 5e-4  # the relative change of q and of the test error at which the limit is reached
NEGLIGIBLE = 1e-3  # of a typical q or loss. A value that tends to zero changes relative to this.
LEAST = 1e-10  # of the first λ, below which a limit is near enough


def without_ridge(point: FixedPoint) -> FixedPoint | None:
    """Continue a point of `ridge: 0` in log λ to its limit. Return None if it diverges.

    One small λ cannot tell a peak of the error from a divergence. Near a limit each fall of λ adds
    less than half as much as the one before, and in a divergence q grows as a power of λ or log λ.
    """
    if point.system.task.ridge or point.system.task.norm or point.status != "converged":
        return point
    first, before, undiminished = point.system.ridge, np.inf, 0
    while undiminished < MOST_FALLS:
        lower = at_ridge(point, point.system.ridge / FALL, point.count)
        if lower.status != "converged":
            if before == np.inf:
                return lower
            return point if before < UNCHANGED else None  # rounding has ended the continuation
        field, slope = point.system.proximal.field, point.system.proximal.slope
        rise = _change(point, lower, "q", field**2)
        if max(rise, _change(point, lower, "test_error", field * slope)) < UNCHANGED:
            return lower
        is_rising = rise > max(before / 2, UNCHANGED)
        if not is_rising and point.system.ridge < LEAST * first:
            return lower
        point, before, undiminished = lower, rise, undiminished + is_rising
    return None


def _change(first: FixedPoint, second: FixedPoint, name: str, typical: float) -> float:
    """Return the change of a value's logarithm, or 0 if that is lost in its noise."""
    a, b = (abs(x.values[name]) + NEGLIGIBLE * typical for x in (first, second))
    return 0.0 if abs(a - b) <= first.errors[name] / 2 else abs(float(np.log(b / a)))
