"""Where descent ends from a random start."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.plane import Plane
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    LINES,
    MARKERS,
    SHAPES,
    axis_name,
    colours,
    hollow,
    marked,
    shades,
    upright,
)
from attnphase.results.figures.threshold_lines import threshold_line
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.text import short


def shares(tables: Tables, axis: str) -> Figure:
    """The share of runs from a random start that end in each way, with the theory's α_c. Along α
    alone they have their 95% intervals; random_starts.csv has those for every point.
    """
    outcomes, model, palette = tables["random_starts"], tables.model, colours(tables)
    known = {*model.branches, *tables["training"].branch}  # a failure is an ending too
    endings = {k: rows for k, rows in outcomes.groupby(model.ending, sort=False) if k in known}
    if outcomes[axis].nunique() == 1:
        figure, (ax,) = panels(1)
        for name, rows in endings.items():
            _along(ax, rows, name, palette[name])
        for row in tables["thresholds"].dropna(subset="alpha_c").itertuples():
            upright(ax, row.alpha_c, marked(LINES["alpha_c"], row.alpha_c_status))
        ax.set(xlabel=ALPHA, ylabel="share of runs")
    else:
        figure, axes = panels(list(endings) or 1, aspect=0.7, sharex=True, sharey=True)
        for ax, (name, rows) in zip(axes, endings.items(), strict=False):
            at = rows.set_index(["alpha", axis])
            shading = LinearSegmentedColormap.from_list("", ["white", palette[name]])
            mesh = Plane(ax, tables, axis).trained_tiles(
                at.probability, at.not_converged == 0, cmap=shading, vmin=0, vmax=1
            )
            ax.figure.colorbar(mesh, ax=ax, ticks=[0, 1], label="share")
            ax.set(title=f"ends {name}")
            threshold_line(ax, tables, "alpha_c", axis)
    legend(figure)
    return figure


def _along(ax: Axes, rows: pd.DataFrame, name: str, colour: str) -> None:
    style: dict[str, Any] = {"color": colour, "marker": MARKERS.get(name, "o"), "ms": 4}
    ax.fill_between(rows.alpha, rows.low, rows.high, color=colour, alpha=0.15, lw=0)
    ax.plot(rows.alpha, rows.probability, **style)
    key(ax, f"ends {name}", colour, style["marker"])
    ok = rows.not_converged == 0
    record(ax, name, rows.alpha, rows.probability, low=rows.low, high=rows.high, converged=ok)
    if not ok.all():
        ax.plot(rows.alpha[~ok], rows.probability[~ok], ls="", mfc="white", **style)
        hollow(ax)


def random_gap(tables: Tables, axis: str) -> Figure:
    """The α at which half the runs from a random start find the order parameter, with 95%
    intervals, beside the theory's α_c. Between the two the best solution has it, and training
    misses it. An arrow stands at the end of the grid where the share never crossed one half. Hollow
    points rest on some runs that had not converged. Each panel is one optimizer.
    """
    table = tables["random_thresholds"]
    figure, axes = panels(sorted(table.optimizer.unique()), sharey=True, sharex=True)
    pairs = sorted(set(zip(table.dim, table.method, strict=True)))
    palette = dict(zip(pairs, shades(len(pairs)), strict=True))
    step = 0.012 * (np.ptp(table[axis]) or table[axis].abs().max())  # so that no mark hides another
    for ax, (optimizer, rows) in zip(axes, table.groupby("optimizer"), strict=True):
        threshold_line(ax, tables, "alpha_c", axis)
        series = rows.groupby(["dim", "method"])
        for k, ((d, method), runs) in enumerate(series):
            colour, shape = palette[d, method], SHAPES[k % len(SHAPES)]
            y, half = runs[axis] + step * (k - (series.ngroups - 1) / 2), runs.alpha_half
            label = f"$d$ = {d}, {short(method, 'method', tables.model)}"
            ok = runs.not_converged == 0
            ax.plot(half, y, marker=shape, ms=4, lw=0.8, color=colour)
            key(ax, label, colour, shape)
            low, high = runs.alpha_half_low, runs.alpha_half_high
            record(ax, label, half, runs[axis], low=low, high=high, converged=ok)
            ax.hlines(y, low.clip(runs.alpha_min), high.clip(upper=runs.alpha_max), colour, lw=0.8)
            if (unsettled := ~ok & half.notna()).any():
                ax.plot(half[unsettled], y[unsettled], shape, ms=4, mfc="white", mec=colour)
                hollow(ax)
            for index, run in runs[half.isna()].iterrows():
                x, arrow = (
                    (run.alpha_min, "<") if _is_past(tables, run, axis) else (run.alpha_max, ">")
                )
                ax.plot(x, y[index], arrow, color=colour, gid=f"{label}, never crossed")
        ax.set(title=str(optimizer), xlabel=ALPHA, ylabel=axis_name(axis, tables.model))
    legend(figure)
    return figure


def _is_past(tables: Tables, run: pd.Series, axis: str) -> bool:
    """Whether most runs have the order parameter at the largest α."""
    outcomes, same = tables["random_starts"], [axis, "dim", "method"]
    last = outcomes[(outcomes[same] == run[same]).all(axis=1) & (outcomes.alpha == run.alpha_max)]
    return bool(
        last.probability[last[tables.model.ending].map(tables.model.is_ordered)].sum() > 0.5
    )
