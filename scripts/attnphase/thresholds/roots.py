"""Bracketed search for the point where a property of the theory starts to hold."""

import math
from collections.abc import Callable, Mapping, Sequence

from numpy.polynomial import Polynomial

from attnphase.model.estimate import standard_error
from attnphase.theory.row import STUDENT_T
from attnphase.theory.solve import more_nodes
from attnphase.thresholds.landscape import Reading
from attnphase.thresholds.threshold import Threshold

# (x, number of nodes) → does the property hold?
Property = Callable[[float, int], bool]
# (x, number of nodes, by scramble too?) → a value that rises through zero, or None if undefined
Quantity = Callable[[float, int, bool], Reading | None]

TARGET = 2e-3


def locate(
    holds: Property,
    quantities: Mapping[str, Quantity],
    rungs: Sequence[float],
    count: int,
    most: int,
    target: float = TARGET,
) -> Threshold:
    """The first x along `rungs` at which `holds`.

    Bisection narrows the bracket. If one of `quantities` changes sign there, its zero is the
    threshold; otherwise, as at a fold, bisection goes on. Nodes are added, from `count` up to
    `most`, until the error bar is the fraction `target` of the threshold.
    """
    first = next((k for k, x in enumerate(rungs) if holds(x, count)), None)
    if first is None:
        return Threshold("beyond_range")
    if first == 0:
        return Threshold("below_range")
    lo, hi = rungs[first - 1], rungs[first]
    for width in (0.06, 0.02, 0.004):
        while hi - lo > width * hi:
            middle = (lo + hi) / 2
            lo, hi = (lo, middle) if holds(middle, count) else (middle, hi)
        for name, quantity in quantities.items():
            root = _zero(quantity, lo * (1 - width / 3), hi * (1 + width / 3), count)
            if root is not None and not holds(0.97 * root, count) and holds(1.03 * root, count):
                refined = refine(quantity, name, root, count, most, target)
                if refined:
                    return refined
    # The bracket counts only once other nodes agree with it.
    middle, error, finer = (lo + hi) / 2, (hi - lo) / 2, min(most, 4 * count)
    while holds(middle - error, finer) or not holds(middle + error, finer):
        error *= 2
        if error > 0.2 * middle:
            return Threshold("failed")
    return Threshold("found", middle, error, "bisection")


def _zero(quantity: Quantity, lo: float, hi: float, count: int) -> float | None:
    """Linear interpolation between the ends of a narrow bracket, if it is one."""
    low, high = quantity(lo, count, False), quantity(hi, count, False)
    if low is None or high is None or not low.value < 0 <= high.value:
        return None
    return lo + (hi - lo) * low.value / (low.value - high.value)


def refine(
    quantity: Quantity, name: str, root: float, count: int, most: int, target: float
) -> Threshold | None:
    """Bracket the zero again, on more nodes each time, until its error bar meets the target."""
    half = 0.01 * root
    while half < 0.1 * root:
        lo, hi = root - half, root + half
        low, high = quantity(lo, count, False), quantity(hi, count, False)
        if low is None or high is None:
            return None
        if not low.value < 0 <= high.value:
            half *= 2
            continue
        if [p.branch for p in low.points] != [p.branch for p in high.points]:
            return None  # a step from one branch to another, not a zero
        slope = (high.value - low.value) / (hi - lo)
        root = lo - low.value / slope
        middle = quantity(root, count, True)
        if middle is None:
            return None
        if lo < root < hi:
            root, slope = _on_parabola([lo, root, hi], [low.value, middle.value, high.value])
        # The second term allows for the curvature that a parabola ignores.
        error = STUDENT_T * standard_error(middle.replicas) / slope + half**2 / root
        settled = all(p.status == "converged" for p in low.points + middle.points + high.points)
        if count >= most or (settled and error <= target * root):
            return Threshold("found", root, error, name) if settled else Threshold("failed")
        count = min(most, more_nodes(count, error / (target * root), at_most=16))
        half = max(0.01 * root, min(error, 0.04 * root))
    return None


def _on_parabola(x: list[float], y: list[float]) -> tuple[float, float]:
    """Its rising zero, and the slope there. Beside an onset a quantity bends within its bracket."""
    parabola = Polynomial.fit(x, y, 2)
    slope, curve = parabola.deriv()(x[1]), parabola.deriv(2)(x[1])
    steepness = math.sqrt(max(0.0, slope**2 - 2 * curve * y[1]))
    return float(x[1] - 2 * y[1] / (slope + steepness)), steepness
