"""Training against theory, for each member or each value of the fields."""

import numpy as np
from matplotlib.figure import Figure

from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    colours,
    flag,
    intervals,
    marker,
    starts,
    wrapped,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.cells import axes as axes_of
from attnphase.results.tables.text import member_names


def agreement(tables: Tables) -> Figure:
    """Training's mean over seeds, relative to the theory's branch that most runs ended in, with 95%
    intervals. Colours are those of that branch, and shapes those of the start. A cross marks runs
    that the theory has no converged fixed point for.
    """
    gaps = tables["theory_gaps"]
    gaps = gaps.assign(member=member_names(gaps, axes_of(gaps, but=["init"]), tables.model))
    palette = colours(tables)
    names = list(gaps.member.unique())
    figure, axes = panels(["train_loss", "test_error"], aspect=0.3 + 0.12 * len(names), sharey=True)
    figure.set_figheight(max(figure.get_figheight(), 0.035 * len(names) * figure.rc["font.size"]))
    offsets = dict(
        zip(gaps.init.unique(), np.linspace(-0.2, 0.2, gaps.init.nunique()), strict=True)
    )
    gaps = gaps.assign(place=gaps.member.map(names.index) + gaps.init.map(offsets))
    for ax, name, label in zip(
        axes, ("loss_gap", "gap"), ("training loss", "test error"), strict=True
    ):
        value, err = 100 * gaps[name], 100 * gaps[f"{name}_err"]
        rows = gaps.assign(x=value, x_low=value - err, x_high=value + err)
        for (init, ended), alike in rows.dropna(subset="x").groupby(["init", tables.model.ending]):
            style, series = (
                (palette[ended], marker(init, gaps.init), None),
                f"{init} start, ends {ended}",
            )
            intervals(ax, alike, "x", "place", *style, across=True, opens=False, series=series)
            key(ax, f"ends {ended}", palette[ended])
        starts(ax, gaps.init)
        lost = rows.place[rows.x.isna()]
        flag(ax, [0.97] * len(lost), lost, "no fixed point", transform=ax.get_yaxis_transform())
        ax.axvline(0, color="0.8", lw=0.8, zorder=0)
        ax.locator_params("x", nbins=5)  # the names leave little width
        ax.set_yticks(range(len(names)), [wrapped(name) for name in names])
        ax.set(xlabel=f"{label}: gap in %", ylim=(len(names) - 0.5, -0.5))
    legend(figure)
    return figure
