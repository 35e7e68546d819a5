"""Training over α and one more axis, under the theory's lines."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.model.arrays import Array
from attnphase.model.description import Description
from attnphase.results.figures.legend import legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import ALPHA, COLOURS, axis_name, hollow, note, start_colour
from attnphase.results.figures.threshold_lines import threshold_line
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import loss_gap, lowest, with_baseline


def loss_map(tables: Tables, axis: str) -> Figure:
    """The training loss from a start without the order parameter minus that from one with it,
    averaged over seeds. A tile has the colour of the start that ends lower. It is white if they
    tie, or end on one side. The line is the theory's α_c.
    """
    model, training = tables.model, tables["training"]
    gap = loss_gap(training, ["alpha", axis, "seed"], model)
    first, second = (side[0] for side in model.sides())
    sides = [start_colour(init, tables) for init in (first, second)]
    figure = _map(tables, axis, gap, "alpha_c", sides, f"training loss: {first} − {second}")
    if gap is None:
        note(figure.axes[0], f"training lacks the {first}\nor the {second} start")
    return figure


def error_map(tables: Tables, axis: str) -> Figure:
    """The baseline's test error minus the student's, for each seed's run of lowest loss, averaged
    over seeds. Pink: the baseline is better. Orange: the student is. The line is the theory's α_l.
    """
    best = lowest(with_baseline(tables["training"], tables["baseline"]), ["alpha", axis, "seed"])
    sides, label = [COLOURS["baseline"], COLOURS["semantic"]], "test error: baseline − student"
    return _map(tables, axis, best.baseline - best.test_error, "alpha_l", sides, label)


def tiles(
    ax: Axes, values: pd.Series, converged: pd.Series, model: Description, **options: Any
) -> Any:
    """One tile for each entry, by α and another axis. A dot marks one with an unconverged run."""
    table, axis = values.astype(float).unstack("alpha"), values.index.names[1]
    x, y = edges(table.columns.to_numpy()), edges(table.index.to_numpy())
    mesh = ax.pcolormesh(x, y, table.to_numpy(), rasterized=True, **options)
    at = values.index.to_frame()
    record(ax, "training", at.alpha, at[axis], value=values, converged=converged[values.index])
    failed = converged.index[~converged].to_frame()
    if len(failed):
        ax.plot(failed.alpha, failed[axis], "o", ms=2, mfc="white", mec="0.2", mew=0.5)
        hollow(ax)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), xlabel=ALPHA, ylabel=axis_name(axis, model))
    if len(table.index) == 1:
        ax.set_yticks(table.index)
    return mesh


def _map(
    tables: Tables, axis: str, by_seed: pd.Series | None, line: str, sides: list[str], label: str
) -> Figure:
    figure, (ax,) = panels(1, aspect=0.8)
    training, thresholds = tables["training"], tables["thresholds"]
    ax.set(xlabel=ALPHA, ylabel=axis_name(axis, tables.model))
    if by_seed is not None:
        mean = by_seed.groupby(["alpha", axis]).mean()
        ok = (training.status == "converged").groupby([training.alpha, training[axis]]).all()
        colours = LinearSegmentedColormap.from_list("", [sides[0], "white", sides[1]])
        # Scaled to the weaker side, so that the boundary shows however lopsided the values are.
        weaker, stronger = sorted([mean.clip(upper=0).abs().max(), mean.clip(lower=0).max()])
        norm = CenteredNorm(halfrange=np.nanmax([weaker, stronger / 4, 1e-9]))
        mesh = tiles(ax, mean, ok, tables.model, cmap=colours.with_extremes(bad="0.85"), norm=norm)
        figure.colorbar(mesh, ax=ax, label=label, extend="both")
        if training.alpha.nunique() == 1:
            ax.set_xlim(0, 1.2 * np.nanmax([training.alpha.max(), *thresholds[line]]))
    threshold_line(ax, tables, line, axis)
    legend(figure)
    return figure


def edges(centres: Array) -> Array:
    if len(centres) == 1:
        return centres[0] + 0.1 * (abs(centres[0]) or 1) * np.array([-1, 1])
    middle = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middle[0]], middle, [2 * centres[-1] - middle[-1]]])
