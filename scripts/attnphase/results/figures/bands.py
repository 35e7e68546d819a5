"""The phases of a model that has no order parameter, over α and one more axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.results.figures.bayes import located
from attnphase.results.figures.curves import UNSURE
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import entry, key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    CHANGES,
    RECOVERY,
    UNSOLVED,
    axis_name,
    colours,
    flag,
    hollow,
    is_continuous,
    kinds_of_change,
    literal,
    log_x,
)
from attnphase.results.figures.threshold_lines import with_axis
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest
from attnphase.results.tables.text import short
from attnphase.study.catalog.kinds import shown

HALF = 0.3  # of a band's height. Bands that touched would draw a boundary that nobody located.


def bands(tables: Tables, axis: str) -> Figure:
    """Each band is one setting, coloured by the branch that is the global minimum in theory.
    Nothing is known between the bands.
    """
    figure, (ax,) = panels(1, aspect=0.7)
    changes, theory, palette = tables["transitions"], tables["theory"], colours(tables)
    values = sorted(changes[axis].unique())
    places = {value: k for k, value in enumerate(values)}
    low, high = shown(theory.alpha.unique())
    recovery = {name: with_axis(tables, name, axis) for name in located(tables)}
    found = [x for name, rows in recovery.items() for x in rows[name] if x > 0]
    low = 0.8 * np.nanmin([low, *changes.alpha, *found])
    high = min(1.25 * np.nanmax([high, *changes.alpha, *found]), changes.alpha_max.max())
    for value, rows in changes.groupby(axis):
        _band(ax, rows, places[value], (low, high), palette)
    for kind, rows in kinds_of_change(changes).groupby("transition"):
        at, style = rows[axis].map(places), CHANGES[kind]
        ax.vlines(rows.alpha, at - HALF, at + HALF, lw=1.1, **style)
        ax.errorbar(rows.alpha, at, xerr=rows.alpha_err, ls="", color="black", elinewidth=0.8)
        record(ax, kind, rows.alpha, rows[axis], err=rows.alpha_err, status=rows.branch_above)
    if changes.alpha.notna().any():
        figure.explained.append("Black marks are the transitions, with 95% error bars.")
    for name, rows in recovery.items():
        at = rows[axis].map(places)
        x, y = np.repeat(rows[name], 3), np.ravel([at - HALF, at + HALF, at * np.nan], "F")
        (line,) = ax.plot(x, y, lw=1.1, **RECOVERY[name] | {"label": None})
        name_line(line, RECOVERY[name]["label"])
        record(ax, name, rows[name], rows[axis], err=rows[f"{name}_err"])
        unsure = rows[f"{name}_status"] == "not_converged"
        flag(ax, rows[name][unsure], at[unsure], UNSOLVED)
    if "training" in tables:
        _ends(ax, tables["training"], axis, places, palette)
        figure.explained.append(
            "Dots are training: each has the colour of the branch that most seeds' lowest runs "
            "ended on, and is hollow if one of those did not converge."
        )
    failed = theory[theory.status.isin(UNSURE)]
    flag(ax, failed.alpha, failed[axis].map(places), UNSOLVED)
    step = 1 + len(values) // 12 if is_continuous(changes[axis]) else 1
    ax.set_yticks(range(0, len(values), step), [literal(short(x, axis)) for x in values[::step]])
    ax.set(
        xlabel=ALPHA,
        ylabel=axis_name(axis, tables.model),
        xlim=(low, high),
        ylim=(-0.5, len(values) - 0.5),
    )
    log_x(ax, low, high)
    legend(figure)
    return figure


def _band(
    ax: Axes, rows: pd.DataFrame, place: int, ends: tuple[float, float], palette: dict[str, str]
) -> None:
    """Across a transition that was not located, the band is left blank."""
    edges = [ends[0], *rows.alpha, ends[1]] if (rows.status != "none").all() else list(ends)
    names = [rows.branch_below.iloc[0], *rows.branch_above]
    for start, end, branch in zip(edges, edges[1:], names, strict=False):
        if start < end:
            style: dict[str, Any] = {"color": palette[branch], "alpha": 0.35}
            ax.fill_betweenx([place - HALF, place + HALF], start, end, lw=0, **style)
            key(ax, literal(branch), palette[branch], alpha=0.35, lw=7, solid_capstyle="butt")
    for status in set(rows.status) - {"found", "none"}:
        flag(
            ax,
            [0.5],
            [place],
            f"the search: {status.replace('_', ' ')}",
            transform=ax.get_yaxis_transform(),
        )


def _ends(
    ax: Axes, training: pd.DataFrame, axis: str, places: dict[object, int], palette: dict[str, str]
) -> None:
    best = lowest(training, [axis, "alpha", "seed"]).dropna(subset="branch").reset_index()
    for (value, alpha), runs in best.groupby([axis, "alpha"]):
        branch, ok = runs.branch.mode()[0], (runs.status == "converged").all()
        face = palette[branch] if ok else "white"
        ax.plot(alpha, places[value], "o", ms=4, color=palette[branch], mfc=face)
        record(ax, f"training, ends {branch}", alpha, value, converged=ok)
        entry(ax, "training", marker="o")
        if not ok:
            hollow(ax)
