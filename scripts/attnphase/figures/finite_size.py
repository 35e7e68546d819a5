"""Training closing in on the theory as d grows."""

from matplotlib.figure import Figure

from attnphase.figures.curves import UNSURE, Tables
from attnphase.figures.numbers import record
from attnphase.figures.sheet import legend, panels
from attnphase.figures.style import (
    COLOURS,
    DASHES,
    PAST,
    colours,
    flag,
    log_ticks,
    marker,
    plane,
    points,
    shades,
    standing,
    star,
    value_name,
)


def finite_size(tables: Tables) -> Figure:
    """Left: where each run ends in the plane of two overlaps, darker as d grows; stars are the
    theory's fixed points. Right: the test error against d, as means over seeds with standard
    errors, with the theory's branches as horizontal lines. Those of saddles are dotted, and those
    past replica symmetry dashed.
    """
    figure, (left, error) = panels(2)
    training, theory = tables["training"], tables["theory"]
    (x, y), palette = plane(training), colours(tables)
    for (d, runs), colour in zip(
        training.groupby("dim"), shades(training.dim.nunique()), strict=True
    ):
        faces = [colour if status == "converged" else "white" for status in runs.status]
        left.scatter(runs[x], runs[y], s=10, c=faces, edgecolors=[colour], linewidths=0.5)
        record(left, f"d = {d}", runs[x], runs[y], converged=runs.status == "converged")
        left.plot([], [], "o", ms=3, color=colour, label=f"$d$ = {d}")
    for point in theory.dropna(subset="train_loss").itertuples():
        colour = palette[point.branch]
        star(left, point, [x, y], colour)
        dashes = {"a saddle": ":", PAST: DASHES}.get(standing(point), "-")
        error.axhline(point.test_error, color=colour, ls=dashes, label=f"theory, {point.branch}")
    failed = theory[theory.status.isin(UNSURE)]
    flag(left, failed[x], failed[y], "theory did not converge")
    for init, runs in training.groupby("init"):
        style = COLOURS.get(init, "0.2"), marker(init, training.init), f"{init} start"
        points(error, runs.dim, runs.test_error, runs.status == "converged", *style)
    left.set(xlabel=value_name(x), ylabel=value_name(y))
    error.set(xscale="log", xlabel="$d$", ylabel="test error")
    log_ticks(error.xaxis)
    legend(figure)
    return figure
