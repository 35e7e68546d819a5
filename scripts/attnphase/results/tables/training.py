"""The tables of finite-d cells.

A run's branch is named here, so that changing the cutoff recomputes no cell.
"""

from typing import Any

import pandas as pd

from attnphase.model.description import LOSSES, Description
from attnphase.model.observables import TEST
from attnphase.results.tables.cells import settings, sparsities, with_columns
from attnphase.study.catalog.columns import CURVATURE, OF_EVERY_RUN


def runs(training: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    distances = training.reindex(columns=["distances"]).distances
    ends = [ending(x, cutoff, model) if isinstance(x, dict) else {} for x in distances]
    names = list(dict.fromkeys([model.ending, "branch"]))
    used = set(training.optimizer)
    of_passing = ["overlap"] * ("bayes_amp" in used) + ["reason"] * bool(
        used & {"amp", "bayes_amp"}
    )
    more = [
        *model.more_of_training,
        *CURVATURE,
        *OF_EVERY_RUN,
        *of_passing,
        *sparsities(training),
    ]
    more += [f"{name}_err" for name in model.observed if name.startswith(TEST)]
    frame = training.assign(**pd.DataFrame(ends, training.index, names, dtype=object))
    return with_columns(frame, ["status", *names, *model.values, *more])


def ending(distances: dict[str, float], cutoff: float, model: Description) -> dict[str, str]:
    """The most symmetric branch that is no further away than the cutoff."""
    near = [name for name, cosine in distances.items() if cosine is not None and cosine <= cutoff]
    return {model.ending: model.mechanism(near[0]), "branch": near[0]} if near else {}


def fits(baseline: pd.DataFrame) -> pd.DataFrame:
    return with_columns(baseline, ["status", "test_error", "test_error_theory"])


def trajectories(training: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    """One row for each recorded time. `status` and `branch` are those of the end."""
    ends = runs(training, cutoff, model).filter(
        [*settings(training), "status", "mechanism", "branch"]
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
