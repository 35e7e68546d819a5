"""The branches of one model as functions of α, solved on demand and remembered."""

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.find import FixedPoint, by_scramble, find, follow, with_errors
from attnphase.theory.solve import sketch
from attnphase.theory.stability import growth
from attnphase.theory.system import System
from attnphase.theory.verdicts import lowest
from attnphase.thresholds import neighbours

RUNGS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.4, 2.0, 3.0, 4.5, 7.0, 10.0, 14.0, 20.0)


class Reading(NamedTuple):
    """A quantity whose zero is a threshold: its value, its value by scramble, and its source."""

    value: float
    replicas: Array
    points: tuple[FixedPoint, ...]


class Landscape:
    """All branches of a system, up to `alpha_max`.

    A search closes in on one α, and most of its points lie between two that it has already. Those
    come from their `neighbours`, and all others from the search of `solve`.
    """

    def __init__(self, system: System, alpha_max: float = 20.0) -> None:
        self.system, self.all = system, system.branches if system.is_supported else ()
        _, self.count, self.most = system.counts
        ladder = [*RUNGS, *(RUNGS[-1] * 1.5 ** np.arange(1, 30))]
        self.rungs = [float(alpha) for alpha in ladder if alpha < alpha_max] + [alpha_max]
        self.points: dict[tuple[str, float, int], FixedPoint] = {}
        self._decided: dict[tuple[str, float], FixedPoint] = {}
        self._find = cache(find)

    def afresh(self) -> "Landscape":
        """For another search. It shares only what does not depend on the order of the questions."""
        land = copy(self)
        land.points, land._decided = {}, {}
        return land

    def point(self, branch: str, alpha: float, count: int) -> FixedPoint:
        if (branch, alpha, count) not in self.points:
            self.points[branch, alpha, count] = (
                neighbours.absent(self._known(branch, self.count), alpha, count)
                or neighbours.continued(self._known(branch, count), alpha)
                or self._searched(branch, alpha, count)
            )
        return self.points[branch, alpha, count]

    def _searched(self, branch: str, alpha: float, count: int) -> FixedPoint:
        first = self.point(branch, alpha, self.count) if count > self.count else None
        if first and first.status != "absent":
            return follow(first, count)
        return self._find(alpha, self.system, branch, count)

    def _known(self, branch: str, count: int) -> list[FixedPoint]:
        own = (point for (b, _, n), point in self.points.items() if (b, n) == (branch, count))
        return sorted(own, key=lambda point: point.alpha)

    def decided(self, branch: str, alpha: float) -> FixedPoint:
        """Absent exactly where `solve` has it so."""
        if (branch, alpha) not in self._decided:
            self._decided[branch, alpha] = sketch(self.point(branch, alpha, self.count))
        return self._decided[branch, alpha]

    def best(self, branches: Sequence[str], alpha: float, count: int) -> FixedPoint | None:
        """The lowest of those branches that exist."""
        known = {branch: self._known(branch, self.count) for branch in branches}
        rivals = [
            branch
            for branch in branches
            if not any(
                neighbours.is_outrun(known[branch], known[other], alpha)
                and self.point(other, alpha, count).status != "absent"
                for other in branches
            )
        ]
        points = [p for b in rivals if (p := self.point(b, alpha, count)).status != "absent"]
        return (
            points[lowest(np.array([p.values["train_loss"] for p in points]))] if points else None
        )

    def scan(self, marks: Sequence[float | None]) -> list[dict[str, Any]]:
        """Every branch at the rungs that were visited, and at the `marks` that exist."""
        visited = {alpha for _, alpha, _ in self.points if alpha in self.rungs}
        alphas = sorted(visited | {mark for mark in marks if mark is not None})
        return [self.row(branch, alpha) for alpha in alphas for branch in self.all]

    def row(self, branch: str, alpha: float) -> dict[str, Any]:
        """An absent branch has no numbers."""
        point = self.decided(branch, alpha)
        values = {name: point.values.get(name) for name in self.system.reported}
        return {"alpha": alpha, "branch": branch, "status": point.status, **values}


def read(point: FixedPoint, name: str, errors: bool) -> Reading:
    """One of a fixed point's values; by scramble as well if `errors`."""
    replicas = with_errors(point).replicas[name] if errors else np.empty(0)
    return Reading(point.values[name], replicas, (point,))


def read_growth(point: FixedPoint | None, names: Sequence[str], errors: bool) -> Reading | None:
    """The largest growth factor of these overlaps, minus 1, where it is defined."""
    if point is None or not names:
        return None
    values = []
    for saddle, nodes in [(point.saddle, point.own_nodes), *(by_scramble(point) if errors else [])]:
        factors = growth(point.alpha, point.system, saddle.state, nodes)
        values.append(max(factors.get(name, -np.inf) for name in names) - 1)
    return Reading(values[0], np.nan_to_num(values[1:], nan=-1.0, neginf=-1.0), (point,))


def negated(reading: Reading | None) -> Reading | None:
    return reading and Reading(-reading.value, -reading.replicas, reading.points)


def positive(reading: Reading | None) -> bool:
    return reading is not None and reading.value > 0
