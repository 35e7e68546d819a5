"""Training closing in on the theory as d grows."""

from matplotlib.figure import Figure

from attnphase.figures.curves import Tables
from attnphase.figures.numbers import record
from attnphase.figures.sheet import legend, panels
from attnphase.figures.style import (
    COLOURS,
    DASHES,
    MARKERS,
    PAST,
    flag,
    log_ticks,
    points,
    shades,
    standing,
    star,
)


def finite_size(tables: Tables) -> Figure:
    """Left: where each run ends in the (m, θ) plane, darker as d grows; stars are the theory's
    fixed points. Right: the test error against d, as means over seeds with standard errors, with
    the theory's branches as horizontal lines. Those of saddles are dotted, and
    those past replica symmetry dashed.
    """
    figure, (plane, error) = panels(2)
    training, theory = tables["training"], tables["theory"]
    for (d, runs), colour in zip(
        training.groupby("dim"), shades(training.dim.nunique()), strict=True
    ):
        faces = [colour if status == "converged" else "white" for status in runs.status]
        plane.scatter(runs.m, runs.theta, s=10, c=faces, edgecolors=[colour], linewidths=0.5)
        record(plane, f"d = {d}", runs.m, runs.theta, converged=runs.status == "converged")
        plane.plot([], [], "o", ms=3, color=colour, label=f"$d$ = {d}")
    for point in theory.dropna(subset="q").itertuples():
        colour = COLOURS[point.branch]
        star(plane, point)
        dashes = {"a saddle": ":", PAST: DASHES}.get(standing(point), "-")
        error.axhline(point.test_error, color=colour, ls=dashes, label=f"theory, {point.branch}")
    failed = theory[theory.status == "not_converged"]
    flag(plane, failed.m, failed.theta, "theory did not converge")
    for init, runs in training.groupby("init"):
        style = COLOURS[str(init)], MARKERS[str(init)], f"{init} start"
        points(error, runs.dim, runs.test_error, runs.status == "converged", *style)
    plane.set(xlabel="$m$", ylabel=r"$\theta$")
    error.set(xscale="log", xlabel="$d$", ylabel="test error")
    log_ticks(error.xaxis)
    legend(figure)
    return figure
