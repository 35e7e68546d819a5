"""A fixed point as its row of theory.csv."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from attnphase import progress
from attnphase.model.description import nonzero
from attnphase.model.estimate import SCRAMBLES, is_precise
from attnphase.theory.diagram import Diagram
from attnphase.theory.matrices import matrices
from attnphase.theory.point import FixedPoint
from attnphase.theory.row import ALL, Diagnostics
from attnphase.theory.solve import at_ridge, minima, refined
from attnphase.theory.stability import replicon
from attnphase.theory.system import VANISHING

Row = dict[str, Any]
KINKED = 0.02  # the largest share of the minima that may sit on a kink which was not rounded
FLAT = 1e-3  # a stiffness, against the usual one, that stands for none
GROWING = 0.02  # the share by which q grows, as λ falls to a third, if it has no limit


def row_at(diagram: Diagram, alpha: float, branch: str) -> Row:
    """Of the branch's lowest minimum. For `ALL`, the row of each fixed point is in `points`."""
    if not diagram.system.is_supported:
        return {"status": diagram.system.without_theory}
    if branch != ALL:
        curves = minima(diagram, branch, alpha)
        return describe(refined(diagram, curves[0], alpha)) if curves else {"status": "absent"}
    rows = rows_at(diagram, alpha, diagram.branches)
    return {"status": "solved" if rows else diagram.without_minimum, "points": rows}


def rows_at(diagram: Diagram, alpha: float, branches: Sequence[str]) -> list[Row]:
    """One for each minimum of these branches."""
    rows = []
    for name in progress.over(branches):
        points = (refined(diagram, curve, alpha) for curve in minima(diagram, name, alpha))
        for k, point in enumerate(x for x in points if x.status != "absent"):
            rows.append({"branch": f"{name} #{k + 1}" if k else name, **describe(point)})
    return rows


def describe(point: FixedPoint, is_brief: bool = False) -> Row:
    """A brief row leaves out whatever costs as much as the solve."""
    if point.status == "absent":
        return {"status": point.status, "nodes": point.count}
    if point.status == "diverged" or _diverges(point):
        return {"status": "diverged", "nodes": point.count}
    alpha, system, state, inner = point.alpha, point.system, point.state, point.inner
    diagnostics = Diagnostics(
        V=float(np.diag(state.V).mean()) if state.rank else None,
        active_rank=state.rank,
        residual=point.solution.residual,
        quadrature_error=float(np.max(list(point.relative_errors.values()))),
        nodes=point.count,
        replicon=_replicon(point),
        two_minima_share=float(inner.nodes.weights[inner.split].sum()),
        inner_jumps=bool(len(inner.split)),
    )
    # An overlap is left out: at its onset it is small, and so is its error beside q.
    is_met = all(is_precise(1, point.relative_errors[x]) for x in ("q", "train_loss", "test_error"))
    status = point.status if is_met else "not_converged"
    status = "kinked" if state.rank and inner.kinked_share() > KINKED else status
    status = "not_converged" if _is_flat(point) else status
    values = {name: point.values[name] for name in system.description.values}
    errors = {f"{name}_err": point.errors[name] for name in system.description.values}
    remarks = system.remarks(alpha, point.branch, state, point.growth, is_brief)
    if system.task.l1:
        shares, own = (nonzero(system.model, x) for x in point.nonzero)
        values, errors = values | shares, errors | {f"{name}_err": x for name, x in own.items()}
    whole = {} if is_brief else {"matrices": matrices(point)}
    return {"status": status, **values, **errors, **diagnostics, **remarks, **whole}


def _is_flat(point: FixedPoint) -> bool:
    """Whether a held norm is more than it takes to fit every sentence. Then many students do."""
    system, J = point.system, point.solution.jacobian[:, :-1]
    if not system.task.norm:
        return False
    is_free = np.trace(point.state.V) * system.ridge / system.sigma**2 > VANISHING / FLAT
    return bool(is_free and np.linalg.svd(J)[1].min() < FLAT)


def _diverges(point: FixedPoint) -> bool:
    """Without a ridge: whether the small one in its place is what holds the weights.

    It then pulls harder than the L1 penalty does, and the weights grow as it shrinks.
    """
    system, size = point.system, np.trace(point.state.q)
    if system.task.ridge or system.task.norm:
        return False
    if system.ridge * size**0.5 / system.sigma <= system.task.l1:
        return False
    other = np.trace(at_ridge(point, 3 * system.ridge, point.count).state.q)
    return bool(size > (1 + GROWING) * other + 1e-6 * system.proximal.field**2)


def _replicon(point: FixedPoint) -> float:
    """The median, since one node beside a fold would set a mean."""
    if not point.state.rank:  # what one round does to the q of a small column
        return point.growth["columns"] ** 2
    scrambles = map(point.inner.scramble, range(SCRAMBLES))
    return float(
        np.median([replicon(point.alpha, point.system, point.state, x) for x in scrambles])
    )
