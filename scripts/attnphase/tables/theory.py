"""The tables of the theory: fixed points, transitions and thresholds."""

import numpy as np
import pandas as pd

from attnphase.catalog.columns import DIAGNOSTICS, HEADS
from attnphase.tables.cells import is_family, settings, unpacked, values, with_columns
from attnphase.theory.row import GROWTHS, STUDENT_T
from attnphase.theory.verdicts import (
    is_past_replica_symmetry,
    is_saddle,
    is_stable,
    lowest,
)

PAST = "past_replica_symmetry"
UNKNOWN = ["pending", "unsupported", "failed"]
CHANGE = ["alpha", "alpha_err", "branch_below", "branch_above", "status", "transition"]


def fixed_points(theory: pd.DataFrame) -> pd.DataFrame:
    """The family has a row for each named branch, and another model for each that was found."""
    own = [*GROWTHS[1:], *HEADS] if is_family(theory) else GROWTHS[:1]
    if not is_family(theory) and "points" in theory:
        theory = unpacked(theory, "points", settings(theory))
    errors = [f"{name}_err" for name in values(theory)]
    frame = with_columns(theory, ["status", *values(theory), *errors, *DIAGNOSTICS, *own])
    frame.insert(frame.columns.get_loc("status") + 1, "is_global", _is_global(frame))
    rows = frame.to_dict("records")
    frame["stable"] = pd.array([is_stable(row) for row in rows], "boolean")
    frame["is_tie"] = _is_tie(frame)
    frame[PAST] = pd.array([is_past_replica_symmetry(row) for row in rows], "boolean")
    return frame.astype({"active_rank": "Int64", "nodes": "Int64"})


def transitions(transition: pd.DataFrame) -> pd.DataFrame:
    task = settings(transition)
    return unpacked(transition, "changes", task).reindex(columns=[*task, *CHANGE])


def scan(threshold: pd.DataFrame) -> pd.DataFrame:
    """The fixed points that the search for thresholds met, on its first, coarser nodes."""
    points, first = _points(threshold, "alpha_max")
    return points.reindex(columns=first)


def curves(curve: pd.DataFrame) -> pd.DataFrame:
    """The points of the figures' lines. Neighbouring octaves share an end, which is kept once."""
    points, first = _points(curve, "alpha")
    more = ["growth", "baseline_error", "replicon"] if is_family(curve) else ["growth", "replicon"]
    points = points.reindex(columns=[*first, *more, *(f"{x}_err" for x in values(points))])
    return points.drop_duplicates(settings(points), ignore_index=True)


def _points(cells: pd.DataFrame, own_axis: str) -> tuple[pd.DataFrame, list[str]]:
    task = settings(cells, but=[own_axis])
    done = cells[
        cells.reindex(columns=["scan"]).scan.map(lambda x: isinstance(x, list) and bool(x))
    ]
    points = unpacked(done, "scan", [*task, "baseline_error"]) if len(done) else cells[task][:0]
    return points, ["alpha", *task, "branch", "status", *values(points)]


def thresholds(
    threshold: pd.DataFrame,
    boundary: pd.DataFrame | None = None,
    stability: pd.DataFrame | None = None,
    limit: pd.DataFrame | None = None,
) -> pd.DataFrame:
    frame = threshold[settings(threshold)]
    parts = [
        (threshold, ["alpha_c", "alpha_l"], []),
        (boundary, ["alpha_semantic_onset", "alpha_positional_end"], ["alpha_positional_end_by"]),
        (limit, ["omega_limit"], []),
        (stability, ["alpha_semantic_stable"], []),
    ]
    for cells, names, more in parts:
        columns = [f"{name}{end}" for name in names for end in ("", "_err", "_status")]
        found = with_columns(threshold if cells is None else cells, [*columns, *more])
        missing = "not_requested" if cells is None else "pending"
        statuses = found.filter(regex="_status$").astype(object).fillna(missing)
        frame = frame.merge(found.assign(**statuses), on=settings(found))
    kinds = {"found": "jump", "continuous": "continuous"}
    return frame.assign(transition=frame.alpha_c_status.map(kinds))


def _is_global(frame: pd.DataFrame) -> pd.Series:
    """Empty while a branch is pending, and without a theory."""
    point = frame.groupby(settings(frame, but=["branch"])).ngroup()
    # Heads that would turn stay beside the minimum that they turn into, and tie with it.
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
