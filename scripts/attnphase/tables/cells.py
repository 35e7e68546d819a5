"""Cells read into a DataFrame, with columns for each axis."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import TASK
from attnphase.cells import paths, store
from attnphase.study.plans import TablePlan

# The columns of format 1 keep their order, and later ones follow.
_FORMAT_1 = [
    *("alpha", "omega", "sigma", "ridge", "dim", "seed", "init", "branch", "optimizer", "time"),
    *("tokens", "mixing", "student_rank", "teacher_rank", "method"),
]


def columns_of(axes: Iterable[str]) -> list[str]:
    names = [name for axis in axes for name in AXES[axis].column_names()]
    return [n for n in _FORMAT_1 if n in names] + [n for n in names if n not in _FORMAT_1]


SETTINGS = columns_of(AXES)


def settings(frame: pd.DataFrame, but: Iterable[str] = ()) -> list[str]:
    """The table's columns that are settings, less those of the axes in `but`."""
    left_out = columns_of(but)
    return [name for name in SETTINGS if name in frame and name not in left_out]


def group_rows(
    frame: pd.DataFrame, pooled: Iterable[str]
) -> list[tuple[Mapping[str, Any], pd.DataFrame]]:
    """The rows that differ only along the `pooled` axes, with their other settings.

    No axis is pooled unless it is named. An empty setting, such as Adam's `time`, is a value too.
    """
    first = columns_of(["alpha", *TASK])
    keys = sorted(settings(frame, but=pooled), key=lambda name: name not in first)
    groups = frame.groupby(keys, dropna=False)
    return [(dict(zip(keys, values, strict=True)), rows) for values, rows in groups]


def read_cells(
    root: Path, kind: str, plan: TablePlan, partial: bool, renamed: Mapping[str, str]
) -> pd.DataFrame:
    """One row for each cell. With `partial`, a cell that is not there yet has status `pending`."""
    rows, damaged = [], []
    for path, cell in paths.expand(kind, plan["grids"][kind], plan["members"]):
        try:
            rows.append((cell, store.read(root / path, kind, cell)))
        except store.DamagedCell as error:
            damaged.append(str(error))
        except FileNotFoundError:
            if not partial:
                raise
            rows.append((cell, {"status": "pending"}))
    if damaged:
        raise store.DamagedCell("\n".join(damaged))
    return frame_of(rows, plan["typed"], renamed)


def frame_of(
    cells: Sequence[tuple[paths.Cell, Mapping[str, Any]]],
    typed: Mapping[str, Any] | None = None,
    renamed: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """From spelt settings with their results. `typed` has the names of the user's files."""
    frame = pd.DataFrame(
        {k: v for axis, text in cell.items() for k, v in _columns(axis, text).items()}
        for cell, _ in cells
    )
    for axis, names in (typed or {}).items():
        if axis in frame:
            frame[axis] = frame[axis].replace(names)
    frame = frame[settings(frame)].sort_values(settings(frame), kind="stable")
    results = pd.DataFrame(dict(result) for _, result in cells)
    return frame.rename(columns=renamed or {}).join(results).reset_index(drop=True)


def with_columns(frame: pd.DataFrame, row: type, but: Iterable[str] = ()) -> pd.DataFrame:
    """The settings, then the fields of a typed row: a column is there even if no cell fills it."""
    names = [name for name in row.__annotations__ if name not in but]
    return frame.reindex(columns=settings(frame) + names)


@cache
def _columns(axis: str, text: str) -> dict[str, Any]:
    return {} if axis == "code" else AXES[axis].columns(text)
