"""The tables of the theory: fixed points, transitions and thresholds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from attnphase.model.description import Description
from attnphase.model.estimate import STUDENT_T
from attnphase.results.tables.cells import settings, sparsities, unpacked, with_columns, with_errors
from attnphase.study.catalog.columns import DIAGNOSTICS
from attnphase.theory.row import GROWTHS
from attnphase.theory.thresholds.threshold import KINDS_OF_CHANGE
from attnphase.theory.verdicts import (
    is_past_replica_symmetry,
    is_saddle,
    is_stable,
    lowest,
)

PAST = "past_replica_symmetry"
UNKNOWN = ["pending", "unsupported", "failed", "diverged"]
CHANGE = ["alpha", "alpha_err", "branch_below", "branch_above", "status", "transition"]


def fixed_points(theory: pd.DataFrame, model: Description) -> pd.DataFrame:
    """A cell holds one branch, or in `points` all that were found."""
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
    frame.insert(frame.columns.get_loc("status") + 1, "is_global", _is_global(frame))
    rows = frame.to_dict("records")
    frame["stable"] = pd.array([is_stable(row) for row in rows], "boolean")
    frame["is_tie"] = _is_tie(frame)
    frame[PAST] = pd.array([is_past_replica_symmetry(row) for row in rows], "boolean")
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
    frame = threshold[settings(threshold)]
    parts = [
        (threshold, ["alpha_c", *["alpha_l"] * bool(model.baseline)]),
        (boundary, [name for name in model.boundaries if not name.endswith("_stable")]),
        (limit, [f"{model.control}_limit"] * bool(model.control)),
        (stability, [name for name in model.boundaries if name.endswith("_stable")]),
    ]
    for cells, names in parts:
        columns = with_errors(names, "_status") + [f"{x}_by" for x in names if x.endswith("_end")]
        found = with_columns(threshold if cells is None else cells, columns)
        missing = "not_requested" if cells is None else "pending"
        statuses = found[[f"{name}_status" for name in names]].astype(object).fillna(missing)
        frame = frame.merge(found.assign(**statuses), on=settings(found))
    return frame.assign(transition=frame.alpha_c_status.map(KINDS_OF_CHANGE))


def last_transitions(transitions: pd.DataFrame) -> pd.DataFrame:
    """thresholds.csv of a model that declares none: α_c is its last transition."""
    task = settings(transitions, but=["alpha"])
    last = transitions.drop_duplicates(task, keep="last", ignore_index=True)
    status = last.status.replace("none", "beyond_range").mask(
        last.transition == "continuous", "continuous"
    )
    found = {"alpha_c": last.alpha, "alpha_c_err": last.alpha_err, "alpha_c_status": status}
    return last[task].assign(**found, transition=last.transition)


def _is_global(frame: pd.DataFrame) -> pd.Series:
    """Empty while a branch is pending, and without a theory."""
    point = frame.groupby(settings(frame, but=["branch"])).ngroup()
    # `split_growth` is left out: heads that are unstable to it are as low as the minimum nearby.
    rows = frame.reindex(columns=GROWTHS[:-1]).astype(float).to_dict("records")
    saddles, losses = np.array([is_saddle(row) for row in rows]), frame.train_loss.to_numpy(float)
    chosen = np.zeros(len(frame), bool)
    for own in point.groupby(point).indices.values():
        chosen[own[lowest(losses[own], saddles[own])]] = True
    found = pd.Series(chosen & np.isfinite(losses), frame.index, "boolean")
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
