"""The tables of the theory: fixed points, transitions and thresholds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from attnphase.model.description import Description
from attnphase.model.estimate import STUDENT_T
from attnphase.results.tables.cells import settings, sparsities, unpacked, with_columns, with_errors
from attnphase.study.catalog.columns import DIAGNOSTICS
from attnphase.theory import reasons
from attnphase.theory.thresholds.threshold import KINDS_OF_CHANGE
from attnphase.theory.verdicts import (
    is_clear_saddle,
    is_past_replica_symmetry,
    is_stable,
    lowest_row,
)

PAST = "past_replica_symmetry"
UNKNOWN = ["pending", "unsupported", "failed", "diverged"]
CHANGE = ["alpha", "alpha_err", "branch_below", "branch_above", "status", "transition", "reason"]


def fixed_points(theory: pd.DataFrame, model: Description, has_all: bool = True) -> pd.DataFrame:
    """A cell holds one branch, or in `points` all that were found.

    The global minimum is known only if the table `has_all` the branches that may be the lowest.
    """
    if "points" in theory:
        theory = unpacked(theory, "points", settings(theory))
    errors = [f"{name}_err" for name in model.values]
    frame = with_columns(
        theory,
        [
            "status",
            *model.values,
            *errors,
            *DIAGNOSTICS,
            *model.more_of_theory,
            *sparsities(theory),
        ],
    )
    reason = theory.reindex(columns=["reason"]).reason.astype(object)
    is_lowest = _is_lowest(frame) if has_all else pd.Series(pd.NA, frame.index, "boolean")
    saddles = np.array([is_clear_saddle(row) for row in frame.to_dict("records")], bool)
    is_lost = is_lowest.to_numpy(bool, na_value=False) & saddles
    frame["status"] = frame.status.mask(is_lost, "not_converged")
    frame.insert(frame.columns.get_loc("status") + 1, "is_global", is_lowest & ~is_lost)
    rows = frame.to_dict("records")
    frame["stable"] = pd.array([is_stable(row) for row in rows], "boolean")
    frame["is_tie"] = _is_tie(frame)
    frame[PAST] = pd.array([is_past_replica_symmetry(row) for row in rows], "boolean")
    reason = reason.where(reason.notna(), frame.status.map(reasons.BY_STATUS))
    frame["reason"] = reason.mask(is_lost, reasons.LOWEST_IS_SADDLE)
    return frame.astype({"active_rank": "Int64", "nodes": "Int64"})


def transitions(transition: pd.DataFrame) -> pd.DataFrame:
    task = settings(transition)
    return unpacked(transition, "changes", task).reindex(columns=[*task, *CHANGE])


def scan(threshold: pd.DataFrame, model: Description) -> pd.DataFrame:
    """The fixed points that the search for thresholds met, on its first, coarser nodes."""
    return _points(threshold, "alpha_max", model.values)


def curves(curve: pd.DataFrame, model: Description) -> pd.DataFrame:
    """The points of the figures' lines. Neighbouring octaves share an end, which is kept once."""
    more = ["growth", *["baseline_error"] * bool(model.baseline), "replicon"]
    points = _points(curve, "alpha", [*model.values, *more, *(f"{x}_err" for x in model.values)])
    return points.drop_duplicates(settings(points), ignore_index=True)


def _points(cells: pd.DataFrame, own_axis: str, results: Sequence[str]) -> pd.DataFrame:
    task, scans = settings(cells, but=[own_axis]), cells.reindex(columns=["scan"]).scan
    done = cells[scans.map(lambda x: isinstance(x, list) and bool(x))]
    points = unpacked(done, "scan", [*task, "baseline_error"]) if len(done) else cells[task][:0]
    return points.reindex(columns=["alpha", *task, "branch", "status", *results])


def thresholds(
    threshold: pd.DataFrame,
    model: Description,
    boundary: pd.DataFrame | None = None,
    stability: pd.DataFrame | None = None,
    limit: pd.DataFrame | None = None,
) -> pd.DataFrame:
    frame, explained = threshold[settings(threshold)], []
    parts = [
        (threshold, ["alpha_c", *["alpha_l"] * bool(model.baseline)]),
        (boundary, [name for name in model.boundaries if not name.endswith("_stable")]),
        (limit, [f"{model.control}_limit"] * bool(model.control)),
        (stability, [name for name in model.boundaries if name.endswith("_stable")]),
    ]
    for cells, names in parts:
        columns = with_errors(names, "_status") + [f"{x}_by" for x in names if x.endswith("_end")]
        explained += [f"{name}_reason" for name in names]
        columns += [f"{name}_reason" for name in names]
        found = with_columns(threshold if cells is None else cells, columns)
        missing = "not_requested" if cells is None else "pending"
        statuses = found[[f"{name}_status" for name in names]].astype(object).fillna(missing)
        frame = frame.merge(found.assign(**statuses), on=settings(found))
    reason = [
        "; ".join(f"{name.removesuffix('_reason')}: {x}" for name, x in row.dropna().items())
        or None
        for _, row in frame[explained].iterrows()
    ]
    transition = frame.alpha_c_status.map(KINDS_OF_CHANGE)
    return frame.drop(columns=explained).assign(transition=transition, reason=reason)


def last_transitions(transitions: pd.DataFrame) -> pd.DataFrame:
    """thresholds.csv of a model that declares none: α_c is its last transition."""
    task = settings(transitions, but=["alpha"])
    last = transitions.drop_duplicates(task, keep="last", ignore_index=True)
    status = last.status.replace("none", "beyond_range").mask(
        last.transition == "continuous", "continuous"
    )
    found = {"alpha_c": last.alpha, "alpha_c_err": last.alpha_err, "alpha_c_status": status}
    return last[task].assign(**found, transition=last.transition, reason=last.reason)


def _is_lowest(frame: pd.DataFrame) -> pd.Series:
    """Mark each point's row of lowest loss. It is empty where a branch is pending or unknown."""
    point, rows = frame.groupby(settings(frame, but=["branch"])).ngroup(), frame.to_dict("records")
    chosen = np.zeros(len(frame), bool)
    for indices in point.groupby(point).indices.values():
        if (k := lowest_row([rows[i] for i in indices])) is not None:
            chosen[indices[k]] = True
    found = pd.Series(chosen, frame.index, "boolean")
    return found.mask(point.isin(point[frame.status.isin(UNKNOWN)]))


def _is_tie(frame: pd.DataFrame) -> pd.Series:
    """The global minimum and its rivals, if their losses agree within a 95% interval."""
    point = frame.groupby(settings(frame, but=["branch"])).ngroup()
    own = frame[["train_loss", "train_loss_err"]].astype(float)
    best = own.where(frame.is_global.fillna(False), axis=0).groupby(point).transform("max")
    reach = STUDENT_T * np.hypot(own.train_loss_err, best.train_loss_err)
    level = (own.train_loss - best.train_loss).abs() <= reach
    tied = level & (level.groupby(point).transform("sum") > 1)
    return tied.astype("boolean").mask(frame.is_global.isna())
