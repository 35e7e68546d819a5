"""The student whose λ is tuned at each α."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.results.figures.bayes import bayes_line, bayes_lines
from attnphase.results.figures.compared import each_of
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
    marked,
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
        tuned = tables.get("best_ridge_thresholds", pd.DataFrame())
        for row in tuned.dropna(subset="alpha_l").itertuples() if "alpha_l" in tuned else ():
            upright(ax, row.alpha_l, marked(LINES["alpha_l"], row.alpha_l_status))
        label = r"best $\lambda$" if name == "best_ridge" else value_name(name, model)
        ax.set(xlabel=axis_name("alpha", model), ylabel=label)
        log_x(ax)
    bayes_line(axes[1], tables)
    if best.best_ridge.isna().all():
        note(axes[0], "no theory")
    elif best.best_ridge.min() > 0:
        log_y(axes[0])
    legend(figure)
    return figure


def tuned(tables: Tables, *varied: str) -> Figure:
    """In theory: the test error of each model at its own best ridge, and that ridge. A hollow mark
    is at an end of the grid of λ, or beside another branch, and so is no true minimum.
    """
    names, listed = ["test_error", "best_ridge"], tables["best_ridge"]
    figure, axes = panels(names, aspect=0.7, sharex=True)
    parts = each_of(tables, listed, [x for x in varied if x in listed])
    for own, label, colour, shape in parts:
        rows = own["best_ridge"].sort_values("alpha")
        for ax, name in zip(axes, names, strict=True):
            ax.plot(rows.alpha, rows[name], marker=shape, ms=4, color=colour, lw=1.2, gid=label)
            if len(edge := rows[rows.status.isin(["edge", "branch_end"])]):
                ax.plot(edge.alpha, edge[name], shape, ms=4, color=colour, mfc="white")
                entry(ax, r"no best $\lambda$ inside the grid", marker="o", mfc="white")
            doubtful = rows[rows.not_converged > 0]
            flag(ax, doubtful.alpha, doubtful[name], UNSOLVED)
            key(ax, label, colour, shape)
    bayes_lines(axes[0], parts)
    for ax, label in zip(axes, ["test error", r"best $\lambda$"], strict=True):
        ax.set(xlabel=axis_name("alpha", tables.model), ylabel=label)
        log_x(ax)
    if listed.best_ridge.min() > 0:
        log_y(axes[1])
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
