"""The phases of a model that has no order parameter, over α and one more axis."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from attnphase.results.figures.bayes import located
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.plane import Plane
from attnphase.results.figures.sheet import explain, panels
from attnphase.results.figures.style import (
    CHANGES,
    RECOVERY,
    colours,
    flag,
    is_continuous,
    kinds_of_change,
    literal,
    log_x,
)
from attnphase.results.figures.threshold_lines import UNSOLVED_THRESHOLD, with_axis
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.text import short
from attnphase.study.catalog.kinds import shown

HALF = 0.3  # of a band's height. Bands that touched would draw a boundary that nobody located.


def bands(tables: Tables, axis: str) -> Figure:
    """Each band is one setting, coloured by the branch that is the global minimum in theory.
    Nothing is known between the bands.
    """
    figure, (ax,) = panels(1, aspect=0.7)
    changes = tables["transitions"]
    values = sorted(changes[axis].unique())
    plane = Plane(ax, tables, axis, places={value: k for k, value in enumerate(values)})
    low, high = shown(tables["theory"].alpha.unique())
    recovery = {name: with_axis(tables, name, axis) for name in located(tables)}
    found = [x for name, rows in recovery.items() for x in rows[name] if x > 0]
    low = 0.8 * np.nanmin([low, *changes.alpha, *found])
    high = max(
        1.1 * high,
        min(1.25 * np.nanmax([high, *changes.alpha, *found]), 1.1 * changes.alpha_max.max()),
    )
    for _, rows in changes.groupby(axis):
        _band(plane, rows, low, high)
    for kind, rows in kinds_of_change(changes).groupby("transition"):
        at = plane.height(rows)
        ax.vlines(rows.alpha, at - HALF, at + HALF, lw=1.1, **CHANGES[kind])
        ax.errorbar(rows.alpha, at, xerr=rows.alpha_err, ls="", color="black", elinewidth=0.8)
        record(ax, kind, rows.alpha, rows[axis], err=rows.alpha_err, status=rows.branch_above)
        explain(ax, "Black marks are the transitions, with 95% error bars.")
    for name, rows in recovery.items():
        at = plane.height(rows)
        x, y = np.repeat(rows[name], 3), np.ravel([at - HALF, at + HALF, at * np.nan], "F")
        (line,) = ax.plot(x, y, lw=1.1, **RECOVERY[name] | {"label": None})
        name_line(line, RECOVERY[name]["label"])
        record(ax, name, rows[name], rows[axis], err=rows[f"{name}_err"])
        unsure = rows[f"{name}_status"] == "not_converged"
        flag(ax, rows[name][unsure], at[unsure], UNSOLVED_THRESHOLD)
    if "training" in tables:
        plane.training()
    plane.failed_fixed_points()
    step = 1 + len(values) // 12 if is_continuous(changes[axis]) else 1
    labels = [literal(short(x, axis, tables.model)) for x in values[::step]]
    ax.set_yticks(range(0, len(values), step), labels)
    ax.set(xlim=(low, high), ylim=(-0.5, len(values) - 0.5))
    log_x(ax, low, high)
    legend(figure)
    return figure


def _band(plane: Plane, rows: pd.DataFrame, low: float, high: float) -> None:
    """Shade one setting's branches as far as its transitions were sought."""
    ax, place, palette = plane.ax, plane.height(rows).iloc[0], colours(plane.tables)
    y, high = [place - HALF, place + HALF], min(high, rows.alpha_max.max())
    edges = [low, *rows.alpha, high] if (rows.status != "none").all() else [low, high]
    names = [rows.branch_below.iloc[0], *rows.branch_above]
    for start, end, branch in zip(edges, edges[1:], names, strict=False):
        if plane.region(y, start, end, "_", color=palette[branch], alpha=0.35):
            key(ax, literal(branch), palette[branch], alpha=0.35, lw=7, solid_capstyle="butt")
    known = pd.Series(edges, dtype=float)
    for start, end in sorted(set(zip(known.ffill(), known.bfill(), strict=True))):
        plane.unlocated(y, start, end)
    for status in set(rows.status) - {"found", "none"}:
        label = f"the search: {status.replace('_', ' ')}"
        flag(ax, [0.5], [place], label, transform=ax.get_yaxis_transform())
