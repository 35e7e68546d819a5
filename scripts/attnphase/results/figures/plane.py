"""The primitive of every figure of a plane: tiles, shaded regions and marks over two axes.

Whatever did not converge is marked here, so that all these figures mark it alike.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from attnphase.model.arrays import Array
from attnphase.results.figures.legend import entry, key
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import explain
from attnphase.results.figures.style import (
    UNSURE,
    axis_name,
    colours,
    flag,
    hollow,
    literal,
    log_x,
    log_y,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest

WIDE = 8  # the ratio of its ends from which an axis, or a scale of colours, may be logarithmic
UNSOLVED_POINT = "a fixed point did not converge"


class Plane:
    """A panel over two axes of a study. `places` puts the values of y at other heights."""

    def __init__(
        self,
        ax: Axes,
        tables: Tables,
        y: str,
        x: str = "alpha",
        places: Mapping[Any, int] | None = None,
    ) -> None:
        self.ax, self.tables, self.x, self.y, self.places = ax, tables, x, y, places
        ax.set(xlabel=axis_name(x, tables.model), ylabel=axis_name(y, tables.model))

    def height(self, rows: pd.DataFrame) -> pd.Series:
        """Return where these rows lie along the y axis."""
        return rows[self.y] if self.places is None else rows[self.y].map(self.places)

    def tiles(self, values: pd.Series, **style: Any) -> QuadMesh:
        """Fill the panel with a tile for each of these values, whose index is x and y."""
        table = values.astype(float).unstack(self.x).sort_index().sort_index(axis=1)
        grid = table.columns.to_numpy(float), table.index.to_numpy(float)
        x, y = map(_edges, grid)
        for centres, make_logarithmic in zip(grid, (log_x, log_y), strict=True):
            if is_logarithmic(centres):
                make_logarithmic(self.ax)
        self.ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
        if len(table) == 1:
            self.ax.set_yticks(table.index)
        return self.ax.pcolormesh(x, y, table.to_numpy(), rasterized=True, **style)

    def trained_tiles(
        self, values: pd.Series, converged: pd.Series, series: str = "training", **style: Any
    ) -> QuadMesh:
        """Draw `tiles` from training, with a hollow dot on each that has an unconverged run."""
        at = values.index.to_frame()
        converged_at = converged.reindex(values.index, fill_value=False)
        record(self.ax, series, at[self.x], at[self.y], value=values, converged=converged_at)
        if len(failed := converged.index[~converged].to_frame()):
            self.ax.plot(failed[self.x], failed[self.y], "o", ms=2, mfc="white", mec="0.2", mew=0.5)
            hollow(self.ax)
        return self.tiles(values, **style)

    def region(self, y: Any, start: Any, end: Any, label: str, **style: Any) -> bool:
        """Shade from `start` to `end` along x at the heights y. Return False if that is nothing."""
        if not np.any(np.subtract(end, start) > 0):
            return False
        self.ax.fill_betweenx(y, start, np.maximum(start, end), lw=0, label=label, **style)
        return True

    def unlocated(self, y: Any, start: Any, end: Any) -> None:
        """Stipple a region that a boundary crosses at an unknown place."""
        style = {"facecolor": "none", "edgecolor": "0.8", "hatch": "..."}
        if self.region(y, start, end, "boundary not located", **style):
            explain(self.ax, "A boundary that was not located lies within the stippled region.")

    def failed_fixed_points(self) -> None:
        """Put a small cross on each point of the grid at which some branch did not converge."""
        theory = self.tables["theory"]
        failed = theory[theory.status.isin(UNSURE)]
        flag(self.ax, failed[self.x], self.height(failed), UNSOLVED_POINT, ms=3.5, color="0.35")

    def training(self) -> None:
        """Put a dot on each point of the grid, for the branch that training ends on there."""
        runs, palette, at = self.tables["training"], colours(self.tables), [self.x, self.y]
        runs = runs[runs.dim == runs.groupby(at).dim.transform("max")]
        best = lowest(runs, [*at, "seed"]).reset_index()
        ends = best.assign(ok=best.status == "converged").groupby(at, as_index=False)
        ends = ends.agg(branch=("branch", lambda x: x.mode().get(0)), ok=("ok", "all"))
        for branch, rows in ends.groupby("branch"):
            style: dict[str, Any] = {"color": palette[branch], "ms": 4, "zorder": 3}
            for dots, face in ((rows[rows.ok], palette[branch]), (rows[~rows.ok], "white")):
                self.ax.plot(dots[self.x], self.height(dots), "o", mfc=face, **style)
            record(
                self.ax, f"training, ends {branch}", rows[self.x], rows[self.y], converged=rows.ok
            )
            key(self.ax, literal(f"ends {branch}"), palette[branch], "o", ms=4)
        entry(self.ax, "training", spare=True, marker="o")
        if not ends.ok.all():
            hollow(self.ax)
        lost = ends[ends.branch.isna()]
        flag(self.ax, lost[self.x], self.height(lost), "no numbers")
        explain(
            self.ax,
            "Dots are training at the largest d. Each has the colour of the branch that most "
            "seeds' runs of lowest loss ended on.",
        )


def is_wide(values: Any) -> bool:
    return bool(values.max() >= WIDE * values.min() > 0)


def is_logarithmic(grid: Array) -> bool:
    """Tell whether a sorted grid is wide, and at least as evenly spaced in its logarithm."""
    if not is_wide(grid):
        return False
    steps, log_steps = np.diff(grid), np.diff(np.log(grid))
    return bool(log_steps.max() / log_steps.min() <= steps.max() / steps.min())


def _edges(centres: Array) -> Array:
    """Return the n + 1 edges of the tiles around n sorted centres."""
    if len(centres) == 1:
        return centres[0] + 0.1 * (abs(centres[0]) or 1) * np.array([-1, 1])
    x = np.log(centres) if is_logarithmic(centres) else centres
    middle = (x[1:] + x[:-1]) / 2
    edges = np.concatenate([[2 * x[0] - middle[0]], middle, [2 * x[-1] - middle[-1]]])
    return np.exp(edges) if is_logarithmic(centres) else edges
