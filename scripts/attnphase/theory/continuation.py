"""Following a fixed point along α by pseudo-arclength steps, for as long as it is a minimum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.theory import equations as eq
from attnphase.theory.chart import Chart
from attnphase.theory.inner import Inner
from attnphase.theory.newton import NEWTON, instability
from attnphase.theory.stability import growth

FIRST, LONGEST, SHORTEST = 0.6, 1.2, 0.1  # step along the curve
MOST_POINTS, CORRECTIONS = 150, 6
CLOSE = 0.03  # a correction below this is the last
FARTHEST, STRAIGHT = 0.3, 0.8  # correction, and cosine of two tangents. Larger steps skip folds.
UNSTABLE = 0.15  # an eigenvalue above the noise of the Jacobian
SOFT, CAUTIOUS = -0.25, 0.35  # an eigenvalue that warns of a fold, and then the step in log α
MARGIN = 2.0  # a curve ends at so many times the size at which an overlap or a column is zero


@dataclass(frozen=True)
class Point:
    alpha: float
    chart: Chart
    jacobian: Array
    near: Inner | None = None  # solved close by, on plain nodes

    @cached_property
    def _inner(self) -> Inner:
        system = self.chart.system
        return self.near or Inner(
            system.proximal, system.nodes(system.counts.coarse, self.chart.branch)
        )

    @cached_property
    def hats(self) -> eq.Conjugates:
        """On plain nodes, whose noise the branches share."""
        return eq.conjugates(self.chart.system, self.chart.state, self._inner.nodes, self._inner)

    @cached_property
    def losses(self) -> Array:
        return eq.potential(self.alpha, self.chart.system, self.chart.state, self.hats)

    @property
    def ridge_side(self) -> float:
        return self.chart.system.prior.size(self.chart.state)

    @cached_property
    def is_soft(self) -> bool:
        return instability(self.jacobian) > SOFT

    @property
    def column_grows(self) -> bool:
        """Whether a column that has collapsed would grow."""
        system, state = self.chart.system, self.chart.state
        return state.rank < system.R and self.growth["columns"] > 1

    @cached_property
    def growth(self) -> dict[str, float]:
        return growth(self.alpha, self.chart.system, self.chart.state, self._inner)

    def tangent(self, before: Array) -> Array:
        """In the chart and in log α, of unit length, on the side of `before`."""
        direction = np.linalg.solve(self.bordered(before), np.eye(len(before))[-1])
        return direction / np.linalg.norm(direction)

    def bordered(self, row: Array) -> Array:
        return np.vstack([self.jacobian - np.eye(*self.jacobian.shape) / NEWTON, row])


def follow(start: Point, end: float, is_known: Callable[[Point], bool]) -> tuple[list[Point], bool]:
    """The points from `start` toward α = `end`, and whether the branch may go on past them.

    It may after a fold, a loss of stability or the collapse of a column, as another minimum.
    """
    way = 1.0 if end > start.alpha else -1.0
    points, h = [start], FIRST
    tangent = start.tangent(way * np.eye(start.chart.size + 1)[-1])
    while way * np.log(end / points[-1].alpha) > 0.1 and len(points) < MOST_POINTS:
        last = points[-1]
        progress.doing(f"following the {last.chart.branch} branch, at α = {last.alpha:.3g}")
        stride = min(abs(np.log(end / last.alpha)), CAUTIOUS if last.is_soft else np.inf)
        h = min(h * last.chart.share(h * tangent[:-1]), stride / abs(tangent[-1]))
        point, correction = _corrected(last, h * tangent)
        onward = point.tangent(tangent) if point else tangent
        is_bent = onward @ tangent < STRAIGHT and h > 3 * SHORTEST
        if not point or is_bent or way * onward[-1] <= 0 or instability(point.jacobian) > UNSTABLE:
            if (h := h / 2) < SHORTEST:
                return points[1:], True
            continue
        is_lost = point.chart.without_collapsed(MARGIN) is not point.chart
        if is_lost or point.chart.has_run_away() or point.column_grows:
            return points[1:], True
        points.append(point)
        if point.chart.has_left(MARGIN) or is_known(point):
            break
        tangent, h = (
            onward,
            min(LONGEST, h * np.clip((0.12 / (correction + 1e-9)) ** 0.5, 0.6, 1.6)),
        )
    return points[1:], False


def _corrected(last: Point, step: Array) -> tuple[Point | None, float]:
    """From the predicted point back to the curve, at right angles to the step."""
    chart, alpha = last.chart.to(step[:-1]), last.alpha * np.exp(step[-1])
    inner, total = chart.inner(chart.system.counts.coarse), np.zeros(len(step))
    hats = chart.conjugates(inner)
    point = Point(alpha, chart, chart.jacobian(alpha, inner, hats))
    if not np.isfinite(point.jacobian).all():
        return None, np.inf
    inverse, state = np.linalg.inv(point.bordered(step))[:, :-1], chart.state
    for _ in range(CORRECTIONS):
        each = -chart.residuals(alpha * np.exp(total[-1]), hats, state) @ inverse.T
        total += (correction := each.mean(0))
        if not np.abs(total).max() < FARTHEST:
            break
        if (np.abs(correction) < np.maximum(CLOSE, each.std(0) / SCRAMBLES**0.5)).all():
            found = Point(
                alpha * np.exp(total[-1]),
                chart.to(total[:-1]),
                point.jacobian,
                None if chart.weak else inner,
            )
            return found, float(np.abs(total).max())
        state = chart.moved(total[:-1])
        hats = chart.conjugates(inner, state)
    return None, np.inf
