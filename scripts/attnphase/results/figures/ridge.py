"""The student whose λ is tuned at each α."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from attnphase.model.symbols import tex
from attnphase.results.figures.bayes import bayes_line, bayes_lines
from attnphase.results.figures.compared import each_of
from attnphase.results.figures.curve_panels import Curves, Look, curve
from attnphase.results.figures.sheet import explain
from attnphase.results.figures.style import LINES, colours, literal, log_y, marked, note, upright
from attnphase.results.tables.cells import Tables
from attnphase.study.catalog.axes import axis_named


def best_ridge(tables: Tables) -> Figure:
    """In theory, at each α: the λ at which the global minimum has the lowest test error, that
    error, and the student there. Grey lines are the global minimum at each fixed λ of the grid.
    All lines break where the global minimum changes its branch.
    """
    model, palette = tables.model, colours(tables)
    curves = Curves(model, ["best_ridge", "test_error", model.order_overlap], aspect=0.85)
    theory = tables["theory"]
    minima = theory[theory.is_global.eq(True)] if "is_global" in theory else theory
    for ridge, rows in minima.groupby("ridge"):
        for _, run in _stretches(rows):
            for name in run.filter(curves.axes):
                curve(
                    curves.axes[name], run, "alpha", name, f"ridge = {ridge:g}", color="0.8", lw=0.6
                )
    for branch, rows in _stretches(tables["best_ridge"]):
        look = Look(literal(branch), palette[branch] if branch else "black", "")
        _tuned_curve(curves, rows, look, [f"{branch}, {x}".lstrip(", ") for x in rows.status])
    thresholds = tables.get("best_ridge_thresholds", pd.DataFrame())
    for row in thresholds.dropna(subset="alpha_l").itertuples() if "alpha_l" in thresholds else ():
        for _, ax in curves:
            upright(ax, row.alpha_l, marked(LINES["alpha_l"], row.alpha_l_status))
    bayes_line(curves.axes["test_error"], tables)
    return _finished(curves, tables)


def tuned(tables: Tables, *varied: str) -> Figure:
    """In theory: the test error of each model at its best ridge, and that ridge."""
    curves, listed = Curves(tables.model, ["test_error", "best_ridge"]), tables["best_ridge"]
    parts = each_of(tables, listed, [x for x in varied if x in listed])
    for part, look in parts:
        _tuned_curve(curves, part["best_ridge"], look, look.label)
    bayes_lines(curves.axes["test_error"], parts)
    return _finished(curves, tables)


def _stretches(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Split rows along α where their branch changes. A theory of one fixed point names none."""
    rows = rows.sort_values("alpha")
    branch = rows.reindex(columns=["branch"]).branch.fillna("")
    for _, run in rows.groupby((branch != branch.shift()).cumsum()):
        yield branch[run.index[0]], run


def _tuned_curve(curves: Curves, rows: pd.DataFrame, look: Look, series: str | list[str]) -> None:
    curves.key(look)
    curves.theory(rows, look.colour, series)
    ax, between = curves.axes["best_ridge"], rows[rows.status == "bracketed"]
    if len(between):
        style = {"ls": "", "color": look.colour, "elinewidth": 0.8}
        ax.errorbar(between.alpha, between.best_ridge, between.best_ridge_err, **style)
        explain(ax, "A ridge with an error bar is interpolated between those of the grid.")
    if rows.status.isin(["edge", "branch_end"]).any():
        explain(
            curves.figure,
            "On a dotted line the best ridge is at an end of the grid, or beside a ridge with "
            "another branch, and so may be no true optimum.",
        )


def _finished(curves: Curves, tables: Tables) -> Figure:
    ax, ridges = curves.axes["best_ridge"], tables["best_ridge"].best_ridge
    ax.set(ylabel=f"best {tex(axis_named('ridge', tables.model).symbol)}")
    if ridges.isna().all():
        note(ax, "no theory")
    elif ridges.min() > 0:
        log_y(ax)
    curves.log_x()
    return curves.finished()
