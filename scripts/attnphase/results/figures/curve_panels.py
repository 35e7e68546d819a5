"""The primitive of every figure of curves: theory as lines, and training as points.

Each panel shows one quantity, and all share their x axis. Whatever did not converge is marked here,
so that all these figures mark it alike.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from attnphase.model.description import LOSSES, Description
from attnphase.results.figures.legend import entry, key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import Sheet, explain, panels
from attnphase.results.figures.style import DOUBTS, axis_name, flag, log_x, points, value_name

MEANS = "Points are training at finite d, as means over seeds with standard errors."
MOST_CROSSES = 12  # on one curve
# By the status of a tuned ridge: why its test error may not be the lowest.
UNTUNED = dict.fromkeys(["edge", "branch_end"], "no optimum inside the grid of ridges")


class Look(NamedTuple):
    """The label, the colour and the marker of one of the things that a figure compares."""

    label: str
    colour: Any
    shape: str


class Curves:
    """A figure with a panel for each of some columns, which are drawn against another."""

    def __init__(
        self, model: Description, names: Sequence[str], along: str = "alpha", aspect: float = 0.7
    ) -> None:
        self.figure, axes = panels(names, aspect, sharex=True)
        self.axes: dict[str, Axes] = dict(zip(names, axes, strict=True))
        self.along = along
        for name, ax in self:
            ax.set(xlabel=axis_name(along, model), ylabel=value_name(name, model))

    def __iter__(self) -> Iterator[tuple[str, Axes]]:
        return iter(self.axes.items())

    def key(self, look: Look) -> None:
        """Say in the legend what a colour means, whichever panels are kept."""
        for ax in self.axes.values() if look.label else ():
            key(ax, look.label, look.colour)

    def theory(self, rows: pd.DataFrame, colour: Any, series: Any, band: bool = False) -> None:
        """Join these rows of the theory in each panel whose column they have."""
        for name, ax in self:
            if name in rows and len(rows):
                curve(ax, rows, self.along, name, series, band, color=colour)
                entry(ax, "theory", lw=1.4)

    def training(
        self, runs: pd.DataFrame, look: Look, series: str | None = None, legend_entry: bool = True
    ) -> None:
        """Draw the means of these runs over their seeds, and say in the legend what points are."""
        for name, ax in self:
            # Another class may lack the column. Runs without any number are marked in every panel.
            if runs[name].notna().any() or runs.test_error.isna().all():
                converged, style = runs.status == "converged", (look.colour, look.shape, look.label)
                points(ax, runs[self.along], runs[name], converged, *style, series)
                if legend_entry:
                    entry(ax, "training", marker="o")
                explain(ax, MEANS)

    def log_x(self, low: float = 0.0, high: float = np.inf) -> None:
        """Make the x axis logarithmic; given the ends of its values, only if they are far apart."""
        for ax in self.axes.values():
            log_x(ax, low, high)

    def finished(self) -> Sheet:
        legend(self.figure)
        return self.figure


def curve(
    ax: Axes,
    rows: pd.DataFrame,
    along: str,
    name: str,
    series: Any,
    band: bool = False,
    **style: Any,
) -> Line2D:
    """Draw the column `name` of the theory as a line, with a `band` of two standard errors.

    The line is dotted where it is in doubt, and level if the rows do not depend on `along`. A point
    that no solid line reaches is a star, since the other markers mean training.
    """
    style = {"lw": 1.4} | style
    dotted: dict[str, Any] = style | {"ls": ":"}
    if along not in rows:
        if doubt := DOUBTS.get(rows.status.iloc[0]):
            entry(ax, doubt, ls=":")
        return ax.axhline(rows[name].iloc[0], gid=series, **(dotted if doubt else style))
    rows = rows.assign(series=series).sort_values(along, kind="stable", ignore_index=True)
    x, y = rows[along], rows[name].astype(float)
    errors = {"err": rows[f"{name}_err"].astype(float)} if f"{name}_err" in rows else {}
    record(ax, rows.series.to_numpy(), x, y, **errors, status=rows.status)
    if band:
        width = 2 * errors["err"]
        ax.fill_between(x, y - width, y + width, color=style["color"], alpha=0.2, lw=0)
    doubtful = mark_doubts(ax, rows, along, name) | rows.status.isin(UNTUNED)
    (line,) = ax.plot(x, y.mask(doubtful), **style)
    for _, run in rows[doubtful].groupby((~doubtful).cumsum()):
        reach = rows.loc[run.index[0] - 1 : run.index[-1] + 1].index  # as far as the solid line
        ax.plot(x[reach], y[reach], **dotted)
    for status in rows.status[rows.status.isin(UNTUNED)].unique():
        entry(ax, UNTUNED[status], ls=":", lw=1.4)
    solid = y.notna() & ~doubtful
    lone = (solid & ~_has_neighbour(solid)) | (y.notna() & ~_has_neighbour(y.notna()))
    for is_doubtful, at in x[lone].groupby(doubtful):
        star: dict[str, Any] = {"marker": "*", "ls": "", "mfc": "white" if is_doubtful else None}
        ax.plot(at, y[at.index], color=style["color"], ms=5 * style["lw"], **star)
        label = "a single point, in doubt" if is_doubtful else "a single point of the theory"
        entry(ax, label, spare=not is_doubtful, ms=7, **star)
    return line


def mark_doubts(ax: Axes, rows: pd.DataFrame, along: str, name: str) -> pd.Series:
    """Put crosses on the rows of the theory that are in doubt, and return which rows those are.

    A row that has failed without a number has its cross at the foot of the panel.
    """
    labels = rows.status.map(DOUBTS).astype(object)
    if "not_converged" in rows:  # each row sums up several fixed points
        labels = labels.mask(rows.not_converged > 0, DOUBTS["not_converged"])
    is_lost = rows[name].isna() & ~rows.status.isin(["converged", "absent"])
    is_lost &= rows.filter(LOSSES).isna().all(axis=1)  # or its class just lacks this column
    labels = labels.mask(is_lost & labels.isna(), rows.status.str.replace("_", " "))
    for (label, at_foot), marked in rows.groupby([labels.to_numpy(), is_lost.to_numpy()]):
        every = 1 + (len(marked) - 1) // MOST_CROSSES
        y = [0.03] * len(marked) if at_foot else marked[name]
        transform = ax.get_xaxis_transform() if at_foot else ax.transData
        flag(ax, marked[along], y, label, transform=transform, markevery=every)
    return labels.notna()


def _has_neighbour(chosen: pd.Series) -> pd.Series:
    return chosen.shift(1, fill_value=False) | chosen.shift(-1, fill_value=False)
