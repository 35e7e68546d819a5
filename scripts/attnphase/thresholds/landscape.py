"""The branches of one task as functions of α, solved on demand and remembered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.branches import OVERLAPS, default_branches
from attnphase.theory.find import FixedPoint, by_scramble, find, follow, node_counts, with_errors
from attnphase.theory.solve import sketch
from attnphase.theory.stability import growth
from attnphase.thresholds.rows import ScanPoint

RUNGS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.4, 2.0, 3.0, 4.5, 7.0, 10.0, 14.0, 20.0)


class Reading(NamedTuple):
    """A quantity whose zero is a threshold: its value, its value by scramble, and its source."""

    value: float
    replicas: Array
    points: tuple[FixedPoint, ...]


class Landscape:
    """All branches of `task`, up to `alpha_max`."""

    def __init__(self, task: Task, alpha_max: float = 20.0) -> None:
        self.task = task
        _, self.count, self.most = node_counts(task)
        ladder = [*RUNGS, *(RUNGS[-1] * 1.5 ** np.arange(1, 30))]
        self.rungs = [float(alpha) for alpha in ladder if alpha < alpha_max] + [alpha_max]
        self.all = default_branches(task.student_rank, task.heads)
        self.with_theta = [b for b in self.all if "theta" in OVERLAPS[b]]
        self.without_theta = [b for b in self.all if b not in self.with_theta]
        self.points: dict[tuple[str, float, int], FixedPoint] = {}
        self._decided: dict[tuple[str, float], FixedPoint] = {}

    def point(self, branch: str, alpha: float, count: int) -> FixedPoint:
        """As `solve` has it on its way. It does not depend on what was asked before."""
        if (branch, alpha, count) not in self.points:
            first = self.point(branch, alpha, self.count) if count > self.count else None
            self.points[branch, alpha, count] = (
                follow(first, count)
                if first and first.status != "absent"
                else find(alpha, self.task, branch, count)
            )
        return self.points[branch, alpha, count]

    def decided(self, branch: str, alpha: float) -> FixedPoint:
        """Absent exactly where `solve` has it so."""
        if (branch, alpha) not in self._decided:
            self._decided[branch, alpha] = sketch(self.point(branch, alpha, self.count))
        return self._decided[branch, alpha]

    def best(self, branches: Sequence[str], alpha: float, count: int) -> FixedPoint | None:
        """The lowest of those branches that exist."""
        points = [p for b in branches if (p := self.point(b, alpha, count)).status != "absent"]
        return min(points, key=lambda p: p.values["train_loss"], default=None)

    def onset(self, alpha: float, count: int, errors: bool) -> Reading | None:
        """How fast θ grows out of `neither`."""
        return read_growth(self.point("neither", alpha, count), "theta", errors)

    def scan(self, marks: Sequence[float | None]) -> list[ScanPoint]:
        """Every branch at the rungs that were visited, and at the `marks` that exist."""
        visited = {alpha for _, alpha, _ in self.points if alpha in self.rungs}
        alphas = sorted(visited | {mark for mark in marks if mark is not None})
        return [self.row(branch, alpha) for alpha in alphas for branch in self.all]

    def row(self, branch: str, alpha: float) -> ScanPoint:
        point = self.decided(branch, alpha)
        return ScanPoint(
            alpha=alpha,
            branch=branch,
            status=point.status,
            q=point.values.get("q"),
            m=point.values.get("m"),
            theta=point.values.get("theta"),
            train_loss=point.values.get("train_loss"),
            test_error=point.values.get("test_error"),
        )


def read(point: FixedPoint, name: str, errors: bool) -> Reading:
    """One of a fixed point's values; by scramble as well if `errors`."""
    replicas = with_errors(point).replicas[name] if errors else np.empty(0)
    return Reading(point.values[name], replicas, (point,))


def read_growth(point: FixedPoint | None, name: str, errors: bool) -> Reading | None:
    """The growth factor of `name` minus 1, where it is defined."""
    if point is None or point.saddle.state.rank == 0:
        return None
    solved = [(point.saddle, point.nodes), *(by_scramble(point) if errors else [])]
    values = [growth(point.alpha, point.task, s.state, nodes)[name] - 1 for s, nodes in solved]
    return Reading(values[0], np.nan_to_num(values[1:], nan=-1.0), (point,))


def read_decay(point: FixedPoint | None, name: str, errors: bool) -> Reading | None:
    """1 minus the growth factor."""
    grows = read_growth(point, name, errors)
    return None if grows is None else Reading(-grows.value, -grows.replicas, grows.points)


def positive(reading: Reading | None) -> bool:
    return reading is not None and reading.value > 0
