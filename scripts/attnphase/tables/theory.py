"""The tables of the theory: fixed points and thresholds."""

import pandas as pd

from attnphase.catalog.kinds import KINDS
from attnphase.tables.cells import columns_of, settings, with_columns
from attnphase.theory.row import TheoryRow
from attnphase.theory.stable import is_stable
from attnphase.thresholds.rows import BoundaryRow, LimitRow, StabilityRow, ThresholdRow

VALUES = ["q", "m", "theta", "train_loss", "test_error"]
# For each branch, the branches that grow out of it, and by which overlap.
_CHILDREN = {
    "neither": {"semantic": "theta_growth", "positional": "m_growth"},
    "positional": {"mixed": "theta_growth"},
    "semantic": {"mixed": "m_growth"},
}


def fixed_points(theory: pd.DataFrame) -> pd.DataFrame:
    frame = with_columns(theory, TheoryRow)
    frame.insert(frame.columns.get_loc("status") + 1, "is_global", _is_global(frame))
    frame["stable"] = [is_stable(row) for row in frame.to_dict("records")]
    return frame.astype({"stable": "boolean", "active_rank": "Int64", "nodes": "Int64"})


def scan(threshold: pd.DataFrame) -> pd.DataFrame:
    """The fixed points that the search for thresholds met, on its first, coarser nodes."""
    task = settings(threshold, but=["alpha_max"])
    done = threshold[threshold.status != "pending"].to_dict("records")
    rows = [{key: cell[key] for key in task} | point for cell in done for point in cell["scan"]]
    return pd.DataFrame(rows).reindex(columns=["alpha", *task, "branch", "status", *VALUES])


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
    return frame


def _is_global(frame: pd.DataFrame) -> pd.Series:
    """The lowest loss at each point; empty while a branch is pending.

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
    return lowest.astype("boolean").mask(point.isin(point[frame.status == "pending"]))
