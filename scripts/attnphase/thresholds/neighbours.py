"""What a branch's fixed points on both sides of an α say of it there.

Each function takes the points that are `known`, in the order of α. None extrapolates, and none
speaks where a branch begins, ends or leaps: there the whole search decides.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from attnphase.theory.find import FixedPoint, descended, distance
from attnphase.theory.solve import CERTAIN, MARGIN

CLOSE = 1.6  # the ratio of two α that are neighbours, at most: that of two rungs
SMOOTH = 0.3  # the `distance` under which two neighbours are one minimum
BEHIND = 0.005  # of the loss: far more than nodes, or the bend of a gap between neighbours, undo


def continued(known: Sequence[FixedPoint], alpha: float) -> FixedPoint | None:
    """By descent from the straight line between two neighbours."""
    ends = _around(known, alpha, alpha)
    if len(ends) != 2 or not _are_one_minimum(*ends):
        return None
    low, high = (point.saddle.state for point in ends)
    share = np.log(alpha / ends[0].alpha) / np.log(ends[1].alpha / ends[0].alpha)
    state = low.unpack((1 - share) * low.pack() + share * high.pack())
    near = ends[round(share)]
    start = replace(near.saddle, state=replace(state, W=(1 - share) * low.W + share * high.W))
    found = descended(alpha, near.system, near.branch, start, near.count)
    return found if _are_one_minimum(found, near) else None


def absent(known: Sequence[FixedPoint], alpha: float, count: int) -> FixedPoint | None:
    """If it is surely so all around, further out than more nodes could move the branch's end."""
    points = _around(known, alpha * (1 - MARGIN), alpha * (1 + MARGIN))
    sure = [x.status == "absent" and x.odds is not None and x.odds < -CERTAIN for x in points]
    return replace(points[0], alpha=alpha, count=count) if points and all(sure) else None


def is_outrun(known: Sequence[FixedPoint], other: Sequence[FixedPoint], alpha: float) -> bool:
    """Whether its loss is well above that of the `other` branch on both sides."""
    lower = {point.alpha: point.saddle.loss for point in other if point.status == "converged"}
    ends = _around([point for point in known if point.alpha in lower], alpha, alpha)
    return bool(ends) and all(
        x.status == "converged" and x.saddle.loss > lower[x.alpha] + BEHIND * abs(lower[x.alpha])
        for x in ends
    )


def _around(known: Sequence[FixedPoint], low: float, high: float) -> list[FixedPoint]:
    """From the last point up to `low` to the first from `high` on, if those are neighbours."""
    first = max((point.alpha for point in known if point.alpha <= low), default=0.0)
    last = min((point.alpha for point in known if point.alpha >= high), default=np.inf)
    return [x for x in known if first <= x.alpha <= last] if last <= CLOSE * first else []


def _are_one_minimum(first: FixedPoint, second: FixedPoint) -> bool:
    """Along a weak overlap Ψ is so flat that a descent would stay wherever it began."""
    if any(x.status != "converged" or x.saddle.weak for x in (first, second)):
        return False
    a, b = first.saddle.state, second.saddle.state
    if not a.rank or not all(
        np.array_equal(getattr(a.layout, name), getattr(b.layout, name))
        for name in ("basis", "free_a", "free_c", "sectors")
    ):
        return False
    same_signs = all(((x * y).sum(0) >= 0).all() for x, y in ((a.c, b.c), (a.a.T, b.a.T)))
    return same_signs and distance(first, second) < SMOOTH
