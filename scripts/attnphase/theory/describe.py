"""The rows of theory.csv, each of which describes one fixed point with its errors and status.

A minimum of a branch is stable among the states that have the branch's symmetries. It is still a
saddle of the risk if a perturbation that breaks them grows. A system's `description` names the
columns of the table, such as those of the growth factors.
"""

from typing import Any

import numpy as np

from attnphase import progress
from attnphase.model.description import nonzero_columns
from attnphase.model.earlier import earlier_of
from attnphase.model.estimate import SCRAMBLES, is_precise, standard_error
from attnphase.theory import reasons
from attnphase.theory.chain import stage_record
from attnphase.theory.diagram import Diagram
from attnphase.theory.matrices import matrices
from attnphase.theory.point import FixedPoint
from attnphase.theory.refine import distinct, minima, refined
from attnphase.theory.ridgeless import without_ridge
from attnphase.theory.row import ALL, Diagnostics
from attnphase.theory.stability import replicon
from attnphase.theory.stage import stages_before
from attnphase.theory.system import VANISHING_RIDGE
from attnphase.theory.thresholds.reading import candidates
from attnphase.theory.verdicts import is_clear_saddle, lowest_row

Row = dict[str, Any]
MOST_ON_KINK = 0.02  # the largest fraction of proximal minima that may sit on an unrounded kink
FLAT = 1e-3  # a curvature below this fraction of the typical one counts as zero
DOUBTFUL_GROWTH = 2.0  # a growth factor between 1 and this gets a standard error


def row_at(diagram: Diagram, alpha: float, branch: str) -> Row:
    """Return the row of the branch's lowest minimum at α, or a status and a reason if it has none.

    If the branch is `ALL`, the result lists the row of every fixed point under the key `points`.
    """
    if obstacle := diagram.system.why_unsolvable:
        return _row_without_numbers(*obstacle)
    if branch == ALL:
        rows = rows_at(diagram, alpha)
        return {"status": "solved" if rows else diagram.status_without_minimum, "points": rows}
    curves = minima(diagram, branch, alpha)
    if not curves:
        return _row_without_numbers("absent")
    return fixed_point_row(refined(diagram, curves[0], alpha))


def rows_at(diagram: Diagram, alpha: float, only_candidates: bool = False) -> list[Row]:
    """List a row for each minimum of every branch at α.

    With `only_candidates`, branches that cannot be the global minimum are left out. A saddle has a
    minimum below it. So while the lowest row is a saddle, the search goes on from there, until it
    finds no new curve.
    """
    description = diagram.system.description
    while True:
        may_be_lowest = {curve.branch for curve in candidates(diagram, diagram.branches, alpha)}
        branches = [x for x in diagram.branches if x in may_be_lowest or not only_candidates]
        rows, points = [], []
        for branch in progress.over(branches):
            for name, point in named_points(diagram, branch, alpha).items():
                rows.append({"branch": name, **fixed_point_row(point)})
                points.append(point)
        lowest = lowest_row(rows, description)
        if lowest is None or not is_clear_saddle(rows[lowest], description):
            return rows
        if not diagram.search_below(points[lowest]):
            return rows


def named_points(diagram: Diagram, branch: str, alpha: float) -> dict[str, FixedPoint]:
    """Return the branch's refined minima at α, from the lowest up, by their names in the tables.

    The first has the branch's name. The others are called "branch #2", "branch #3" and so on.
    """
    points = distinct(refined(diagram, curve, alpha) for curve in minima(diagram, branch, alpha))
    return {f"{branch} #{k + 1}" if k else branch: point for k, point in enumerate(points)}


def point_of(diagram: Diagram, alpha: float, name: str) -> FixedPoint:
    """Return the fixed point behind the row at α whose `branch` column is `name`.

    The row must have numbers. If the task has no ridge, the point is that of the limit λ → 0.
    """
    branch = name.partition(" #")[0]
    point = named_points(diagram, branch, alpha)[name]
    # If that limit diverges, the point at the solver's tiny ridge stands in for it.
    return without_ridge(point) or point


def fixed_point_row(point: FixedPoint, is_brief: bool = False) -> Row:
    """Return a fixed point's row: its status, its values with their errors, and its diagnostics.

    If the task has no ridge, the row is that of the limit λ → 0. A brief row leaves out the
    matrices, and the columns that cost as much as the solve.
    """
    limit = without_ridge(point)
    if not limit:
        return _row_without_numbers("diverged", reasons.NO_LIMIT) | {"nodes": point.count}
    point = limit
    if point.status in ("absent", "diverged"):
        return _row_without_numbers(point.status) | {"nodes": point.count}

    system = point.system
    diagnostics = _diagnostics(point)
    # These are the model's further columns, such as its growth factors.
    remarks = system.remarks(point, is_brief)
    if not is_brief and (growth_error := _growth_error(point, remarks)) is not None:
        diagnostics["growth_err"] = growth_error
    values = {name: point.values[name] for name in system.description.values}
    errors = {name: point.errors[name] for name in system.description.values}
    for name, effect in point.ridge_effects.items():
        errors[name] = float(np.hypot(errors[name], effect))
    for name in _unresolved_from_zero(point):
        errors[name] = max(errors[name], abs(values[name]))
    if system.task.norm and not system.task.ridge:  # the solver's tiny ridge has added a constant
        values["train_loss"] -= system.ridge * system.R * system.task.norm / 2
    point.confirm()

    infinite_scalars = system.infinite_columns(point.state)
    values |= infinite_scalars
    errors |= dict.fromkeys(infinite_scalars, 0.0)
    if system.task.l1:  # add the fraction of each column's weights that are not zero
        fractions, fraction_errors = point.nonzero
        values |= nonzero_columns(system.model, fractions)
        errors |= nonzero_columns(system.model, fraction_errors)
    errors = {f"{name}_err": error for name, error in errors.items()}
    solution = {} if is_brief else {"matrices": matrices(point) | {"stage": stage_record(point)}}
    return {**_status(point), **values, **errors, **diagnostics, **remarks, **solution}


