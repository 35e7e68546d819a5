"""One branch at one α: find it, refine it until its error is small, and say what was found."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.heads import by_head
from attnphase.model.task import Task
from attnphase.theory import equations as eq
from attnphase.theory.branches import OVERLAPS, WEAK, below, has_left, is_supported, without
from attnphase.theory.nodes import SCRAMBLES, Nodes, make_nodes
from attnphase.theory.row import TheoryRow
from attnphase.theory.saddle import Saddle, descend
from attnphase.theory.stability import growth, replicon
from attnphase.theory.starts import starts
from attnphase.theory.state import State
from attnphase.theory.turning import split_growth

RESIDUAL = 2e-3  # `converged` needs an undamped residual below this
# Nodes are added until the relative standard errors are below these.
TARGETS = {"q": 2.5e-3, "m": 2.5e-3, "theta": 2.5e-3, "train_loss": 8e-4, "test_error": 8e-4}
CONVERGENCE = 0.7  # the quadrature error falls as nodes^−0.7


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
    marginal: bool = False  # so near its onset that more nodes could change `absent`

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


def more_nodes(count: int, excess: float, at_most: int) -> int:
    """Enough nodes to cut the error by the factor `excess`: 2 to `at_most` times as many."""
    doublings = np.ceil(np.log2(max(excess, 1)) / CONVERGENCE)
    return count * int(np.clip(2**doublings, 2, at_most))


def solve(alpha: float, task: Task, branch: str) -> FixedPoint:
    """The branch, on as many nodes as its error estimate asks for."""
    _, count, most = node_counts(task)
    point = find(alpha, task, branch, count)
    if np.trace(point.saddle.state.q(task)) > 2:  # the softmax is a step: each node is slow
        most = 2 * count
    if point.status == "absent" and point.marginal:
        point = find(alpha, task, branch, most // 2)
    while point.status != "absent":
        point = with_errors(point)
        errors, values = point.errors, point.values
        excess = max(error / TARGETS[k] for k, error in point.relative_errors.items())
        hopeless = point.saddle.residual > 0.1 and point.count > count  # more nodes did not help
        if point.count >= most or hopeless or (excess <= 1 and point.status == "converged"):
            if any(values[name] < 2 * errors[name] for name in OVERLAPS[branch]):
                return replace(point, status="absent", values={}, replicas={})
            break
        point = follow(point, alpha, min(most, more_nodes(point.count, excess, at_most=8)))
    return point


def find(alpha: float, task: Task, branch: str, count: int) -> FixedPoint:
    """The branch on `count` nodes, from informed starts, without an error estimate."""
    coarse, ends = min(count, node_counts(task)[0]), []
    groups = starts(alpha, task, branch)
    if not groups:
        return FixedPoint(alpha, task, branch, "absent", count, Saddle(_any_state(task)))
    for group in groups:
        found = [_settle(alpha, task, branch, Saddle(x), coarse, tolerance=3e-3) for x in group]
        best = min(found, key=_rank)
        absent = best.status == "absent"
        ends.append(_confirm(replace(best, count=count)) if absent else follow(best, alpha, count))
    return min(ends, key=_rank)


def _rank(point: FixedPoint) -> tuple[bool, float]:
    return point.status == "absent", point.saddle.loss


def _any_state(task: Task) -> State:
    return starts(1, task, "neither")[0][0]


def follow(point: FixedPoint, alpha: float, count: int) -> FixedPoint:
    """Continue a fixed point to a nearby α, or to other nodes."""
    return _confirm(_settle(alpha, point.task, point.branch, point.saddle, count))


def _confirm(point: FixedPoint) -> FixedPoint:
    """Decide on a weak overlap by whether it would grow from zero.

    Near an onset the potential is so flat that descent can stall short of zero, or miss the
    branch. The growth factor is far less noisy.
    """
    alpha, task, state = point.alpha, point.task, point.saddle.state
    weak = below(WEAK, task, state, point.branch)
    if not weak or state.rank == 0:
        return point
    flat = descend(alpha, task, Saddle(without(weak, state)), point.nodes, tolerance=3e-3).state
    if flat.rank < state.rank:  # the overlap holds a column up, and there is nothing to grow from
        return point
    factors = growth(alpha, task, flat, point.nodes)
    factor = min(factors[name] for name in weak)
    if factor < 1:
        point = replace(point, status="absent", values={})
    elif point.status == "absent":
        firsts = [Saddle(group[0]) for group in starts(alpha, task, point.branch)]
        point = min((_settle(alpha, task, point.branch, x, point.count) for x in firsts), key=_rank)
    return replace(point, marginal=factor > 0.97)


def by_scramble(point: FixedPoint) -> list[tuple[Saddle, Nodes]]:
    """Solve again on each independent scramble: their scatter is the quadrature error."""
    rules = [point.nodes.scramble(k) for k in range(SCRAMBLES)]
    return [(descend(point.alpha, point.task, point.saddle, nodes, 2e-3), nodes) for nodes in rules]


def with_errors(point: FixedPoint) -> FixedPoint:
    rows = [_observe(point.task, saddle, nodes) for saddle, nodes in by_scramble(point)]
    return replace(point, replicas={k: np.array([row[k] for row in rows]) for k in TARGETS})


def describe(point: FixedPoint) -> TheoryRow:
    if point.status == "absent":
        return TheoryRow(status=point.status, nodes=point.count)
    alpha, task, state = point.alpha, point.task, point.saddle.state
    values, errors = point.values, point.errors
    few = replace(point, count=min(point.count, node_counts(task)[1])).nodes
    smooth, two_minima = replicon(alpha, task, state, few)
    row = TheoryRow(
        status=point.status,
        q=values["q"],
        m=values["m"],
        theta=values["theta"],
        train_loss=values["train_loss"],
        test_error=values["test_error"],
        q_err=errors["q"],
        m_err=errors["m"],
        theta_err=errors["theta"],
        train_loss_err=errors["train_loss"],
        test_error_err=errors["test_error"],
        V=float(np.diag(np.linalg.inv(state.W)).mean()) if state.rank > 0 else None,
        active_rank=state.rank,
        residual=point.saddle.residual,
        quadrature_error=max(point.relative_errors.values()),
        nodes=point.count,
        replicon=smooth,
        two_minima_share=two_minima,
        inner_jumps=two_minima > 0,
    )
    factors = growth(alpha, task, state, point.nodes)
    if "theta" not in OVERLAPS[point.branch]:
        row["theta_growth"] = factors["theta"]
    if "m" not in OVERLAPS[point.branch]:
        row["m_growth"] = factors["m"]
    if task.heads > 1 and len(OVERLAPS[point.branch]) == 2:
        row["split_growth"] = split_growth(alpha, task, state, few)
    return cast(TheoryRow, row | by_head(*state.in_columns(task), task.heads))


def row_at(alpha: float, task: Task, branch: str) -> TheoryRow:
    """The branch's row of theory.csv."""
    if not is_supported(task):
        return TheoryRow(status="unsupported")
    return describe(solve(alpha, task, branch))


