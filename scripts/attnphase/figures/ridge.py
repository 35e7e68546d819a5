"""The student whose λ is tuned at each α."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.figures.curves import Tables
from attnphase.figures.legend import entry, key, legend
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    ALPHA,
    COLOURS,
    LINES,
    MARKERS,
    UNSOLVED,
    flag,
    log_ticks,
    note,
    upright,
)

_VALUES = {"best_ridge": r"best $\lambda$", "test_error": "test error", "theta": r"$\theta$"}
_MARKS = {
    "interior": ("", ""),
    "bracketed": ("|", r"interpolated between the $\lambda$ of the grid"),
    "edge": ("<", r"at an end of the grid of $\lambda$"),
    "branch_end": ("X", r"beside a $\lambda$ with another branch"),
}


def best_ridge(tables: Tables) -> Figure:
    """In theory, at each α: the λ at which the global minimum has the lowest test error, that
    error, and its θ. Grey lines are the global minimum at each fixed λ of the grid. They break
    where it changes its branch.
    """
    best, theory = tables["best_ridge"], tables["theory"]
    figure, axes = panels(list(_VALUES), sharex=True)
    fixed = theory[theory.is_global.fillna(False).astype(bool)].sort_values("alpha")
    for ax, (name, label) in zip(axes, _VALUES.items(), strict=True):
        if name in fixed:
            _at_fixed_ridges(ax, fixed, name)
        for (branch, status), rows in best.groupby(["branch", "status"]):
            marker, meaning = _MARKS[status]
            series = f"{branch}, {status}"
            shape = marker or MARKERS[branch]
            ax.plot(rows.alpha, rows[name], shape, ms=4, color=COLOURS[branch], gid=series)
            if name == "best_ridge" and "best_ridge_err" in rows:
                ax.errorbar(
                    rows.alpha, rows[name], rows.best_ridge_err, ls="", color=COLOURS[branch]
                )
            key(ax, branch, COLOURS[branch], MARKERS[branch])
            if meaning:
                entry(ax, meaning, marker=marker)
        doubtful = best[best.not_converged > 0]
        flag(ax, doubtful.alpha, doubtful[name], UNSOLVED)
        for value in tables["best_ridge_thresholds"].alpha_l.dropna():
            upright(ax, value, LINES["alpha_l"])
        ax.set(xscale="log", xlabel=ALPHA, ylabel=label)
        log_ticks(ax.xaxis)
    if best.best_ridge.isna().all():
        note(axes[0], "no theory")
    else:
        axes[0].set_yscale("log")
        log_ticks(axes[0].yaxis)
    legend(figure)
    return figure


def _at_fixed_ridges(ax: Axes, minima: pd.DataFrame, name: str) -> None:
    for ridge, rows in minima.groupby("ridge"):
        for _, run in rows.groupby((rows.branch != rows.branch.shift()).cumsum()):
            ax.plot(
                run.alpha, run[name], ".-", color="0.8", lw=0.6, ms=1.5, gid=f"ridge = {ridge:g}"
            )
