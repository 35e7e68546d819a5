"""The tables of the theory: fixed points and thresholds."""

import numpy as np
import pandas as pd

from attnphase.catalog.kinds import KINDS
from attnphase.tables.cells import columns_of, settings, with_columns
from attnphase.theory.row import STUDENT_T, TheoryRow
from attnphase.theory.stable import is_past_replica_symmetry, is_stable
from attnphase.thresholds.rows import BoundaryRow, LimitRow, StabilityRow, ThresholdRow

VALUES = ["q", "m", "theta", "train_loss", "test_error"]
PAST = "past_replica_symmetry"
# For each branch, the branches that grow out of it, and by which overlap.
_CHILDREN = {
    "neither": {"semantic": "theta_growth", "positional": "m_growth"},
    "positional": {"mixed": "theta_growth", "shared": "theta_growth"},
    "semantic": {"mixed": "m_growth", "shared": "m_growth"},
}


def fixed_points(theory: pd.DataFrame) -> pd.DataFrame:
    frame = with_columns(theory, TheoryRow)
    frame.insert(frame.columns.get_loc("status") + 1, "is_global", _is_global(frame))
    rows = frame.to_dict("records")
    frame["stable"] = pd.array([is_stable(row) for row in rows], "boolean")
    frame["is_tie"] = _is_tie(frame)
    frame[PAST] = pd.array([is_past_replica_symmetry(row) for row in rows], "boolean")
    return frame.astype({"active_rank": "Int64", "nodes": "Int64"})


def scan(threshold: pd.DataFrame) -> pd.DataFrame:
    """The fixed points that the search for thresholds met, on its first, coarser nodes."""
    return _points(threshold, "alpha_max", [])


def curves(curve: pd.DataFrame) -> pd.DataFrame:
    """The points of the figures' lines. Neighbouring octaves share an end, which is kept once."""
    errors = [f"{name}_err" for name in VALUES]
    points = _points(curve, "alpha", ["growth", "baseline_error", "replicon", *errors])
    return points.drop_duplicates(settings(points), ignore_index=True)


def _points(cells: pd.DataFrame, own_axis: str, more: list[str]) -> pd.DataFrame:
    task, rows = settings(cells, but=[own_axis]), []
    for cell in cells[cells.status != "pending"].to_dict("records"):
        common = {key: cell.get(key) for key in [*task, *more]}
        rows += [common | point for point in cell["scan"]]
    return pd.DataFrame(rows).reindex(columns=["alpha", *task, "branch", "status", *VALUES, *more])


def thresholds(
    threshold: pd.DataFrame,
    boundary: pd.DataFrame | None = None,
    stability: pd.DataFrame | None = None,
    limit: pd.DataFrame | None = None,
) -> pd.DataFrame:
    frame = threshold[settings(threshold)]
    parts = [
        ("threshold", threshold, ThresholdRow),
        ("boundary", boundary, BoundaryRow),
        ("limit", limit, LimitRow),
        ("stability", stability, StabilityRow),
    ]
    for kind, cells, row in parts:
        keys = columns_of(KINDS[kind].axes)
        missing = "not_requested" if cells is None else "pending"
        found = frame[keys].drop_duplicates() if cells is None else cells
        found = with_columns(found, row, but=["status", "scan"])
        statuses = found.filter(like="_status").astype(object).fillna(missing)
        frame = frame.merge(found.assign(**statuses), on=keys)
    kinds = {"found": "jump", "continuous": "continuous"}
    return frame.assign(transition=frame.alpha_c_status.map(kinds))


def _is_global(frame: pd.DataFrame) -> pd.Series:
    """The lowest loss at each point; empty while a branch is pending, and without a theory.

    A branch that is unstable toward another one that exists lies above it. That decides just past
    an onset, where the two losses agree within their errors.
    """
    point = frame.groupby(settings(frame, but=["branch"])).ngroup()
    loss = frame.train_loss.astype(float)
    for parent, children in _CHILDREN.items():
        for child, growth in children.items():
            exists = point.isin(point[(frame.branch == child) & (frame.status == "converged")])
            loss = loss.mask((frame.branch == parent) & exists & (frame[growth].astype(float) > 1))
    lowest = loss.groupby(point).rank(method="first") == 1
    return lowest.astype("boolean").mask(
        point.isin(point[frame.status.isin(["pending", "unsupported"])])
    )


def _is_tie(frame: pd.DataFrame) -> pd.Series:
    """The global minimum and its rivals, if their losses agree within a 95% interval."""
    point = frame.groupby(settings(frame, but=["branch"])).ngroup()
    own = frame[["train_loss", "train_loss_err"]].astype(float)
    best = own.where(frame.is_global.fillna(False), axis=0).groupby(point).transform("max")
    reach = STUDENT_T * np.hypot(own.train_loss_err, best.train_loss_err)
    level = (own.train_loss - best.train_loss).abs() <= reach
    tied = level & (level.groupby(point).transform("sum") > 1)
    return tied.astype("boolean").mask(frame.is_global.isna())
