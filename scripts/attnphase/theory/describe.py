"""A fixed point as its row of theory.csv."""

from dataclasses import replace
from typing import cast

import numpy as np

from attnphase.model.heads import by_head
from attnphase.model.task import Task
from attnphase.theory.branches import OVERLAPS, is_supported
from attnphase.theory.find import FixedPoint, node_counts
from attnphase.theory.nodes import SCRAMBLES
from attnphase.theory.row import TheoryRow
from attnphase.theory.solve import solve
from attnphase.theory.stability import growth, replicon
from attnphase.theory.turning import split_growth


def row_at(alpha: float, task: Task, branch: str) -> TheoryRow:
    if not is_supported(task):
        return TheoryRow(status="unsupported")
    return describe(solve(alpha, task, branch))


def describe(point: FixedPoint, turned: bool = True) -> TheoryRow:
    """Unless heads are `turned`, which costs as much as the solve, there is no `split_growth`."""
    if point.status == "absent":
        return TheoryRow(status=point.status, nodes=point.count)
    alpha, task, state = point.alpha, point.task, point.saddle.state
    values, errors = point.values, point.errors
    few = replace(point, count=min(point.count, node_counts(task)[1])).nodes
    each = [replicon(alpha, task, state, few.scramble(k)) for k in range(SCRAMBLES)]
    smooth, two_minima = np.transpose(each)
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
        replicon=float(np.median(smooth)),  # one node beside a fold would set a mean
        two_minima_share=float(two_minima.mean()),
        inner_jumps=bool(two_minima.any()),
    )
    factors = growth(alpha, task, state, point.nodes)
    if "theta" not in OVERLAPS[point.branch]:
        row["theta_growth"] = factors["theta"]
    if "m" not in OVERLAPS[point.branch]:
        row["m_growth"] = factors["m"]
    if turned and task.heads > 1 and len(OVERLAPS[point.branch]) == 2:
        row["split_growth"] = split_growth(alpha, task, state, few)
    return cast(TheoryRow, row | by_head(*state.in_columns(task), task.heads))
