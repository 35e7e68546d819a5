"""A model's whole theory: the minima of each branch, as curves along α on coarse nodes.

Every point, line and threshold is refined from these curves, so none can disagree with another on
where a branch exists. A branch is traced when it is first asked for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Task
from attnphase.model.memory import remembered
from attnphase.theory.chart import Chart
from attnphase.theory.continuation import Point, follow
from attnphase.theory.newton import Solution, converge, from_afar
from attnphase.theory.point import FixedPoint
from attnphase.theory.state import State
from attnphase.theory.system import System, system_of

LOWEST, HIGHEST = 0.01, 20.0  # the α over which transitions are sought, unless asked otherwise
APART = 5.0  # the ratio of two α at which a branch that has no curve there is sought
BEYOND = 1.15  # likewise, from the end of a curve
REACH = 1.3  # how far finer nodes may move that end
ALIKE = 0.1  # the `distance` under which two states are one minimum
KEPT = 48  # fixed points, each with the minima of all its nodes
WEAK_START = 0.3  # of the overlaps of a start, just past an onset


@dataclass(frozen=True, eq=False)
class Curve:
    """Its points rise in α. `layout` tells which start it came from."""

    points: list[Point]
    layout: bytes

    @property
    def branch(self) -> str:
        return self.points[0].chart.branch

    def covers(self, alpha: float, reach: float = 1.0) -> bool:
        return self.points[0].alpha / reach <= alpha <= self.points[-1].alpha * reach

    def nearest(self, alpha: float) -> Point:
        return min(self.points, key=lambda point: abs(np.log(point.alpha / alpha)))

    def losses(self, alpha: float) -> Array:
        """The replicas of the training loss, by Hermite's cubic. Its slope in α is E M."""
        low, high = self._around(alpha)
        if low is high:
            return low.losses + (alpha - low.alpha) * low.hats.M
        width = high.alpha - low.alpha
        t, rise = (alpha - low.alpha) / width, high.losses - low.losses
        bend = (1 - t) * (width * low.hats.M - rise) - t * (width * high.hats.M - rise)
        return low.losses + t * rise + t * (1 - t) * bend

    def growths(self, names: Sequence[str], alpha: float) -> list[float]:
        """The largest growth factor of these overlaps, at the points on either side."""
        return [max(x.growth.get(name, 0.0) for name in names) for x in self._around(alpha)]

    def at(self, alpha: float) -> Chart:
        """Between the points on either side, or else at the nearer end."""
        low, high = self._around(alpha)
        if low is high:
            return low.chart
        share = np.log(alpha / low.alpha) / np.log(high.alpha / low.alpha)
        return low.chart.between(high.chart.state, share)

    def _around(self, alpha: float) -> tuple[Point, Point]:
        after = int(np.searchsorted([point.alpha for point in self.points], alpha))
        return self.points[max(after - 1, 0)], self.points[min(after, len(self.points) - 1)]


def span(low: float, high: float) -> tuple[float, float]:
    """The α of a diagram that is to cover these: `HIGHEST`, times powers of `APART`.

    Branches are followed from the top down, so a longer diagram has the curves of a shorter one.
    """
    below = np.ceil(np.log(max(APART, HIGHEST * REACH / low)) / np.log(APART))
    above = np.ceil(np.log(max(1, high / HIGHEST)) / np.log(APART))
    bottom = max(min(LOWEST, low / REACH), HIGHEST / APART**below)
    return float(bottom), float(HIGHEST * APART**above)


def diagram_of(task: Task, low: float, high: float) -> "Diagram":
    """One that covers these α. The cells of a job, and a notebook's calls, share it."""
    return _diagram(task, *span(low, high))


@remembered(8)
def _diagram(task: Task, low: float, high: float) -> "Diagram":
    return Diagram(system_of(*task), low, high)


