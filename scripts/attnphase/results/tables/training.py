"""The tables of finite-d cells.

A run's branch is named here, so that changing the cutoff recomputes no cell.
"""

from typing import Any

import pandas as pd

from attnphase.model.description import LOSSES, Description
from attnphase.results.tables.cells import results, settings, with_columns
from attnphase.study.rows import OF_BASELINE, ending, of_training


def runs(training: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    distances = training.reindex(columns=["distances"]).distances
    ends = [ending(x, cutoff, model) if isinstance(x, dict) else {} for x in distances]
    names = list(dict.fromkeys([model.ending, "branch"]))
    frame = training.assign(**pd.DataFrame(ends, training.index, names, dtype=object))
    return with_columns(frame, of_training(model, results(training), set(training.optimizer)))


def fits(baseline: pd.DataFrame) -> pd.DataFrame:
    return with_columns(baseline, OF_BASELINE)


def trajectories(training: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    """One row for each recorded time. `status` and `branch` are those of the end."""
    ends = runs(training, cutoff, model).filter(
        list(dict.fromkeys([*settings(training), "status", model.ending, "branch"]))
    )
    names = ["t", *(name for name in model.values if name not in LOSSES), *LOSSES, "cosine"]
    recorded = training.reindex(columns=["trajectory"]).trajectory
    paths = [path if isinstance(path, dict) else {} for path in recorded]
    lengths = [len(path.get("t", [None])) for path in paths]
    lists = {x: [p.get(x, [None] * n) for p, n in zip(paths, lengths, strict=True)] for x in names}
    return ends.assign(**lists).explode(names, ignore_index=True)


def pictures(picture: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    def named(students: dict[str, Any]) -> dict[str, Any]:
        return {k: row | ending(row["distances"], cutoff, model) for k, row in students.items()}

    if "students" not in picture:  # all diverged, or are pending
        return picture
    return picture.assign(students=picture.students.map(named, na_action="ignore"))
