"""Several values of one axis side by side, such as σ, λ, A or the optimizer."""

import json

import numpy as np
from matplotlib.figure import Figure

from attnphase.catalog.axes import axis_named
from attnphase.figures.bayes import bayes_line
from attnphase.figures.curves import Curves, Tables
from attnphase.figures.sheet import legend, panels
from attnphase.figures.style import ALPHA, COLOURS, literal, log_ticks, points, shades, value_name
from attnphase.tables.cells import drawn, is_family
from attnphase.tables.measured import lowest
from attnphase.tables.text import short


def comparison(tables: Tables, axis: str) -> Figure:
    """Lines are the theory's global minimum. Points are each seed's run of
    lowest loss, as means over seeds with standard errors. Where the model has a baseline, dashed
    lines in the last panel are its limit. Where optimizers are compared they share one theory,
    drawn in grey.
    """
    one_theory = axis not in tables["theory"]
    listed = tables["training" if one_theory else "theory"][axis].unique()
    values = sorted(listed, key=lambda x: (x.count("["), x) if isinstance(x, str) else x)
    loss, error, *overlaps = drawn(tables["theory"])
    names = [loss, *(overlaps[::-1] if is_family(tables["theory"]) else overlaps), error]
    figure, axes = panels(len(names), aspect=0.7, sharex=True)
    parts = [{n: t[t[axis] == x] if axis in t else t for n, t in tables.items()} for x in values]
    lines = [Curves(part) for part in parts]
    own_baselines = len({f"{curves.baseline:.9f}" for curves in lines}) > 1
    own_bayes = axis in tables.get("bayes", ())
    for k, (curves, colour) in enumerate(zip(lines, shades(len(values)), strict=True)):
        label = _label(axis, values[k], [str(other) for other in values])
        # A small offset keeps equal results from hiding one another.
        shift = 0.025 * np.ptp(curves.alpha) * (k - (len(values) - 1) / 2) if one_theory else 0
        for ax, name in zip(axes, names, strict=True):
            curves.draw(ax, name, colour=COLOURS["neither"] if one_theory else colour, of=label)
            ax.set(xlabel=ALPHA, ylabel=value_name(name))
            if "training" in tables:
                best = lowest(parts[k]["training"], ["alpha", "seed"]).reset_index()
                style = best.status == "converged", colour, "osD^vP"[k % 6], label
                points(ax, best.alpha + shift, best[name], *style)
            else:
                ax.plot([], [], lw=1.8, color=colour, label=label)
        bayes_line(axes[-1], parts[k], colour if own_bayes else None, label)
        shade = colour if own_baselines else COLOURS["baseline"]
        if np.isfinite(curves.baseline):
            axes[-1].axhline(
                curves.baseline, ls="--", lw=0.8, color=shade, gid=f"baseline, {label}"
            )
    if np.isfinite(lines[0].baseline):
        axes[-1].plot([], [], "--", lw=0.8, color=COLOURS["baseline"], label="baseline, limit")
    axes[-1].plot([], [], lw=1.8, color=COLOURS["neither"], label="theory")
    if not any(tables[x].test_error.min() <= 0 for x in ("theory", "bayes_curves") if x in tables):
        axes[-1].set(yscale="log")
        log_ticks(axes[-1].yaxis)
    legend(figure)
    return figure


def _label(axis: str, value: str | float, values: list[str]) -> str:
    if axis == "mixing" and all(text.startswith("[[") for text in values):
        lengths = [len(json.loads(text)) for text in values]
        if len(set(lengths)) == len(lengths):
            return f"$L$ = {len(json.loads(str(value)))}"
    shown = literal(short(value, axis))
    return shown if axis == "method" else f"{axis_named(axis).tex or axis} = {shown}"