def _diagnostics(point: FixedPoint) -> Diagnostics:
    """Return the columns that say how far to trust a fixed point, except for `growth_err`.

    That one is costly, and is added only where it matters. The replicon is a median over the
    scrambles, and in a chain it is the largest among this fit and the earlier ones.
    """
    system, state = point.system, point.state
    nodes, two_minima_nodes = point.minima.nodes, point.minima.two_minima_nodes
    return Diagnostics(
        V=float(np.diag(state.V).mean()) if state.rank else None,
        active_rank=state.rank,
        residual=point.solution.residual,
        quadrature_error=float(np.max(list(point.relative_errors.values()))),
        nodes=len(nodes.weights),
        replicon=max([_median_replicon(point), *(x.replicon for x in stages_before(system.model))]),
        # This is a fraction of the training sentences, since `alpha_weights` sum to α.
        two_minima_share=float(
            nodes.alpha_weights(point.alpha)[two_minima_nodes].sum() / point.alpha
        ),
        inner_jumps=bool(len(two_minima_nodes)),
    )


def _growth_error(point: FixedPoint, remarks: Row) -> float | None:
    """Return the standard error of the largest growth factor, if that factor is a little above 1.

    Otherwise return None, since the error is costly and would decide nothing. The factors of any
    turning modes are read from the row's `remarks`.
    """
    turning_columns = point.system.description.turning_growths
    turning_growth = max((remarks.get(name, 0) for name in turning_columns), default=0)
    fastest = max(point.growth, key=point.growth.__getitem__, default="")
    overlap_growth = point.growth.get(fastest, 0)
    if not 1 < max(turning_growth, overlap_growth) < DOUBTFUL_GROWTH:
        return None
    if turning_growth > overlap_growth:
        return point.turning_error
    return standard_error(point.growth_estimates[fastest])


def _status(point: FixedPoint) -> Row:
    """Return the row's `status`, and its `reason` unless the status is `converged`."""
    if (earlier := earlier_of(point.system.model)) and not earlier.is_converged:
        return {"status": "not_converged", "reason": reasons.EARLIER_UNSOLVED}
    if _is_degenerate(point):
        return {"status": "not_converged", "reason": reasons.DEGENERATE}
    if point.system.prior.has_unstable_ignored_columns(point.state):
        return {"status": "not_converged", "reason": reasons.IGNORED_COLUMNS_GROW}
    if not point.has_coordinate_minima:
        return {"status": "not_converged", "reason": reasons.PENALTY_UNSOLVED}
    if point.state.rank and point.minima.kinked_fraction() > MOST_ON_KINK:
        return {"status": "kinked", "reason": reasons.KINKED}
    # Overlaps are not checked. At its onset an overlap is tiny, and its relative error is large.
    checked = {"q", "train_loss", "test_error"} - _unresolved_from_zero(point)
    if not all(is_precise(1, point.relative_errors[name]) for name in checked):
        return {"status": "not_converged", "reason": reasons.IMPRECISE_MEAN}
    if point.status != "converged":
        return {"status": point.status, "reason": reasons.UNSOLVED}
    return {"status": "converged"}


def _unresolved_from_zero(point: FixedPoint) -> set[str]:
    """Return the names of those losses of a later fit of a chain that cannot be told from zero.

    A fit that reproduces the earlier student has a loss of zero. What is measured is then of second
    order in the quadrature errors of the two fits, and its relative error says nothing.
    """
    system = point.system
    if not earlier_of(system.model):
        return set()
    resolution = system.targets["q"] ** 2 * system.proximal.field * system.proximal.typical_gradient
    resolutions = {"train_loss": point.alpha * resolution, "test_error": resolution}
    return {
        name
        for name, least in resolutions.items()
        if abs(point.values[name]) + point.errors[name] < least
        and not is_precise(1, point.relative_errors[name])
    }


def _row_without_numbers(status: str, reason: str = "") -> Row:
    """Return a row with only a status and a reason, which is that status's usual one by default."""
    return {"status": status, "reason": reason or reasons.BY_STATUS[status]}


def _is_degenerate(point: FixedPoint) -> bool:
    """Return True if the weights' fixed norm is more than it takes to fit every sentence.

    Many students are then equally good. The signs are a huge V and a nearly singular Jacobian.
    """
    system = point.system
    if not system.task.norm:
        return False
    has_huge_V = np.trace(point.state.V) * system.ridge / system.sigma**2 > VANISHING_RIDGE / FLAT
    jacobian = point.solution.jacobian[:, :-1]
    return bool(has_huge_V and np.linalg.svd(jacobian)[1].min() < FLAT)


def _median_replicon(point: FixedPoint) -> float:
    """Return the median of the replicon over the scrambles.

    A mean could be dominated by one node at which a proximal minimum is about to vanish.
    """
    if not point.state.rank:  # at W = 0, it is the factor of one round on a small column's q
        return point.growth["columns"] ** 2
    scrambles = map(point.minima.scramble, range(SCRAMBLES))
    estimates = [replicon(point.alpha, point.system, point.state, x) for x in scrambles]
    return float(np.median(estimates))
