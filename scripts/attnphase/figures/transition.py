"""The transition along α, at one ω."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.family.branches import WITH_THETA
from attnphase.figures.bayes import bayes_line
from attnphase.figures.curves import Curves, Tables
from attnphase.figures.labels import name_line
from attnphase.figures.legend import INK, entry, key, legend, remark
from attnphase.figures.sheet import panels
from attnphase.figures.style import ALPHA, BASELINE, COLOURS, MARKERS, points
from attnphase.tables.measured import loss_gap

CELL = ["alpha", "seed"]


def transition(tables: Tables) -> Figure:
    """Lines are theory: thick where a branch is the global minimum, thin where it is a local one,
    dotted where it is a saddle, and dashed past replica symmetry. Points are training at finite d,
    as means over seeds with standard errors, coloured by their start. The positional minimum's
    training loss minus the semantic one's turns positive at α_c. The overlaps are m, with the
    positions, and θ, with the teacher; from a mixed or a random start, m is the marker that points
    left. The test error falls below the linear baseline's at α_l. Points leave the lines where
    descent rests in a minimum that the theory does not describe.
    """
    names = "loss_difference", "overlaps", "test_error"
    figure, (left, middle, right) = panels(names, aspect=1, sharex=True)
    curves = Curves(tables)
    _loss_difference(left, curves)
    curves.draw(middle, "m", ["positional", "mixed", "shared"], tag="$m$")
    curves.draw(middle, "theta", WITH_THETA, tag=r"$\theta$")
    curves.draw(right, "test_error")
    bayes_line(right, tables)
    name_line(right.axhline(curves.baseline, gid="baseline, limit", **BASELINE), "linear baseline")
    if "training" in tables:
        _measured_difference(left, tables["training"])
        _runs(middle, right, tables["training"], tables["baseline"])
    middle.set(ylabel=r"$m$ (positional), $\theta$ (semantic)")
    right.set(ylabel="test error")
    for ax in (left, middle, right):
        curves.mark_thresholds(ax)
        ax.set(xlabel=ALPHA)
        if "training" in tables:
            entry(ax, "training", marker="o")
    legend(figure)
    return figure


def _runs(overlaps: Axes, errors: Axes, training: pd.DataFrame, baseline: pd.DataFrame) -> None:
    for init, runs in training.groupby("init"):
        ok, colour, marker = runs.status == "converged", COLOURS[init], MARKERS[init]
        label = init if init != "random" else "random start"
        for name in {"positional": ["m"], "semantic": ["theta"]}.get(init, ["m", "theta"]):
            style: tuple[str, str | None] = marker, label
            if init in ("mixed", "random") and name == "m":
                style = "<", None
                entry(overlaps, "$m$, where a start has both", spare=True, marker="<")
            points(overlaps, runs.alpha, runs[name], ok, colour, *style, f"{init} start, {name}")
        points(errors, runs.alpha, runs.test_error, ok, colour, marker, label, f"{init} start")
    fitted = baseline.status == "solved", COLOURS["baseline"], MARKERS["baseline"]
    points(errors, baseline.alpha, baseline.test_error, *fitted, series="baseline, fitted")


def _loss_difference(ax: Axes, curves: Curves) -> None:
    seeing = curves.best("train_loss", WITH_THETA)
    gap = curves.along("positional", "train_loss") - seeing
    ax.axhline(0, color="0.8", lw=0.8, zorder=0)
    for branch, side in (("positional", gap <= 0), ("semantic", gap >= 0)):
        series = f"theory, positional − semantic, {branch} is lower"
        ax.plot(
            curves.alpha, np.where(side, gap, np.nan), color=COLOURS[branch], lw=1.8, gid=series
        )
        if side.any():
            key(ax, branch, COLOURS[branch])
            entry(ax, "theory, global minimum", lw=1.8)
    instead = np.where(np.isnan(gap), curves.along("neither", "train_loss") - seeing, np.nan)
    if np.isfinite(instead).any():
        series = "no positional branch: neither − semantic"
        (line,) = ax.plot(curves.alpha, instead, color=COLOURS["neither"], lw=1.2, gid=series)
        name_line(line, "neither − semantic")
    elif np.isnan(gap).all():
        remark(ax, "no second minimum in theory")
    ax.set(ylabel="loss: positional − semantic")


def _measured_difference(ax: Axes, training: pd.DataFrame) -> None:
    if (measured := loss_gap(training, CELL)) is not None:
        informed = training[training.init != "random"]
        ok = (informed.status == "converged").groupby([informed.alpha, informed.seed]).all()
        rows = pd.DataFrame({"gap": measured, "ok": ok}).reset_index()
        points(ax, rows.alpha, rows.gap, rows.ok, INK, "o", series="difference of the two starts")
