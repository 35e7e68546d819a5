"""A model's whole theory: the minima of each branch, as curves along α on coarse nodes.

Every point, line and threshold is refined from these curves, so none can disagree with another on
where a branch exists. A branch is traced when it is first asked for.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from attnphase.model.base import Task
from attnphase.model.memory import remembered
from attnphase.theory.chart import Chart
from attnphase.theory.continuation import Point
from attnphase.theory.curve import ALIKE, REACH, Curve, distance
from attnphase.theory.model_system import system_of
from attnphase.theory.newton import converge
from attnphase.theory.point import FixedPoint
from attnphase.theory.search import APART, FINER, Search
from attnphase.theory.system import System

LOWEST, HIGHEST = 0.01, 20.0  # the α over which transitions are sought, unless asked otherwise
KEPT, FEWEST_KEPT = 48, 8  # fixed points, each with the minima of nodes that `effort` multiplies


def span(low: float, high: float) -> tuple[float, float]:
    """The α of a diagram that is to cover these: `HIGHEST`, times powers of `APART`.

    Branches are followed from the top down, so a longer diagram has the curves of a shorter one.
    """
    below = np.ceil(np.log(max(APART, HIGHEST * REACH / low)) / np.log(APART))
    above = np.ceil(np.log(max(1, high / HIGHEST)) / np.log(APART))
    bottom = max(min(LOWEST, low / REACH), HIGHEST / APART**below)
    return float(bottom), float(HIGHEST * APART**above)


def diagram_of(task: Task, low: float, high: float, effort: int = 1) -> "Diagram":
    """Return one that covers these α. The cells of a job, and a notebook's calls, share it."""
    return _diagram(task, *span(low, high), effort)


@remembered(8)
def _diagram(task: Task, low: float, high: float, effort: int) -> "Diagram":
    return Diagram(system_of(*task, effort=effort), low, high)


class Diagram:
    def __init__(self, system: System, low: float = LOWEST, high: float = HIGHEST) -> None:
        self.system, self.low, self.high = system, low, high
        self.branches = system.branches if system.is_supported else ()
        self._searches: dict[str, Search] = {}
        self._kept = lru_cache(max(FEWEST_KEPT, KEPT // system.effort))(self._point)
        self._finest: dict[Curve, FixedPoint] = {}  # of each, since the last check against torch

    def point(self, curve: Curve, alpha: float, count: int) -> FixedPoint:
        """Return the curve's fixed point at α, on so many nodes."""
        point = self._kept(curve, alpha, count)
        if point.status == "converged" and count >= self._finest.get(curve, point).count:
            self._finest[curve] = point
        return point

    def confirm(self) -> None:
        """Check the compiled loss against torch, on the points that have located a threshold.

        On each curve, those end with the last one that had the most nodes.
        """
        while self._finest:
            self._finest.popitem()[1].confirm()

    def curves(self, branch: str) -> list[Curve]:
        return self._search(branch).curves

    def near(self, branches: Sequence[str], alpha: float) -> list[Curve]:
        """The curves on which these branches may have a point at α."""
        searches = [self._search(branch) for branch in branches]  # a child may add to its parent
        return [x for search in searches for x in search.curves if x.covers(alpha, REACH)]

    @property
    def without_minimum(self) -> str:
        """The status of an α at which no branch has a point."""
        return "diverged" if any(x.has_run_away for x in self._searches.values()) else "failed"

    def parents(self, branch: str) -> list[str]:
        """The branches that it can grow out of, with none in between."""
        above = [x for x in self.branches if self.system.gains(x, branch)]
        return [x for x in above if not any(self.system.gains(x, between) for between in above)]

    def children(self, branch: str) -> list[str]:
        return [x for x in self.branches if branch in self.parents(x)]

    def search_below(self, saddle: FixedPoint) -> bool:
        """Seek what lies below the lowest known point, and tell whether a curve was added."""
        before, count = self._count(), min(saddle.count, FINER * self.system.counts.first)
        for child in self.children(saddle.branch):
            self._search(child).from_saddle(saddle.system, saddle.alpha, saddle.response, count)
        if self._count() == before:
            for branch in self.branches:
                self._search(branch).from_starts(saddle.alpha)
        return self._count() > before

    def _count(self) -> int:
        return sum(len(self.curves(branch)) for branch in self.branches)

    def _search(self, branch: str) -> Search:
        if branch not in self._searches:
            search = Search(self.system, branch, self.low, self.high)
            search.run(x for parent in self.parents(branch) for x in self.curves(parent))
            self._searches[branch] = search
            for point in search.faded:
                self._explain(point)
        return self._searches[branch]

    def _explain(self, faded: Point) -> None:
        """Seek the parent that a curve fades into, unless it is known."""
        parents, state = self.parents(faded.chart.branch), faded.chart.state
        known = (x.at(faded.alpha).state for x in self.near(parents, faded.alpha))
        if all(distance(self.system, state, other) > ALIKE for other in known):
            for parent in parents:
                self._search(parent).from_child(faded)

    def _point(self, curve: Curve, alpha: float, count: int) -> FixedPoint:
        """It starts from the point on fewer nodes, so that the order of calls changes nothing."""
        counts, known = self.system.counts, curve.nearest(alpha)
        start, jacobian = curve.at(alpha), known.jacobian
        if known.proposal != start.system.proposal:
            system = self.system.with_proposal(known.proposal)
            start = Chart(system, start.branch, start.state, start.weak)
        if count > counts.coarse:
            below = self.point(
                curve, alpha, counts.first if count > counts.first else counts.coarse
            )
            if below.status == "absent" and below.solution.is_sure and count > counts.first:
                return below
            if below.status == "converged" and (below.solution.is_sure or count > counts.first):
                start, jacobian = below.solution.chart, below.solution.jacobian
        return FixedPoint(converge(alpha, start, count, jacobian), count)
