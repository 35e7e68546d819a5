"""Training over the (α, ω) plane, under the theory's lines."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.figures.curves import Tables
from attnphase.figures.legend import legend
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import ALPHA, COLOURS, OMEGA, hollow, note
from attnphase.figures.threshold_lines import threshold_line
from attnphase.model.arrays import Array
from attnphase.tables.measured import loss_gap, lowest, with_baseline

CELL = ["alpha", "omega", "seed"]


def loss_map(tables: Tables) -> Figure:
    """The training loss from the positional start minus that from the semantic start, averaged
    over seeds. Blue: the positional minimum is lower. Orange: the semantic one is. White: they tie,
    or both starts end in one mechanism. The line is the theory's α_c.
    """
    gap = loss_gap(tables["training"], CELL)
    return _map(
        tables, gap, "alpha_c", ("positional", "semantic"), "training loss: positional − semantic"
    )


def error_map(tables: Tables) -> Figure:
    """The baseline's test error minus attention's, for each seed's run of lowest loss, averaged
    over seeds. Pink: the linear baseline is better. Orange: attention is. The line is the
    theory's α_l.
    """
    best = lowest(with_baseline(tables["training"], tables["baseline"]), CELL)
    lead = best.baseline - best.test_error
    return _map(
        tables, lead, "alpha_l", ("baseline", "semantic"), "test error: baseline − attention"
    )


def tiles(ax: Axes, values: pd.Series, converged: pd.Series, **options: Any) -> Any:
    """One tile for each (alpha, omega) of the index. A dot marks one with an unconverged run."""
    table = values.astype(float).unstack("alpha")
    x, y = (
        _edges(table.columns.to_numpy(), 0.1 * table.columns[0]),
        _edges(table.index.to_numpy(), 0.02),
    )
    mesh = ax.pcolormesh(x, y, table.to_numpy(), rasterized=True, **options)
    at = values.index.to_frame()
    record(ax, "training", at.alpha, at.omega, value=values, converged=converged[values.index])
    failed = converged.index[~converged].to_frame()
    if len(failed):
        ax.plot(failed.alpha, failed.omega, "o", ms=2, mfc="white", mec="0.2", mew=0.5)
        hollow(ax)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), xlabel=ALPHA, ylabel=OMEGA)
    if len(table.index) == 1:
        ax.set_yticks(table.index)
    return mesh


def _map(
    tables: Tables, by_seed: pd.Series | None, line: str, sides: tuple[str, str], label: str
) -> Figure:
    figure, (ax,) = panels(1, aspect=0.8)
    training, thresholds = tables["training"], tables["thresholds"]
    if by_seed is None:
        note(ax, "training lacks the positional\nor the semantic start")
        ax.set(xlabel=ALPHA, ylabel=OMEGA)
    else:
        mean = by_seed.groupby(["alpha", "omega"]).mean()
        ok = (training.status == "converged").groupby([training.alpha, training.omega]).all()
        colours = LinearSegmentedColormap.from_list(
            "", [COLOURS[sides[0]], "white", COLOURS[sides[1]]]
        )
        # Scaled to the weaker side, so that the boundary shows however lopsided the values are.
        weaker, stronger = sorted([mean.clip(upper=0).abs().max(), mean.clip(lower=0).max()])
        norm = CenteredNorm(halfrange=np.nanmax([weaker, stronger / 4, 1e-9]))
        mesh = tiles(ax, mean, ok, cmap=colours.with_extremes(bad="0.85"), norm=norm)
        figure.colorbar(mesh, ax=ax, label=label, extend="both")
        if training.alpha.nunique() == 1:
            ax.set_xlim(0, 1.2 * np.nanmax([training.alpha.max(), *thresholds[line]]))
    threshold_line(ax, thresholds, line)
    legend(figure)
    return figure


def _edges(centres: Array, lone: float) -> Array:
    if len(centres) == 1:
        return centres[0] + np.array([-lone, lone])
    middle = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middle[0]], middle, [2 * centres[-1] - middle[-1]]])
