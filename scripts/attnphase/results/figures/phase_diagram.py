"""All regions and lines of the theory over α and one more axis."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from attnphase.model.arrays import Array
from attnphase.results.figures.bayes import located
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import SPARE, legend, remark
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    BASELINE,
    UNSOLVED,
    axis_name,
    colours,
    flag,
    log_x,
)
from attnphase.results.figures.threshold_lines import is_joined, line_styles, threshold_line
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.text import threshold_names


def regions(tables: Tables, axis: str) -> Figure:
    """The theory's regions. Right of α_c the global minimum has the order parameter, and right of
    α_l it beats the baseline. Left of α_c, a hatched band holds a saddle that has the order
    parameter, and a darker one such a minimum that is only local. Marks are located values. A line
    joins them only where they lie close, and an arrow stands where there is none. The shading
    follows those lines, and is blank where a boundary lies that was not located.
    """
    figure, (ax,) = panels(1, aspect=0.9)
    rows, theory, model = tables["thresholds"].sort_values(axis), tables["theory"], tables.model
    found = rows[list(line_styles(tables))].to_numpy(float)
    recovery = [x for name in located(tables) for x in tables["bayes_thresholds"][name] if x > 0]
    low = 0.5 * np.nanmin([*found.ravel(), *recovery, 0.5])
    high = min(rows.alpha_max.max(), 1.6 * np.nanmax([*found.ravel(), theory.alpha.max()]))
    half = 0.07 * (rows[axis].abs().max() or 1) if len(rows) == 1 else 0
    y = np.linspace(rows[axis].min() - half, rows[axis].max() + half, 300)
    _shade(ax, tables, y, lambda name: _bracket(rows, name, axis, y, (low, high)), (low, high))
    for name in [*line_styles(tables), *located(tables)]:
        threshold_line(ax, tables, name, axis)
    if pd.notna(limit := rows.iloc[0].get(f"{axis}_limit")):
        label = f"{threshold_names(model)[f'{axis}_limit'][1]}, {limit:.4f}"
        if y[0] <= limit <= y[-1]:
            name_line(ax.axhline(limit, gid=label, **BASELINE), label)
        else:
            remark(ax, f"{label}: off the axis")
        figure.explained.append("Above the limit the student never beats the baseline.")
    failed = theory[theory.status == "not_converged"]
    flag(ax, failed.alpha, failed[axis], UNSOLVED)
    log_x(ax)
    margin = 0.02 * np.ptp(y)
    ax.set(
        xlim=(low, high),
        ylim=(y[0] - margin, y[-1] + margin),
        xlabel=ALPHA,
        ylabel=axis_name(axis, model),
    )
    legend(figure)
    return figure


def _shade(
    ax: Axes, tables: Tables, y: Array, bracket: Callable[[str], Array], ends: tuple[float, float]
) -> None:
    """Each side has the name and the colour of the branches that are the global minimum there."""
    model, palette, theory = tables.model, colours(tables), tables["theory"]
    minima = sorted(
        set(theory.branch[theory.is_global.eq(True)]), key=lambda x: len(model.directions_of(x))
    )
    ordered = next(filter(model.is_ordered, [*model.branches, *minima]), model.order_parameter)
    below = [x for x in minima if not model.is_ordered(x)][::-1]
    above = model.mechanism([ordered, *filter(model.is_ordered, minima)][-1])
    left = palette[next(iter([*below, *model.branches]), "")]
    alpha_c, alpha_l = bracket("alpha_c"), bracket("alpha_l")
    onset = np.fmin(bracket(f"alpha_{ordered}_onset"), alpha_c)
    stable = np.fmin(np.fmax(bracket(f"alpha_{ordered}_stable"), onset), alpha_c)
    parts = [
        (
            ends[0],
            stable[0],
            left,
            0.15,
            " or ".join(below) or f"no {model.order_parameter} overlap",
        ),
        (stable[1], alpha_c[0], left, 0.35, f"… with a {ordered} local minimum"),
    ]
    if model.baseline:
        parts += [(alpha_c[1], alpha_l[0], palette[above], 0.2, f"{above}, loses to the baseline")]
        winning = np.fmax(alpha_c[1], alpha_l[1])
        parts += [(winning, ends[1], palette[above], 0.45, f"{above}, beats the baseline")]
    else:
        parts += [(alpha_c[1], ends[1], palette[above], 0.35, above)]
    for start, end, colour, opacity, label in parts:
        if np.any(np.subtract(end, start) > 0):
            area = ax.fill_betweenx(y, start, np.maximum(start, end), color=colour, alpha=opacity)
            area.set(lw=0, label=label, gid=SPARE if label.startswith("…") else None)
    if np.any(stable[0] > onset[1]):
        area = ax.fill_betweenx(y, onset[1], np.maximum(onset[1], stable[0]), hatch="////", lw=0)
        area.set(facecolor="none", edgecolor=palette[ordered], alpha=0.5)
        area.set(label=f"… with a {ordered} saddle", gid=SPARE)


def _bracket(
    rows: pd.DataFrame, name: str, axis: str, y: Array, ends: tuple[float, float]
) -> Array:
    """The least and the largest α that a threshold may have at each y. They meet along its line."""
    if name not in rows or (rows[f"{name}_status"] == "not_requested").all():
        return np.full((2, len(y)), np.nan)
    status, at = rows[f"{name}_status"].to_numpy(), rows[axis].to_numpy()
    alpha = np.where(np.isin(status, ["never", "beyond_range"]), ends[1], rows[name].astype(float))
    alpha = np.where(status == "below_range", ends[0], alpha)
    alpha = np.where(status == "not_converged", np.nan, alpha)
    after = np.searchsorted(at, y).clip(0, len(at) - 1)
    pair = np.sort(alpha[[(after - 1).clip(0), after]], 0)
    found = np.where(np.isnan(pair).any(0), np.array(ends)[:, None], pair)
    for _, run in rows[rows[name].notna()].groupby((~is_joined(rows, name)).cumsum()):
        if len(run) > 1:
            line = PchipInterpolator(run[axis], np.log(run[name]), extrapolate=False)(y)
            found = np.where(np.isnan(line), found, np.exp(line))
    if name == "alpha_l" and f"{axis}_limit" in rows:
        found[:, y > float(rows[f"{axis}_limit"].iloc[0])] = ends[1]
    return found
