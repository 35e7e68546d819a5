"""The tables of finite-d cells."""

import pandas as pd

from attnphase.model.mechanism import mechanism
from attnphase.tables.cells import RUN, TASK, with_columns
from attnphase.tables.theory import VALUES

_COSINES = ["cos_semantic", "cos_positional"]


def training(cells: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """The mechanism is named again here, so that changing the cutoff recomputes no cell."""
    frame = with_columns(cells, ["status", "mechanism", *VALUES, *_COSINES, "gradient", "device"])
    cosines = frame[_COSINES].dropna()
    names = [mechanism(a, b, cutoff) for a, b in cosines.itertuples(index=False)]
    return frame.assign(mechanism=pd.Series(names, index=cosines.index, dtype=object))


def baseline(cells: pd.DataFrame) -> pd.DataFrame:
    return with_columns(cells, ["status", "test_error", "test_error_theory"])


def trajectories(cells: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """One row for each recorded time; `status` and `mechanism` are those of the end."""
    labels = training(cells, cutoff)[["alpha", *TASK, *RUN, "seed", "init", "status", "mechanism"]]
    names = ["t", "q", "m", "theta"]
    recorded = cells.reindex(columns=["trajectory"]).trajectory
    paths = [path if isinstance(path, dict) else {} for path in recorded]
    lists = {name: [path.get(name, [None]) for path in paths] for name in names}
    return labels.assign(**lists).explode(names, ignore_index=True)
