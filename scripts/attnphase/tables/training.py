"""The tables of finite-d cells.

Mechanisms are named again here, so that changing the cutoff recomputes no cell.
"""

from typing import Any

import pandas as pd

from attnphase.baseline.fit import BaselineRow
from attnphase.model.mechanism import mechanism
from attnphase.tables.cells import settings, with_columns
from attnphase.training.row import TrainingRow, Trajectory


def runs(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    frame = with_columns(training, TrainingRow, but=["trajectory"])
    cosines = frame[["cos_semantic", "cos_positional"]].dropna()
    names = [mechanism(a, b, cutoff) for a, b in cosines.itertuples(index=False)]
    return frame.assign(mechanism=pd.Series(names, index=cosines.index, dtype=object))


def fits(baseline: pd.DataFrame) -> pd.DataFrame:
    return with_columns(baseline, BaselineRow, but=["W"])


def trajectories(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """One row for each recorded time; `status` and `mechanism` are those of the end."""
    labels = runs(training, cutoff)[[*settings(training), "status", "mechanism"]]
    names = list(Trajectory.__annotations__)
    recorded = training.reindex(columns=["trajectory"]).trajectory
    paths = [path if isinstance(path, dict) else {} for path in recorded]
    lists = {name: [path.get(name, [None]) for path in paths] for name in names}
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
