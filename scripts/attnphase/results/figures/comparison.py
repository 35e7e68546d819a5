"""Several values of one axis side by side, such as σ, λ, A or the optimizer."""

import numpy as np
from matplotlib.figure import Figure

from attnphase.model.description import LOSSES
from attnphase.results.figures.bayes import bayes_lines
from attnphase.results.figures.compared import each_of
from attnphase.results.figures.curves import BranchLines
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    BASELINE,
    COLOURS,
    both,
    log_y,
    points,
    value_name,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest


def comparison(tables: Tables, *varied: str) -> Figure:
    """Lines are the theory's global minimum. Points are each seed's run of lowest loss, as means
    over seeds with standard errors. Where optimizers are compared they share one theory, which is
    drawn in grey.
    """
    listed = tables["theory" if set(varied) <= set(tables["theory"]) else "training"]
    one_theory = not any(axis in tables["theory"] for axis in varied)
    parts = each_of(tables, listed, [axis for axis in varied if axis in listed])
    model = tables.model
    overlaps = sorted(model.overlaps, key=lambda direction: direction != model.order_parameter)
    names = ["train_loss", *(model.overlaps[x] for x in overlaps), *model.observed, "test_error"]
    figure, axes = panels(names, aspect=0.7, sharex=True)
    lines = [BranchLines(part.tables) for part in parts]
    own_baselines = len({f"{curves.baseline:.9f}" for curves in lines}) > 1
    for k, (curves, (own, label, colour, shape)) in enumerate(zip(lines, parts, strict=True)):
        # A small offset keeps equal results from hiding one another.
        shift = 0.025 * np.ptp(curves.alpha) * (k - (len(parts) - 1) / 2) if one_theory else 0
        for ax, name in zip(axes, names, strict=True):
            curves.draw(ax, name, colour=COLOURS["neither"] if one_theory else colour, of=label)
            ax.set(xlabel=ALPHA, ylabel=value_name(name, model))
            if "training" in tables:
                best = lowest(own["training"], ["alpha", "seed"]).reset_index()
                look = best.status == "converged", colour, shape, label
                if best[name].notna().any() or name in LOSSES:  # another class may lack it
                    points(ax, best.alpha + shift, best[name], *look)
            else:
                key(ax, label, colour)
            both(ax, trains="training" in tables)
        shade = colour if own_baselines else COLOURS["baseline"]
        if np.isfinite(curves.baseline):
            style = BASELINE | {"color": shade, "gid": f"baseline, {label}"}
            name_line(axes[-1].axhline(curves.baseline, **style), model.baseline)
    bayes_lines(axes[-1], parts)
    if not any(tables[x].test_error.min() <= 0 for x in ("theory", "bayes_curves") if x in tables):
        log_y(axes[-1])
    legend(figure)
    return figure