def _settle(
    alpha: float, task: Task, branch: str, start: Saddle, count: int, tolerance: float = 5e-4
) -> FixedPoint:
    def give_up(state: State) -> bool:
        return has_left(task, state, branch)

    nodes = _nodes(task, count, branch)
    saddle = descend(alpha, task, start, nodes, tolerance, give_up)
    if saddle.residual > max(RESIDUAL, 5 * tolerance) and not give_up(saddle.state):
        # Curvatures learnt elsewhere, or across a kink, can stop the descent early.
        saddle = descend(alpha, task, Saddle(saddle.state), nodes, tolerance / 5, give_up)
    if give_up(saddle.state):
        return FixedPoint(alpha, task, branch, "absent", count, saddle)
    status = "converged" if saddle.residual <= RESIDUAL else "not_converged"
    return FixedPoint(alpha, task, branch, status, count, saddle, _observe(task, saddle, nodes))


def _nodes(task: Task, count: int, branch: str) -> Nodes:
    return make_nodes(task, count, len(OVERLAPS[branch]) == 2)


def _observe(task: Task, saddle: Saddle, nodes: Nodes) -> dict[str, float]:
    error = eq.test_error(task, saddle.state, nodes)
    return saddle.state.overlaps(task) | {"train_loss": saddle.loss, "test_error": error}
