"""Several values of one axis side by side, such as σ, λ, A or the optimizer."""

import json

import numpy as np
from matplotlib.figure import Figure

from attnphase.catalog.axes import AXES
from attnphase.figures.curves import Curves, Tables
from attnphase.figures.style import ALPHA, COLOURS, legend, panels, points, shades
from attnphase.tables.measured import lowest
from attnphase.tables.text import short

_VALUES = {
    "train_loss": "training loss",
    "theta": r"$\theta$",
    "m": "$m$",
    "test_error": "test error",
}


def comparison(tables: Tables, axis: str) -> Figure:
    """Lines are the theory's global minimum, which jumps at α_c. Points are each seed's run of
    lowest loss, as means over seeds with standard errors. Dashed lines in the last panel are the
    baseline's limit. Where optimizers are compared they share one theory, drawn in grey.
    """
    training = tables["training"]
    values = sorted(
        training[axis].unique(), key=lambda x: (x.count("["), x) if isinstance(x, str) else x
    )
    one_theory = axis not in tables["theory"]
    figure, axes = panels(2, 2, size=(3.6, 2.6), sharex=True)
    for k, (value, colour) in enumerate(zip(values, shades(len(values)), strict=True)):
        part = {name: t[t[axis] == value] if axis in t else t for name, t in tables.items()}
        curves, best = Curves(part), lowest(part["training"], ["alpha", "seed"]).reset_index()
        # A small offset keeps equal results from hiding one another.
        shift = 0.025 * np.ptp(curves.alpha) * (k - (len(values) - 1) / 2) if one_theory else 0
        for ax, name in zip(axes, _VALUES, strict=True):
            curves.draw(ax, name, colour=COLOURS["neither"] if one_theory else colour)
            label = _label(axis, value, [str(other) for other in values])
            points(
                ax,
                best.alpha + shift,
                best[name],
                best.status == "converged",
                colour,
                "osD^vP"[k % 6],
                label,
            )
            ax.set(ylabel=_VALUES[name])
        own = tables["baseline"].test_error_theory.round(9).nunique() > 1
        limit = part["baseline"].test_error_theory.iloc[0]
        axes[-1].axhline(limit, ls="--", lw=0.8, color=colour if own else COLOURS["baseline"])
    axes[-1].plot([], [], "--", lw=0.8, color=COLOURS["baseline"], label="baseline, limit")
    axes[-1].plot([], [], lw=1.8, color=COLOURS["neither"], label="state evolution")
    axes[-1].set(yscale="log", xlabel=ALPHA)
    axes[-2].set(xlabel=ALPHA)
    legend(figure, 4)
    return figure


def _label(axis: str, value: str | float, values: list[str]) -> str:
    if axis == "mixing":
        lengths = [len(json.loads(text)) for text in values]
        if len(set(lengths)) == len(lengths):
            return f"$L$ = {len(json.loads(str(value)))}"
    return short(value) if axis == "method" else f"{AXES[axis].tex or axis} = {short(value)}"