class Diagram:
    def __init__(self, system: System, low: float = LOWEST, high: float = HIGHEST) -> None:
        self.system, self.low, self.high = system, low, high
        self.branches = system.branches if system.is_supported else ()
        self._curves: dict[str, list[Curve]] = {}
        self.has_run_away = False  # whether a scalar has, from any start
        self.point = lru_cache(KEPT)(self._point)

    def curves(self, branch: str) -> list[Curve]:
        if branch not in self._curves:
            self._curves[branch] = self._traced(branch)
        return self._curves[branch]

    def near(self, branches: Sequence[str], alpha: float) -> list[Curve]:
        """The curves on which these branches may have a point at α."""
        return [x for branch in branches for x in self.curves(branch) if x.covers(alpha, REACH)]

    @property
    def without_minimum(self) -> str:
        """The status of an α at which no branch has a point."""
        return "diverged" if self.has_run_away else "failed"

    def parents(self, branch: str) -> list[str]:
        """The branches that it can grow out of, with none in between."""
        above = [x for x in self.branches if self.system.gains(x, branch)]
        return [x for x in above if not any(self.system.gains(x, between) for between in above)]

    def _point(self, curve: Curve, alpha: float, count: int) -> FixedPoint:
        """It starts from the point on fewer nodes, so that the order of calls changes nothing."""
        counts, known = self.system.counts, curve.nearest(alpha)
        start, jacobian = curve.at(alpha), known.jacobian
        if count > counts.coarse:
            below = self.point(
                curve, alpha, counts.first if count > counts.first else counts.coarse
            )
            if below.status == "absent" and below.solution.is_sure and count > counts.first:
                return below
            if below.status == "converged" and (below.solution.is_sure or count > counts.first):
                start, jacobian = below.solution.chart, below.solution.jacobian
        return FixedPoint(converge(alpha, start, count, jacobian), count)

    def _traced(self, branch: str) -> list[Curve]:
        """From the largest α down, where the signal is strong, and past the end of each curve.

        If no start converges, one that did not is kept, so that its rows say so.
        """
        curves: list[Curve] = []
        unsettled: list[Curve] = []
        count = 1 + int(np.log(self.high / self.low) / np.log(APART) + 1e-9)
        count = count if self.system.is_expected(branch) else 1
        waiting = [(self.high / APART**k, 1.0) for k in range(count)]
        waiting += [(alpha, WEAK_START) for alpha in self._onsets(branch)]
        tried: set[tuple[int, float]] = set()
        while waiting:
            alpha, share = waiting.pop(0)
            if (place := (round(np.log(alpha) / np.log(BEYOND)), share)) in tried:
                continue
            tried.add(place)
            for state in self.system.starts(alpha, branch):
                own = [x for x in curves if x.layout == state.layout.key]
                if alpha < self.high and any(x.covers(alpha) for x in own):
                    continue
                start = Chart(
                    self.system, branch, replace(state, a=share * state.a, c=share * state.c)
                )
                found = from_afar(alpha, start)
                if found is None or found.status == "diverged":
                    self.has_run_away |= found is not None
                    continue
                first, is_known = Point(alpha, found.chart, found.jacobian), partial(_is_on, own)
                if found.status != "converged":
                    unsettled.append(Curve([first], state.layout.key))
                    continue
                if is_known(first) or _is_noise(found):
                    continue
                (down, ends_below), (up, ends_above) = (
                    follow(first, x, is_known) for x in (self.low, self.high)
                )
                curves.append(curve := Curve([*down[::-1], first, *up], state.layout.key))
                beyond = [curve.points[0].alpha / BEYOND] * ends_below
                beyond += [curve.points[-1].alpha * BEYOND] * ends_above
                waiting = [(x, 1.0) for x in beyond if self.low <= x <= self.high] + waiting
        return curves or unsettled[:1]

    def _onsets(self, branch: str) -> Iterator[float]:
        """The α at which a parent is most unstable toward it, one in each unstable interval."""
        for parent in self.parents(branch):
            names = self.system.gains(parent, branch)
            for curve in self.curves(parent):
                factors = [(curve.growths(names, x.alpha)[1], x.alpha) for x in curve.points]
                for is_unstable, stretch in groupby(factors, key=lambda x: x[0] > 1):
                    yield from [min(self.high, max(stretch)[1])] * is_unstable


def _is_noise(found: Solution) -> bool:
    """Whether the fixed point is an artefact of the coarse nodes, which finer ones remove."""
    if found.is_sure:
        return False
    finer = converge(found.alpha, found.chart, found.chart.system.counts.first, found.jacobian)
    return finer.status == "absent"


def _is_on(curves: Sequence[Curve], point: Point) -> bool:
    system, alpha = point.chart.system, point.alpha
    own = (x.at(alpha).state for x in curves if x.covers(alpha, BEYOND**0.5))
    return any(distance(system, point.chart.state, state) < ALIKE for state in own)


def distance(system: System, first: State, second: State) -> float:
    """The largest difference of their squared overlaps, relative to the largest of those."""
    a, b = system.invariants(first), system.invariants(second)
    return float(np.abs(a - b).max() / (max(a.max(), b.max()) + 1e-300))
