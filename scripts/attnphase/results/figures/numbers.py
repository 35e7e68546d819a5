"""The numbers that a figure shows, as a table.

A plain line is read off the figure, under its `gid` or else its label, unless that begins with an
underscore. Whatever has more to it than x and y is recorded as it is drawn.
"""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from attnphase.results.figures.sheet import Sheet

FIRST = ["panel", "title", "x_axis", "y_axis", "series", "x", "y"]


def record(ax: Axes, series: Any, x: Any, y: Any, **more: Any) -> None:
    columns = {name: np.ravel(values) for name, values in {"x": x, "y": y, **more}.items()}
    rows = pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))
    cast(Sheet, ax.figure).numbers.append((ax, rows.assign(series=series)))


def numbers(figure: Sheet) -> pd.DataFrame:
    found = list(figure.numbers)
    for ax in figure.axes:
        found += [(ax, _line(ax, line)) for line in ax.get_lines()]
    parts = [
        rows.assign(
            panel=1 + figure.axes.index(ax),
            title=ax.get_title(),
            x_axis=ax.get_xlabel(),
            y_axis=ax.get_ylabel().replace("\n", " "),
        )
        for ax, rows in found
        if len(rows)
    ]
    table = pd.concat(parts) if parts else pd.DataFrame(columns=FIRST)
    order = FIRST + [name for name in table if name not in FIRST]
    return table[order].sort_values("panel", kind="stable")


def _line(ax: Axes, line: Any) -> pd.DataFrame:
    """A coordinate that is a place on the panel, as along a vertical line, is left empty."""
    series = line.get_gid() or line.get_label()
    if series.startswith("_"):
        return pd.DataFrame()
    rows = pd.DataFrame(line.get_xydata(), columns=["x", "y"]).dropna()
    is_x, is_y = line.get_transform().contains_branch_separately(ax.transData)
    rows = rows.assign(x=rows.x if is_x else np.nan, y=rows.y if is_y else np.nan, series=series)
    return rows.drop_duplicates()
