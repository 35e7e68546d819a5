"""The figures of attention of extensive rank."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.models.extensive.sample import RESOLVED
from attnphase.models.extensive.spectrum import rule
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.paths import at_alphas, spread
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    COLOURS,
    DOUBTS,
    SHAPES,
    axis_name,
    both,
    flag,
    log_x,
    note,
    points,
    shades,
    value_name,
    wrapped,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.text import value_names

NAMES = ("test_error", "train_loss", "rank", "matrix_error")
MOST_BINS, IN_A_BIN = 30, 12


def along(tables: Tables, axis: str, other: str | None = None) -> Figure:
    """Lines join the theory's points, at d = ∞. Marks are training, as means over seeds with
    standard errors. The rank is the share of the eigenvalues of S that are above zero. Without
    noise, the dash-dotted line is the Bayes-optimal error.
    """
    figure, axes = panels(list(NAMES), aspect=0.7, sharex=True)
    grid = tables.get("training", tables["theory"])
    values = sorted(grid[other].unique()) if other else [None]
    labels = value_names(grid, other, values, tables.model) if other else [""]
    palette = shades(len(values)) if other else ["black"]
    for value, label, colour, shape in zip(values, map(wrapped, labels), palette, cycle(SHAPES)):
        own = tables.at(other, value)
        for ax, name in zip(axes, NAMES, strict=True):
            shade = colour if other in own["theory"] else "black"
            _line(ax, own["theory"], axis, name, f"theory, {label}", color=shade)
            if "training" in own:
                runs = own["training"]
                ok, series = runs.status == "converged", f"training, {label}"
                points(ax, runs[axis], runs[name], ok, colour, shape, label, series)
            elif other:
                key(ax, label, colour)
            both(ax, trains="training" in own)
            if name in own.get("bayes", ()):
                _bayes(ax, own["bayes"], axis, name, colour if other in own["bayes"] else None)
    for ax, name in zip(axes, NAMES, strict=True):
        ax.set(xlabel=axis_name(axis, tables.model), ylabel=value_name(name, tables.model))
        log_x(ax, grid[axis].min(), grid[axis].max())
    legend(figure)
    return figure


def spectrum(tables: Tables) -> Figure:
    """The eigenvalues of the student's S that are above zero. Bars are training, pooled over the
    seeds, and the line is the theory's density. The area of each is the rank over d.
    """
    theory = tables["theory"].sort_values("alpha")
    theory = theory[theory.alpha.isin(spread(theory.alpha.unique()))]
    figure, axes = panels(at_alphas(theory.alpha), aspect=0.7)
    for ax, point in zip(axes, theory.itertuples(), strict=True):
        doubt = f"\n{DOUBTS[point.status]}" if point.status in DOUBTS else ""
        ax.set(title=rf"$\alpha$ = {point.alpha:g}{doubt}", xlabel="eigenvalue", ylabel="density")
        if "spectra" in tables:
            _bars(ax, tables["spectra"][tables["spectra"].alpha == point.alpha])
        if point.rank > 0:
            x, _, g = rule(point.delta, point.teacher_width, point.epsilon)
            x, y = point.gain * (x - point.epsilon), g.imag / (np.pi * point.gain)
            ax.plot(x[x > 0], y[x > 0], color="black", lw=1.3, label="theory")
            ax.set_ylim(0, min(ax.get_ylim()[1], 6 * np.median(y[x > 0])))
        else:
            note(ax, "S = 0" if point.rank == 0 else "no theory")
    legend(figure)
    return figure


def _bars(ax: Axes, rows: pd.DataFrame) -> None:
    above, ok = rows.eigenvalue[rows.eigenvalue > RESOLVED], (rows.status == "converged").all()
    if len(above):
        bins = min(MOST_BINS, 3 + len(above) // IN_A_BIN)
        counts, edges = np.histogram(above, bins, (0, above.max()))
        height, label = counts / np.diff(edges) / len(rows), "training"
        label += "" if ok else "; a run did not converge"
        ax.stairs(height, edges, fill=ok, color="#56B4E9", label=label)
        record(ax, "training", (edges[1:] + edges[:-1]) / 2, height, converged=ok)


def _line(ax: Axes, rows: pd.DataFrame, axis: str, name: str, series: str, **style: Any) -> Any:
    """It is level along an axis that the rows do not depend on."""
    series, style = series.removesuffix(", "), {"lw": 1.3} | style
    if axis not in rows:
        return ax.axhline(rows[name].iloc[0], gid=series, **style)
    rows = rows.sort_values(axis)
    (line,) = ax.plot(rows[axis], rows[name], gid=series, **style)
    for status, label in DOUBTS.items():
        doubtful = rows[rows.status == status]
        flag(ax, doubtful[axis], doubtful[name], label)
    return line


def _bayes(ax: Axes, rows: pd.DataFrame, axis: str, name: str, colour: Any = None) -> None:
    if rows[name].notna().any():
        style = {"color": colour or COLOURS["bayes"], "ls": "-."}
        name_line(_line(ax, rows, axis, name, "Bayes-optimal", **style), "Bayes-optimal")
