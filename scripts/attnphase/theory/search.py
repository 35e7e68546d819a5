"""The search for the curves of one branch.

A curve can begin at the model's starts, at a minimum of the population risk, or where a more
symmetric branch is unstable. It ends at a bifurcation, or at a fold that stays on more nodes.
"""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import groupby, islice

import numpy as np

from attnphase.theory.chart import Chart
from attnphase.theory.continuation import UNSTABLE, End, Point, follow
from attnphase.theory.curve import ALIKE, CLEAR, REACH, Curve, distance
from attnphase.theory.newton import Solution, converge, from_afar, instability
from attnphase.theory.stability import Response
from attnphase.theory.state import State
from attnphase.theory.switching import AMPLITUDES, Mode, switched, unstable_mode, without_overlap
from attnphase.theory.system import System

APART = 5.0  # the ratio of two α at which a branch that has no curve there is sought
BEYOND = 1.15  # likewise, from the end of a curve
FINER = 4  # times as many nodes, which must confirm a fold
CLEAR_OF_NOISE = 2  # the index of the amplitude at which a new branch is taken up

Half = tuple[list[Point], End]  # the points on one side of a curve's first, and why they end


class Search:
    """A search keeps the curves that it has found of one branch, between α = `low` and `high`."""

    def __init__(self, system: System, branch: str, low: float, high: float) -> None:
        self.system, self.branch, self.low, self.high = system, branch, low, high
        self.has_run_away = False  # whether a scalar has, from any start
        self.faded: list[Point] = []  # the ends at which a curve meets a parent
        self._found: list[Curve] = []
        self._unsettled: list[Curve] = []
        self._tried: set[int] = set()

    @property
    def curves(self) -> list[Curve]:
        """List the curves. If no start has converged, one that did not is kept for the rows."""
        return self._found or self._unsettled[:1]

    def run(self, parents: Iterable[Curve]) -> None:
        """Search from the largest α down, where the signal is strong, and then at the parents."""
        count = 1 + int(np.log(self.high / self.low) / np.log(APART) + 1e-9)
        alphas = [self.high / APART**k for k in range(count)]
        for alpha in alphas if self.system.is_expected(self.branch) else alphas[:1]:
            self.from_starts(alpha)
        self._from_population(alphas)
        for parent in parents:
            self._from_parent(parent)

    def from_starts(self, alpha: float) -> None:
        """Try the model's starts at α, unless a curve of the same layout is there."""
        if (place := round(np.log(alpha) / np.log(BEYOND))) in self._tried:
            return
        self._tried.add(place)
        for state in self.system.starts(alpha, self.branch):
            if alpha == self.high or not self._covers(state.layout.key, alpha):
                self._from_afar(alpha, Chart(self.system, self.branch, state))

    def from_saddle(self, system: System, alpha: float, parent: Response, count: int) -> None:
        """Leave a parent's fixed point along its least stable direction toward this branch.

        Where the parent is about to lose its stability, the branch is switched to, on `count`
        nodes. Where it is unstable and that has not worked, the flow leads down from it.
        """
        if not (mode := unstable_mode(system, alpha, parent, self.branch)):
            return
        is_beside = mode.growth > 1 - CLEAR and max(parent.growth.values()) < 1 + CLEAR
        if is_beside and self._switch(mode, alpha, count):
            return
        if mode.growth > 1 and not (start := mode.chart(AMPLITUDES[CLEAR_OF_NOISE])).has_left():
            self._from_afar(alpha, start, mode.layout)

    def from_child(self, faded: Point) -> None:
        """Seek this branch where a child's overlap fades, at a bifurcation of no known curve."""
        if state := without_overlap(self.system, faded.alpha, faded.response.state, self.branch):
            start = Chart(self.system, self.branch, state).without_collapsed()
            self._from_afar(faded.alpha, start, state.layout.key)

    def _from_population(self, alphas: Sequence[float]) -> None:
        """Try each minimum of the population risk at falling α, until it has a curve of its own."""
        curves: dict[int, Curve] = {}
        for number, alpha, branch, state in self.system.population_minima(alphas):
            if branch != self.branch or number in curves:
                continue
            start, layout = Chart(self.system, branch, state), state.layout.key
            curve = self._curve_through(layout, alpha, state)
            if not curve and (
                found := from_afar(alpha, start, is_near=True) or from_afar(alpha, start)
            ):
                self._add(found, layout, self.system.counts.coarse)
                curve = self._curve_through(layout, alpha, found.chart.state)
            if curve and curve not in curves.values():
                curves[number] = curve

    def _from_parent(self, parent: Curve) -> None:
        """Explain each stretch on which the parent is unstable, or may be on finer nodes."""
        names = self.system.gains(parent.branch, self.branch)
        low, high = parent.points[0].alpha, min(self.high, parent.points[-1].alpha)
        alphas = high / BEYOND ** np.arange(1 + int(np.log(max(1, high / low)) / np.log(BEYOND)))

        @cache
        def growth(k: int) -> float:
            """It is found only where it is needed, since that takes long."""
            return parent.growth(names, float(alphas[k])) if 0 <= k < len(alphas) else 0.0

        def is_unexplained(k: int) -> bool:
            is_covered = any(curve.covers(alphas[k], REACH) for curve in self._found)
            return not is_covered and growth(k) > 1 - CLEAR

        for is_open, group in groupby(range(len(alphas)), is_unexplained):
            if not is_open:
                continue
            stretch = list(group)
            worst, bare = max(stretch, key=growth), alphas[stretch]
            alpha = float(alphas[worst])
            # A stretch that only trails off from a known curve is explained by that curve.
            is_apart = max(growth(stretch[0] - 1), growth(stretch[-1] + 1)) <= 1 - CLEAR
            if is_apart or growth(worst) > 1 + CLEAR:
                point, system = parent.nearest(alpha), self.system
                if not min(bare) / BEYOND < point.alpha < max(bare) * BEYOND:
                    point = Point(alpha, parent.at(alpha), point.jacobian)
                self.from_saddle(system, point.alpha, point.response, FINER * system.counts.coarse)

    def _switch(self, mode: Mode, alpha: float, count: int) -> bool:
        """Follow the branch from its bifurcation, and tell whether it is a minimum there."""
        found = islice(switched(mode, alpha, count), CLEAR_OF_NOISE + 1)
        points = [Point(x.alpha, x.chart, x.jacobian) for x in found]
        if len(points) <= CLEAR_OF_NOISE:
            return False
        near, far = points[-2:]
        if instability(far.jacobian) > 0 or far.chart.has_left():
            return False
        is_inside = self.low / REACH < min(near.alpha, far.alpha) < self.high * REACH
        if is_inside and not self._is_known(mode.layout, far):
            faded = [near], End.FADES
            down = faded if near.alpha < far.alpha else self._followed(far, -1, mode.layout, count)
            up = faded if near.alpha > far.alpha else self._followed(far, 1, mode.layout, count)
            self._keep(far, down, up, mode.layout, count)
        return True

    def _from_afar(self, alpha: float, start: Chart, layout: bytes = b"") -> None:
        if found := from_afar(alpha, start):
            self._add(found, layout or start.state.layout.key, self.system.counts.coarse)

    def _add(self, found: Solution, layout: bytes, count: int) -> None:
        first = Point(found.alpha, found.chart, found.jacobian)
        if found.status == "diverged":
            self.has_run_away = True
        elif found.status == "not_converged" and np.isfinite(found.residual):
            self._unsettled.append(Curve([first], layout))
        elif found.status == "converged" and not (
            self._is_known(layout, first) or _is_noise(found)
        ):
            down, up = (self._followed(first, way, layout, count) for way in (-1, 1))
            self._keep(first, down, up, layout, count)

    def _followed(self, first: Point, way: int, layout: bytes, count: int) -> Half:
        end = max(self.high, first.alpha) if way > 0 else min(self.low, first.alpha)
        return follow(first, end, partial(self._is_known, layout), count)

    def _keep(self, first: Point, down: Half, up: Half, layout: bytes, count: int) -> None:
        """Add the curve through this point, and seek the branch again past each open end."""
        curve = Curve([*down[0][::-1], first, *up[0]], layout)
        self._found.append(curve)
        for k, end, ratio in (0, down[1], 1 / BEYOND), (-1, up[1], BEYOND):
            alpha = curve.points[k].alpha * ratio
            if end is End.FADES:
                self.faded.append(curve.points[k])
            elif end is not End.DONE and self.low <= alpha <= self.high:
                if end is End.FOLD and not self._covers(layout, alpha):
                    self._past_fold(curve.points[k], alpha, layout, count)
                self.from_starts(alpha)

    def _past_fold(self, last: Point, alpha: float, layout: bytes, count: int) -> None:
        """Go on with more nodes, since noise can end a curve as a fold does."""
        finer = min(FINER * count, max(count, self.system.counts.first))
        try:
            found = converge(alpha, last.chart, finer, last.jacobian)
        except np.linalg.LinAlgError:
            return
        if found.status == "converged" and instability(found.jacobian) < UNSTABLE:
            goes_on = distance(self.system, last.chart.state, found.chart.state) < 3 * ALIKE
            self._add(found, layout, finer if goes_on else self.system.counts.coarse)

    def _covers(self, layout: bytes, alpha: float) -> bool:
        return any(curve.covers(alpha, BEYOND**0.5) for curve in self._curves_in(layout))

    def _curves_in(self, layout: bytes) -> list[Curve]:
        return [curve for curve in self._found if curve.layout == layout]

    def _is_known(self, layout: bytes, point: Point) -> bool:
        return self._curve_through(layout, point.alpha, point.chart.state) is not None

    def _curve_through(self, layout: bytes, alpha: float, state: State) -> Curve | None:
        there = (x for x in self._curves_in(layout) if x.covers(alpha, BEYOND**0.5))
        return next(
            (x for x in there if distance(self.system, state, x.at(alpha).state) < ALIKE), None
        )


def _is_noise(found: Solution) -> bool:
    """Tell whether the fixed point is an artefact of the coarse nodes, which finer ones remove."""
    if found.is_sure:
        return False
    finer = converge(found.alpha, found.chart, found.chart.system.counts.first, found.jacobian)
    return finer.status == "absent"
