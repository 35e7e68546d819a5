"""The student whose λ is tuned at each α."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.results.figures.bayes import bayes_line
from attnphase.results.figures.legend import entry, key, legend
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    DOUBTS,
    LINES,
    MARKERS,
    UNSOLVED,
    axis_name,
    colours,
    flag,
    literal,
    log_x,
    log_y,
    note,
    upright,
    value_name,
)
from attnphase.results.tables.cells import Tables

_MARKS = {
    "interior": ("", ""),
    "bracketed": ("|", r"interpolated between the $\lambda$ of the grid"),
    "edge": ("<", r"at an end of the grid of $\lambda$"),
    "branch_end": ("X", r"beside a $\lambda$ with another branch"),
}


def best_ridge(tables: Tables) -> Figure:
    """In theory, at each α: the λ at which the global minimum has the lowest test error, that
    error, and the student there. Grey lines are the global minimum at each fixed λ of the grid.
    They break where it changes its branch.
    """
    model, palette = tables.model, colours(tables)
    # A theory with one fixed point has no branches.
    best, theory = (
        tables[x].assign(branch=tables[x].get("branch", "")) for x in ("best_ridge", "theory")
    )
    names = ["best_ridge", "test_error", model.order_overlap]
    figure, axes = panels(names, sharex=True)
    fixed = theory[theory.is_global.eq(True)] if "is_global" in theory else theory
    for ax, name in zip(axes, names, strict=True):
        if name in fixed:
            _at_fixed_ridges(ax, fixed.sort_values("alpha"), name)
        for (branch, status), rows in best.dropna(subset=name).groupby(["branch", "status"]):
            (shape, meaning), usual = _MARKS[status], MARKERS.get(branch, "o")
            colour, series = (
                palette[branch] if branch else "black",
                f"{branch}, {status}".lstrip(", "),
            )
            ax.plot(rows.alpha, rows[name], shape or usual, ms=4, color=colour, gid=series)
            if name == "best_ridge":
                ax.errorbar(rows.alpha, rows[name], rows.best_ridge_err, ls="", color=colour)
            key(ax, literal(branch) or r"best $\lambda$", colour, usual)
            if meaning:
                entry(ax, meaning, marker=shape)
        doubtful = best[best.not_converged > 0]
        flag(ax, doubtful.alpha, doubtful[name], UNSOLVED)
        for value in tables.get("best_ridge_thresholds", {}).get("alpha_l", pd.Series()).dropna():
            upright(ax, value, LINES["alpha_l"])
        label = r"best $\lambda$" if name == "best_ridge" else value_name(name, model)
        ax.set(xlabel=axis_name("alpha", model), ylabel=label)
        log_x(ax)
    bayes_line(axes[1], tables)
    if best.best_ridge.isna().all():
        note(axes[0], "no theory")
    else:
        log_y(axes[0])
    legend(figure)
    return figure


def _at_fixed_ridges(ax: Axes, minima: pd.DataFrame, name: str) -> None:
    for ridge, rows in minima.groupby("ridge"):
        for _, run in rows.groupby((rows.branch != rows.branch.shift()).cumsum()):
            ax.plot(
                run.alpha, run[name], ".-", color="0.8", lw=0.6, ms=1.5, gid=f"ridge = {ridge:g}"
            )
    for status, label in DOUBTS.items():
        flag(
            ax, minima.alpha[minima.status == status], minima[name][minima.status == status], label
        )
