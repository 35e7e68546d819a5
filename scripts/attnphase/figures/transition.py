"""The transition along α, at one ω."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.figures.curves import Curves, Tables
from attnphase.figures.style import ALPHA, COLOURS, MARKERS, legend, note, panels, points
from attnphase.tables.measured import loss_gap

CELL = ["alpha", "seed"]


def transition(tables: Tables) -> Figure:
    """Lines are theory: thick where a branch is the global minimum, thin where it is not, and
    dotted where it is a saddle. Points are
    training at finite d, as means over seeds with standard errors, coloured by their start.
    Left: the positional minimum's training loss minus the semantic one's, which turns positive at
    α_c. Middle: the overlaps with the positions (m) and with the teacher (θ). Right: the test
    error, which falls below the baseline's at α_l. Points leave the lines where descent rests in a
    local minimum that the theory does not describe.
    """
    figure, (left, middle, right) = panels(3, sharex=True)
    curves, training, baseline = Curves(tables), tables["training"], tables["baseline"]
    _loss_difference(left, curves, training)
    curves.draw(middle, "m", ["positional", "mixed"])
    curves.draw(middle, "theta", ["semantic", "mixed"])
    curves.draw(right, "test_error")
    for init, runs in training.groupby("init"):
        style = runs.status == "converged", COLOURS[str(init)], MARKERS[str(init)]
        for name in {"positional": ["m"], "semantic": ["theta"]}.get(str(init), ["m", "theta"]):
            both = init in ("mixed", "random")
            marker = "v" if both and name == "m" else style[2]
            label = f"{init} start" + (", $m$" if marker == "v" else "")
            points(middle, runs.alpha, runs[name], *style[:2], marker, label)
        points(right, runs.alpha, runs.test_error, *style)
    colour = COLOURS["baseline"]
    right.axhline(baseline.test_error_theory.iloc[0], color=colour, lw=1.2, label="baseline, limit")
    points(
        right,
        baseline.alpha,
        baseline.test_error,
        baseline.status == "solved",
        colour,
        "P",
        "baseline, fitted",
    )
    middle.set(ylabel=r"$m$ (positional), $\theta$ (semantic)")
    right.set(ylabel="test error")
    for ax in (left, middle, right):
        curves.mark_thresholds(ax)
        ax.set(xlabel=ALPHA)
    legend(figure)
    return figure


def _loss_difference(ax: Axes, curves: Curves, training: pd.DataFrame) -> None:
    # Without a positional branch, the semantic one competes with `neither`.
    blind = curves.best("train_loss", ["positional", "neither"])
    gap = blind - curves.best("train_loss", ["semantic", "mixed"])
    ax.axhline(0, color="0.8", lw=0.8, zorder=0)
    for branch, side in (("positional", gap <= 0), ("semantic", gap >= 0)):
        ax.plot(curves.alpha, np.where(side, gap, np.nan), color=COLOURS[branch], lw=1.8)
    measured = loss_gap(training, CELL)
    if measured is not None:
        informed = training[training.init != "random"]
        ok = (informed.status == "converged").groupby([informed.alpha, informed.seed]).all()
        rows = pd.DataFrame({"gap": measured, "ok": ok}).reset_index()
        points(ax, rows.alpha, rows.gap, rows.ok, "0.2", "o", "difference of the two starts")
    elif np.isnan(gap).all():
        note(ax, "no second minimum")
    ax.set(ylabel="loss: positional − semantic")
