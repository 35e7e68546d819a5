"""A fixed point as its row of theory.csv."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from attnphase.model.estimate import SCRAMBLES, is_precise
from attnphase.theory.find import FixedPoint
from attnphase.theory.row import ALL, Diagnostics
from attnphase.theory.solve import solve, solve_all
from attnphase.theory.stability import growth, replicon
from attnphase.theory.system import System

Row = dict[str, Any]


def row_at(alpha: float, system: System, branch: str) -> Row:
    """For `ALL`, the row of each fixed point is in `points`."""
    if not system.is_supported:
        return {"status": "unsupported"}
    if branch != ALL:
        return describe(solve(alpha, system, branch))
    rows, seen = [], Counter[str]()
    for point in solve_all(alpha, system):
        seen[point.branch] += 1
        name = point.branch + (f" #{seen[point.branch]}" if seen[point.branch] > 1 else "")
        rows.append({"branch": name, **describe(point)})
    return {"status": "solved" if rows else "failed", "points": rows}


def describe(point: FixedPoint, brief: bool = False) -> Row:
    """A `brief` row leaves out whatever costs as much as the solve."""
    if point.status == "absent":
        return {"status": point.status, "nodes": point.count}
    alpha, system, state = point.alpha, point.system, point.saddle.state
    few = replace(point, count=min(point.count, system.counts.first)).nodes
    each = [replicon(alpha, system, state, few.scramble(k)) for k in range(SCRAMBLES)]
    smooth, two_minima = np.transpose(each)
    diagnostics = Diagnostics(
        V=float(np.diag(np.linalg.inv(state.W)).mean()) if state.rank > 0 else None,
        active_rank=state.rank,
        residual=point.saddle.residual,
        quadrature_error=float(np.max(list(point.relative_errors.values()))),
        nodes=point.count,
        replicon=float(np.median(smooth)),  # one node beside a fold would set a mean
        two_minima_share=float(two_minima.mean()),
        inner_jumps=bool(two_minima.any()),
    )
    values = {name: point.values[name] for name in system.reported}
    errors = {f"{name}_err": point.errors[name] for name in system.reported}
    factors = growth(alpha, system, state, point.own_nodes)
    if state.rank == 0:  # what one round does to the q of a small column
        diagnostics["replicon"] = factors["columns"] ** 2
    remarks = system.remarks(alpha, point.branch, state, factors, None if brief else few)
    is_rough = point.status == "converged" and not is_precise(1, diagnostics["quadrature_error"])
    return {
        "status": "not_converged" if is_rough else point.status,
        **values,
        **errors,
        **diagnostics,
        **remarks,
    }
