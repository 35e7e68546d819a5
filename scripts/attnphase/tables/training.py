"""The tables of finite-d cells.

Mechanisms and branches are named here, so that changing the cutoff recomputes no cell.
"""

from typing import Any

import pandas as pd

from attnphase.catalog.columns import CURVATURE, FAMILY_RUN, FAMILY_VALUES, LOSSES, OF_EVERY_RUN
from attnphase.family.branches import mechanism
from attnphase.family.training.baseline import BaselineRow
from attnphase.tables.cells import is_family, overlaps, settings, values, with_columns


def runs(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    if not is_family(training):
        return _runs_of_a_model(training, cutoff)
    frame = with_columns(training, [*FAMILY_RUN, *_of_bayes_amp(training)])
    cosines = frame[["cos_semantic", "cos_positional"]].dropna()
    names = [mechanism(a, b, cutoff) for a, b in cosines.itertuples(index=False)]
    return frame.assign(mechanism=pd.Series(names, index=cosines.index, dtype=object))


def _runs_of_a_model(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """A run has ended on the most symmetric branch that it strays from by less than the cutoff."""

    def branch(strays: dict[str, float]) -> str | None:
        return next((name for name, cosine in strays.items() if cosine <= cutoff), None)

    curved = [*CURVATURE, *overlaps(training, "curvature_cos_")]
    last = ["gradient", "device", *curved, *OF_EVERY_RUN, *_of_bayes_amp(training)]
    frame = with_columns(training, ["status", *values(training), *last])
    ended = training.reindex(columns=["strays"]).strays.map(branch, na_action="ignore")
    frame.insert(frame.columns.get_loc("status") + 1, "branch", ended.astype(object))
    return frame


def _of_bayes_amp(training: pd.DataFrame) -> list[str]:
    return ["overlap", "reason"] if (training.optimizer == "bayes_amp").any() else []


def fits(baseline: pd.DataFrame) -> pd.DataFrame:
    return with_columns(baseline, BaselineRow.__annotations__, but=["W"])


def trajectories(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """One row for each recorded time. `status`, and `mechanism` or `branch`, are the end's."""
    ending, own = ("mechanism", FAMILY_VALUES[:3]) if is_family(training) else ("branch", None)
    labels = runs(training, cutoff)[[*settings(training), "status", ending]]
    names = ["t", *(own or overlaps(training)), *LOSSES]
    recorded = training.reindex(columns=["trajectory"]).trajectory
    paths = [path if isinstance(path, dict) else {} for path in recorded]
    lengths = [len(path.get("t", [None])) for path in paths]
    lists = {x: [p.get(x, [None] * n) for p, n in zip(paths, lengths, strict=True)] for x in names}
    return labels.assign(**lists).explode(names, ignore_index=True)


def pictures(picture: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    def renamed(students: dict[str, Any]) -> dict[str, Any]:
        return {
            init: row | {"mechanism": mechanism(row["cos_semantic"], row["cos_positional"], cutoff)}
            for init, row in students.items()
        }

    if "students" not in picture:  # all diverged, or are pending
        return picture
    return picture.assign(students=picture.students.map(renamed, na_action="ignore"))
