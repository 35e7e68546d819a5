"""Cells read into a DataFrame, with a column for each axis."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from attnphase.cells import paths, store

# The columns that tell tasks apart, and those that tell trainings of one task apart.
MODEL = ["sigma", "tokens", "mixing", "student_rank", "teacher_rank"]
TASK = ["omega", "sigma", "ridge", *MODEL[1:]]
RUN = ["dim", "optimizer", "time", "method"]
_ORDER = [
    "alpha",
    *TASK[:3],
    "dim",
    "seed",
    "init",
    "branch",
    "optimizer",
    "time",
    *MODEL[1:],
    "method",
]


@cache
def columns_for(axis: str, text: str) -> dict[str, Any]:
    """The columns that stand for one value of an axis."""
    value = paths.decode(axis, text)
    if axis == "mixing":
        return {"mixing": json.dumps(value), "tokens": len(value)}
    if axis == "method":
        method = paths.decode_method(text)
        label = "amp" if method["optimizer"] == "amp" else text.removesuffix("_traced")
        return {"optimizer": method["optimizer"], "time": method.get("time"), "method": label}
    return {} if axis == "code" else {axis: value}


def read_cells(root: Path, kind: str, grid: paths.Grid, partial: bool = False) -> pd.DataFrame:
    """One row for each cell. With `partial`, a cell that is not there yet has status `pending`."""
    rows, damaged = [], []
    for path, cell in paths.expand(kind, grid):
        row = {k: v for axis, text in cell.items() for k, v in columns_for(axis, text).items()}
        try:
            rows.append(row | store.read(root / path, kind, cell))
        except store.DamagedCell as error:
            damaged.append(str(error))
        except FileNotFoundError:
            if not partial:
                raise
            rows.append(row | {"status": "pending"})
    if damaged:
        raise store.DamagedCell("\n".join(damaged))
    frame = pd.DataFrame(rows)
    first = [name for name in _ORDER if name in frame]
    frame = frame[first + [name for name in frame if name not in first]]
    return frame.sort_values(first, kind="stable", ignore_index=True)


def with_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The settings, then `names`: a column is there even if no cell has a value for it."""
    return frame.reindex(columns=[name for name in _ORDER if name in frame] + names)


def group_rows(
    frame: pd.DataFrame, keys: list[str]
) -> list[tuple[Mapping[str, Any], pd.DataFrame]]:
    """Each group with its keys by name. An empty key, such as Adam's `time`, is a value too."""
    groups = frame.groupby(keys, dropna=False)
    return [(dict(zip(keys, values, strict=True)), rows) for values, rows in groups]
