"""Any model's branches: along α, and as phases over α and one more axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.catalog.kinds import shown
from attnphase.figures.bayes import bayes_line, located
from attnphase.figures.curves import UNSURE, Curves, Tables
from attnphase.figures.labels import name_line
from attnphase.figures.legend import entry, key, legend
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    ALPHA,
    CHANGES,
    RECOVERY,
    UNSOLVED,
    axis_name,
    colours,
    flag,
    hollow,
    is_continuous,
    literal,
    log_ticks,
    marker,
    points,
    starts,
    value_name,
)
from attnphase.tables.cells import drawn
from attnphase.tables.measured import lowest
from attnphase.tables.text import short

HALF = 0.3  # of a band's height. Bands that touched would draw a boundary that nobody located.


def branches(tables: Tables) -> Figure:
    """Lines are theory: thick where a branch is the global minimum, thin where it is not, dotted
    where it is a saddle, and dashed past replica symmetry.
    """
    names, curves = drawn(tables["theory"]), Curves(tables)
    figure, axes = panels(names, aspect=0.85 if len(names) < 4 else 0.7, sharex=True)
    for ax, name in zip(axes, names, strict=True):
        curves.draw(ax, name)
        if "training" in tables:
            _runs(ax, tables["training"], name, curves.colours)
        curves.mark_thresholds(ax)
        ax.set(xlabel=ALPHA, ylabel=value_name(name))
        _scale(ax, *curves.alpha[[0, -1]])
    if "training" in tables:
        figure.explained.append(
            "Points are training at finite d, as means over seeds with standard errors. Their "
            "shape is the start, and their colour the branch that the runs ended on."
        )
    bayes_line(axes[names.index("test_error")], tables)
    legend(figure)
    return figure


def _runs(ax: Axes, training: pd.DataFrame, name: str, palette: dict[str, str]) -> None:
    for (init, branch), runs in training.fillna({"branch": "no branch"}).groupby(
        ["init", "branch"]
    ):
        shape, ok = marker(init, training.init), runs.status == "converged"
        y, series = runs.reindex(columns=[name])[name], f"{init} start, ends {branch}"
        points(ax, runs.alpha, y, ok, palette[branch], shape, series=series)
        key(ax, literal(branch), palette[branch])
    starts(ax, training.init)


def phases(tables: Tables, axis: str) -> Figure:
    """Each band is one setting, coloured by the branch that is the global minimum in theory.
    Nothing is known between the bands.
    """
    figure, (ax,) = panels(1, aspect=0.7)
    changes, theory, palette = tables["transitions"], tables["theory"], colours(tables)
    values = sorted(changes[axis].unique())
    places = {value: k for k, value in enumerate(values)}
    low, high = shown(theory.alpha.unique())
    recovery = {name: _by(tables["bayes_thresholds"], axis, values) for name in located(tables)}
    found = [x for name, rows in recovery.items() for x in rows[name] if x > 0]
    low = 0.8 * np.nanmin([low, *changes.alpha, *found])
    high = min(1.25 * np.nanmax([high, *changes.alpha, *found]), changes.alpha_max.max())
    for value, rows in changes.groupby(axis):
        _band(ax, rows, places[value], (low, high), palette)
    for kind, rows in changes.dropna(subset="alpha").groupby("transition"):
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
    ax.set(xlabel=ALPHA, ylabel=axis_name(axis), xlim=(low, high), ylim=(-0.5, len(values) - 0.5))
    _scale(ax, low, high)
    legend(figure)
    return figure


def _by(rows: pd.DataFrame, axis: str, values: list[object]) -> pd.DataFrame:
    """With a row for each value, also of an axis that they do not depend on."""
    return rows if axis in rows else rows.merge(pd.DataFrame({axis: values}), how="cross")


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
        flag(ax, [0.5], [place], f"the search: {status}", transform=ax.get_yaxis_transform())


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


def _scale(ax: Axes, low: float, high: float) -> None:
    if high > 12 * low:
        ax.set_xscale("log")
        log_ticks(ax.xaxis)
