"""The transition along α, at one ω."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.family.branches import WITH_THETA
from attnphase.figures.bayes import bayes_line
from attnphase.figures.curves import Curves, Tables
from attnphase.figures.sheet import legend, panels
from attnphase.figures.style import ALPHA, COLOURS, MARKERS, points
from attnphase.tables.measured import loss_gap

CELL = ["alpha", "seed"]


def transition(tables: Tables) -> Figure:
    """Lines are theory: thick where a branch is the global minimum, thin where it is not,
    dotted where it is a saddle, and dashed past replica symmetry. Points are
    training at finite d, as means over seeds with standard errors, coloured by their start.
    Left: the positional minimum's training loss minus the semantic one's, which turns positive at
    α_c. Middle: the overlaps with the positions (m) and with the teacher (θ). Right: the test
    error, which falls below the baseline's at α_l. Points leave the lines where descent rests in a
    local minimum that the theory does not describe.
    """
    figure, (left, middle, right) = panels(3, aspect=1, sharex=True)
    curves = Curves(tables)
    _loss_difference(left, curves)
    curves.draw(middle, "m", ["positional", "mixed", "shared"])
    curves.draw(middle, "theta", WITH_THETA)
    curves.draw(right, "test_error")
    bayes_line(right, tables)
    right.axhline(curves.baseline, color=COLOURS["baseline"], lw=1.2, label="baseline, limit")
    if "training" in tables:
        _measured_difference(left, tables["training"])
        _runs(middle, right, tables["training"], tables["baseline"])
    middle.set(ylabel=r"$m$ (positional), $\theta$ (semantic)")
    right.set(ylabel="test error")
    for ax in (left, middle, right):
        curves.mark_thresholds(ax)
        ax.set(xlabel=ALPHA)
    legend(figure)
    return figure


def _runs(overlaps: Axes, errors: Axes, training: pd.DataFrame, baseline: pd.DataFrame) -> None:
    for init, runs in training.groupby("init"):
        ok, colour, marker = runs.status == "converged", COLOURS[init], MARKERS[init]
        for name in {"positional": ["m"], "semantic": ["theta"]}.get(init, ["m", "theta"]):
            second = init in ("mixed", "random") and name == "m"
            style = ("v", f"{init} start, $m$") if second else (marker, f"{init} start")
            points(overlaps, runs.alpha, runs[name], ok, colour, *style, f"{init} start, {name}")
        points(errors, runs.alpha, runs.test_error, ok, colour, marker, f"{init} start")
    fitted = baseline.status == "solved", COLOURS["baseline"], "P", "baseline, fitted"
    points(errors, baseline.alpha, baseline.test_error, *fitted)


def _loss_difference(ax: Axes, curves: Curves) -> None:
    seeing = curves.best("train_loss", WITH_THETA)
    gap = curves.along("positional", "train_loss") - seeing
    ax.axhline(0, color="0.8", lw=0.8, zorder=0)
    for branch, side in (("positional", gap <= 0), ("semantic", gap >= 0)):
        series = f"theory, positional − semantic, {branch} is lower"
        ax.plot(
            curves.alpha, np.where(side, gap, np.nan), color=COLOURS[branch], lw=1.8, gid=series
        )
    instead = np.where(np.isnan(gap), curves.along("neither", "train_loss") - seeing, np.nan)
    if np.isfinite(instead).any():
        label = "no positional branch: neither − semantic"
        ax.plot(curves.alpha, instead, "--", color=COLOURS["neither"], lw=1.2, label=label)
    elif np.isnan(gap).all():
        ax.plot([], [], " ", label="no second minimum in theory")
    ax.set(ylabel="loss: positional − semantic")


def _measured_difference(ax: Axes, training: pd.DataFrame) -> None:
    if (measured := loss_gap(training, CELL)) is not None:
        informed = training[training.init != "random"]
        ok = (informed.status == "converged").groupby([informed.alpha, informed.seed]).all()
        rows = pd.DataFrame({"gap": measured, "ok": ok}).reset_index()
        points(ax, rows.alpha, rows.gap, rows.ok, "0.2", "o", "difference of the two starts")
