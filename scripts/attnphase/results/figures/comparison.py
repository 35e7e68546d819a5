"""Several values of one axis side by side, such as σ, λ, A or the optimizer."""

import numpy as np
from matplotlib.figure import Figure

from attnphase.results.figures.bayes import bayes_line
from attnphase.results.figures.curves import BranchLines
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    BASELINE,
    COLOURS,
    SHAPES,
    both,
    log_y,
    points,
    shades,
    value_name,
    wrapped,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest
from attnphase.results.tables.text import value_names


def comparison(tables: Tables, axis: str) -> Figure:
    """Lines are the theory's global minimum. Points are each seed's run of lowest loss, as means
    over seeds with standard errors. Where optimizers are compared they share one theory, which is
    drawn in grey.
    """
    one_theory = axis not in tables["theory"]
    listed = tables["training" if one_theory else "theory"]
    values = sorted(
        listed[axis].unique(), key=lambda x: (x.count("["), x) if isinstance(x, str) else x
    )
    model = tables.model
    overlaps = sorted(model.overlaps, key=lambda direction: direction != model.order_parameter)
    names = ["train_loss", *(model.overlaps[x] for x in overlaps), "test_error"]
    figure, axes = panels(names, aspect=0.7, sharex=True)
    parts = [tables.at(axis, x) for x in values]
    lines = [BranchLines(part) for part in parts]
    own_baselines = len({f"{curves.baseline:.9f}" for curves in lines}) > 1
    labels = [wrapped(name) for name in value_names(listed, axis, values, model)]
    own_bayes = axis in tables.get("bayes", ())
    for k, (curves, colour) in enumerate(zip(lines, shades(len(values)), strict=True)):
        label = labels[k]
        # A small offset keeps equal results from hiding one another.
        shift = 0.025 * np.ptp(curves.alpha) * (k - (len(values) - 1) / 2) if one_theory else 0
        for ax, name in zip(axes, names, strict=True):
            curves.draw(ax, name, colour=COLOURS["neither"] if one_theory else colour, of=label)
            ax.set(xlabel=ALPHA, ylabel=value_name(name, model))
            if "training" in tables:
                best = lowest(parts[k]["training"], ["alpha", "seed"]).reset_index()
                look = best.status == "converged", colour, SHAPES[k % len(SHAPES)], label
                points(ax, best.alpha + shift, best[name], *look)
            else:
                key(ax, label, colour)
            both(ax, trains="training" in tables)
        bayes_line(axes[-1], parts[k], colour if own_bayes else None, label)
        shade = colour if own_baselines else COLOURS["baseline"]
        if np.isfinite(curves.baseline):
            style = BASELINE | {"color": shade, "gid": f"baseline, {label}"}
            name_line(axes[-1].axhline(curves.baseline, **style), model.baseline)
    if not any(tables[x].test_error.min() <= 0 for x in ("theory", "bayes_curves") if x in tables):
        log_y(axes[-1])
    legend(figure)
    return figure
