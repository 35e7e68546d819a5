"""One branch at one α, on a given number of nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory import equations as eq
from attnphase.theory.branches import FAINT, OVERLAPS, below, has_left, without
from attnphase.theory.nodes import SCRAMBLES, Nodes, make_nodes
from attnphase.theory.saddle import Saddle, descend
from attnphase.theory.stability import growth
from attnphase.theory.starts import starts
from attnphase.theory.state import State
from attnphase.theory.weak import WEAK, nudged, weak_overlaps

RESIDUAL = 2e-3  # `converged` needs an undamped residual below this


@dataclass(frozen=True)
class FixedPoint:
    """A branch at one α. `values` is empty if it is absent; `replicas` has them by scramble."""

    alpha: float
    task: Task
    branch: str
    status: str
    count: int
    saddle: Saddle
    values: dict[str, float] = field(default_factory=dict)
    replicas: dict[str, Array] = field(default_factory=dict)
    odds: float | None = None  # of `odds_of`, if they are known

    @property
    def nodes(self) -> Nodes:
        return _nodes(self.task, self.count, self.branch)

    @property
    def errors(self) -> dict[str, float]:
        return {name: standard_error(values) for name, values in self.replicas.items()}

    @property
    def relative_errors(self) -> dict[str, float]:
        """Zero for a value that is exactly zero."""
        return {
            k: e / self.values[k] if self.values[k] > 0 else 0.0 for k, e in self.errors.items()
        }


def standard_error(replicas: Array) -> float:
    return float(np.std(replicas, ddof=1) / np.sqrt(len(replicas)))


def node_counts(task: Task) -> tuple[int, int, int]:
    """Nodes for the search, for the first answer, and at most: fewer where each costs more."""
    size = task.L * task.R
    if size == 2:
        return 2**11, 2**14, 2**18 if task.student.is_softmax else 2**17
    if size <= 4:
        return 2**10, 2**13, 2**16
    return (2**9, 2**12, 2**14) if size <= 9 else (2**8, 2**11, 2**12)


def find(alpha: float, task: Task, branch: str, count: int) -> FixedPoint:
    """The branch on `count` nodes, from informed starts, without an error estimate."""
    coarse, ends = min(count, node_counts(task)[0]), []
    groups = starts(alpha, task, branch)
    if not groups:
        return FixedPoint(alpha, task, branch, "absent", count, Saddle(_any_state(task)))
    for group in groups:
        found = [descended(alpha, task, branch, Saddle(x), coarse, tolerance=3e-3) for x in group]
        best = min(found, key=_rank)
        absent = best.status == "absent"
        ends.append(revived(replace(best, count=count)) if absent else follow(best, count))
    return min(ends, key=_rank)


def _rank(point: FixedPoint) -> tuple[bool, float]:
    return point.status == "absent", point.saddle.loss


def _any_state(task: Task) -> State:
    return starts(1, task, "neither")[0][0]


def follow(point: FixedPoint, count: int) -> FixedPoint:
    """Continue a fixed point to other nodes."""
    moved = descended(point.alpha, point.task, point.branch, point.saddle, count)
    return revived(moved) if moved.status == "absent" else moved


def revived(lost: FixedPoint, odds: float | None = None) -> FixedPoint:
    """Seek a lost branch again on its nodes, if its overlap would grow from zero."""
    odds = odds_of(lost) if odds is None else odds
    if odds > 0:
        state = nudged(lost.task, lost.saddle.state)
        start = Saddle(state, weak=weak_overlaps(lost.task, state))
        lost = descended(lost.alpha, lost.task, lost.branch, start, lost.count)
    return replace(lost, odds=odds)


def odds_of(point: FixedPoint) -> float:
    """By how many standard errors the growth factor of a weak or lost overlap, at zero, exceeds 1.

    It is −∞ if there is no such overlap, or nothing for it to grow out of.
    """
    alpha, task, state = point.alpha, point.task, point.saddle.state
    if state.rank == 0:
        return -np.inf
    weak = below(FAINT, task, state, point.branch) or list(point.saddle.weak)
    if not weak:
        return -np.inf
    start = Saddle(without(weak, state), weak=tuple(x for x in point.saddle.weak if x not in weak))
    flat = descend(alpha, task, start, point.nodes, tolerance=1e-3).state
    if flat.rank < state.rank:
        return -np.inf
    each = [growth(alpha, task, flat, point.nodes.scramble(k)) for k in range(SCRAMBLES)]
    factors = [np.array([own[name] for own in each]) for name in weak]
    return min(float(x.mean() - 1) / (standard_error(x) + 1e-12) for x in factors)


def by_scramble(point: FixedPoint) -> list[tuple[Saddle, Nodes]]:
    """Solve again on each independent scramble: their scatter is the quadrature error."""
    rules = [point.nodes.scramble(k) for k in range(SCRAMBLES)]
    return [(descend(point.alpha, point.task, point.saddle, nodes, 2e-3), nodes) for nodes in rules]


def with_errors(point: FixedPoint) -> FixedPoint:
    if point.replicas or point.status == "absent":
        return point
    rows = [_observe(point.task, saddle, nodes) for saddle, nodes in by_scramble(point)]
    return replace(point, replicas={k: np.array([row[k] for row in rows]) for k in rows[0]})


def descended(
    alpha: float, task: Task, branch: str, start: Saddle, count: int, tolerance: float = 5e-4
) -> FixedPoint:
    def give_up(state: State) -> bool:
        return has_left(task, state, branch)

    progress.doing(f"solving the {branch} branch at α = {alpha:.4g} on {count:,} nodes")
    nodes = _nodes(task, count, branch)
    saddle = _descend_by_strength(alpha, task, start, nodes, tolerance, give_up)
    if saddle.residual > max(RESIDUAL, 5 * tolerance) and not give_up(saddle.state):
        # Curvatures learnt elsewhere, or across a kink, can stop the descent early.
        afresh = Saddle(saddle.state, weak=saddle.weak)
        saddle = descend(alpha, task, afresh, nodes, tolerance / 5, give_up)
    if give_up(saddle.state):
        return FixedPoint(alpha, task, branch, "absent", count, saddle)
    status = "converged" if saddle.residual <= RESIDUAL else "not_converged"
    return FixedPoint(alpha, task, branch, status, count, saddle, _observe(task, saddle, nodes))


def _descend_by_strength(
    alpha: float,
    task: Task,
    saddle: Saddle,
    nodes: Nodes,
    tolerance: float,
    give_up: Callable[[State], bool],
) -> Saddle:
    """Change the quadrature of an overlap when it turns weak, or grows well out of being so."""

    def suited(state: State) -> tuple[str, ...]:
        weak, nearly = (weak_overlaps(task, state, bound) for bound in (WEAK, 1.5 * WEAK))
        return tuple(name for name in nearly if name in (*weak, *saddle.weak))

    def stop(state: State) -> bool:
        return give_up(state) or suited(state) != saddle.weak

    for _ in range(3):
        saddle = descend(alpha, task, saddle, nodes, tolerance, stop)
        if give_up(saddle.state) or suited(saddle.state) == saddle.weak:
            return saddle
        saddle = replace(saddle, weak=suited(saddle.state), learnt=False)
    return descend(alpha, task, saddle, nodes, tolerance, give_up)


def _nodes(task: Task, count: int, branch: str) -> Nodes:
    return make_nodes(task, count, len(OVERLAPS[branch]) == 2)


def _observe(task: Task, saddle: Saddle, nodes: Nodes) -> dict[str, float]:
    error = eq.test_error(task, saddle.state, nodes)
    return saddle.state.overlaps(task) | {"train_loss": saddle.loss, "test_error": error}
