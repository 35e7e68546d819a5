"""The figures of attention of extensive rank."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.models.extensive.sample import RESOLVED
from attnphase.models.extensive.spectrum import rule
from attnphase.results.figures.compared import Compared, each_of
from attnphase.results.figures.curve_panels import Curves, Look, curve
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.paths import at_alphas, spread
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    COLOURS,
    DOUBTS,
    note,
)
from attnphase.results.tables.cells import Tables

NAMES = ("test_error", "train_loss", "rank", "matrix_error")
BAYES = "Bayes-optimal"
MOST_BINS, IN_A_BIN = 30, 12


def along(tables: Tables, axis: str, other: str | None = None) -> Figure:
    """Lines join the theory's points, at d = ∞. The rank is the fraction of the eigenvalues of S
    that are above zero.
    """
    curves, grid = Curves(tables.model, NAMES, axis), tables.get("training", tables["theory"])
    parts = each_of(tables, grid, [other]) if other else [Compared(tables, Look("", "black", "o"))]
    for part, look in parts:
        theory, bayes = part["theory"], part.get("bayes", pd.DataFrame())
        series = f"theory, {look.label}".removesuffix(", ")
        curves.key(look)
        curves.theory(theory, look.colour if other in theory else "black", series)
        if "training" in part:
            curves.training(part["training"], look, f"training, {look.label}")
        colour = look.colour if other in bayes else COLOURS["bayes"]
        for name in bayes.filter(NAMES).dropna(axis=1, how="all"):
            line = curve(curves.axes[name], bayes, axis, name, BAYES, color=colour, ls="-.")
            name_line(line, BAYES)
    curves.log_x(grid[axis].min(), grid[axis].max())
    return curves.finished()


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
