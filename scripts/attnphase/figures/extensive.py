"""The figures of attention of extensive rank."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.extensive.sample import RESOLVED
from attnphase.extensive.spectrum import rule
from attnphase.figures.curves import Tables
from attnphase.figures.dynamics import at_alphas
from attnphase.figures.labels import name_line
from attnphase.figures.legend import key, legend
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    COLOURS,
    SHAPES,
    UNSOLVED,
    axis_name,
    both,
    flag,
    log_ticks,
    note,
    points,
    shades,
    wrapped,
)
from attnphase.tables.text import value_names

ALPHA = r"$\alpha = n/d^2$"
NAMES = {"test_error": "test error", "train_loss": "training loss", "rank": "rank over $d$"}
NAMES |= {"matrix_error": r"tr$(S - S^*)^2/d$"}
DOUBTS = {"not_converged": UNSOLVED, "too_narrow": "the student is too narrow"}
MOST_PANELS, MOST_BINS, IN_A_BIN = 6, 30, 12


def along(tables: Tables, axis: str, other: str | None = None) -> Figure:
    """Lines join the theory's points, at d = ∞. Marks are training, as means over seeds with
    standard errors. The rank is the share of the eigenvalues of S that are above zero. Without
    noise, the dash-dotted line is the Bayes-optimal error.
    """
    figure, axes = panels(list(NAMES), aspect=0.7, sharex=True)
    grid = tables.get("training", tables["theory"])
    values = sorted(grid[other].unique()) if other else [None]
    labels = value_names(grid, other, values) if other else [""]
    palette = shades(len(values)) if other else ["black"]
    for value, label, colour, shape in zip(values, map(wrapped, labels), palette, cycle(SHAPES)):
        own = {n: t[t[other] == value] if other in t else t for n, t in tables.items()}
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
    for ax, name in zip(axes, NAMES.values(), strict=True):
        ax.set(ylabel=name)
        _across(ax, grid[axis])
    legend(figure)
    return figure


def best_ridge(tables: Tables) -> Figure:
    """In theory, at each α: the λ of lowest test error, that error, and the rank there. Grey lines
    are the λ of the grid. A triangle is at an end of that grid, so a better λ may lie beyond it.
    """
    best, theory = tables["best_ridge"], tables["theory"]
    names = "best_ridge", "test_error", "rank"
    figure, axes = panels(names, sharex=True)
    for ax, name in zip(axes, names, strict=True):
        for ridge, rows in theory.groupby("ridge") if name in theory else ():
            _line(ax, rows, "alpha", name, f"ridge = {ridge:g}", color="0.8", lw=0.6)
        for status, rows in best.dropna(subset=name).groupby("status"):
            mark, label = ("<", "at an end of the grid") if status == "edge" else ("o", "best λ")
            ax.plot(rows.alpha, rows[name], mark, ms=3.5, color="black", label=label)
        doubtful = best[best.not_converged > 0]
        flag(ax, doubtful.alpha, doubtful[name], DOUBTS["not_converged"])
        ax.set(ylabel=NAMES.get(name, r"best $\lambda$"))
        _across(ax, theory.alpha)
    if "bayes" in tables:
        _bayes(axes[1], tables["bayes"], "alpha", "test_error")
    if best.best_ridge.notna().any():
        axes[0].set_yscale("log")
        log_ticks(axes[0].yaxis)
    legend(figure)
    return figure


def spectrum(tables: Tables) -> Figure:
    """The eigenvalues of the student's S that are above zero. Bars are training, pooled over the
    seeds, and the line is the theory's density. The area of each is the rank over d.
    """
    theory = tables["theory"].sort_values("alpha")
    theory = theory.iloc[
        np.unique(np.linspace(0, len(theory) - 1, MOST_PANELS).round()).astype(int)
    ]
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


def _across(ax: Axes, values: pd.Series) -> None:
    ax.set(xlabel=ALPHA if values.name == "alpha" else axis_name(str(values.name)))
    if values.max() > 12 * values.min() > 0:
        ax.set_xscale("log")
        log_ticks(ax.xaxis)
