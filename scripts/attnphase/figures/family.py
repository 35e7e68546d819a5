"""Members of the family of models: how heads divide the work, and training against theory."""

import numpy as np
from matplotlib.figure import Figure

from attnphase.figures.curves import Tables
from attnphase.figures.legend import key, legend
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    ALPHA,
    COLOURS,
    MARKERS,
    UNSOLVED,
    flag,
    hollow,
    intervals,
    starts,
    wrapped,
)
from attnphase.tables.cells import axes as axes_of
from attnphase.tables.heads import ARRANGEMENTS
from attnphase.tables.text import member_names


def heads(tables: Tables) -> Figure:
    """First, in theory: the loss of heads that work apart, relative to that of heads that all
    carry both overlaps, with 95% error bars. The split says how far a trained student's heads have
    divided the work, from 0 (alike) to 1 (one semantic, another positional); only students with
    both overlaps have one. Last: the share of runs that end apart, with 95% intervals.
    """
    figure, (left, middle, right) = panels(["loss_difference", "split", "share"], sharex=True)
    theory, runs, shares = tables["theory"], tables["training"], tables["heads"]
    apart, shared = (theory[theory.branch == b].set_index("alpha") for b in ARRANGEMENTS.values())
    gap = 100 * (apart.train_loss / shared.train_loss - 1)
    err = 200 * np.hypot(apart.train_loss_err, shared.train_loss_err) / shared.train_loss
    left.errorbar(gap.index, gap, err, color="black", marker="o", ms=3, ls="", elinewidth=0.8)
    record(left, "theory", gap.index, gap, err=err)
    failed = gap[(apart.status == "not_converged") | (shared.status == "not_converged")]
    flag(left, failed.index, failed, UNSOLVED)
    left.axhline(0, color="0.8", lw=0.8, zorder=0)
    for k, (init, own) in enumerate(runs.groupby("init")):
        colour, marker, both = COLOURS[init], MARKERS[init], own[own.mechanism == "mixed"]
        for ok, rows in both.groupby(both.status == "converged"):
            series = f"{init} start" + ("" if ok else ", not converged")
            face = colour if ok else "white"
            middle.plot(rows.alpha, rows.split, marker, ms=3, color=colour, mfc=face, gid=series)
            key(middle, f"{init} start", colour, marker)
            if not ok:
                hollow(middle)
        rows = shares[(shares.init == init) & (shares.arrangement == "apart")]
        rows = rows.rename(columns={"low": "probability_low", "high": "probability_high"})
        rows = rows.assign(alpha=rows.alpha * (1 + 0.015 * k))  # or intervals would hide each other
        intervals(right, rows, "probability", "alpha", colour, marker, f"{init} start", opens=False)
    left.set(xlabel=ALPHA, ylabel="loss: apart − shared, in %")
    middle.set(xlabel=ALPHA, ylabel="split", ylim=(-0.05, 1.05))
    right.set(xlabel=ALPHA, ylabel="share that ends apart", ylim=(-0.05, 1.05))
    legend(figure)
    return figure


def agreement(tables: Tables) -> Figure:
    """Training's mean over seeds, relative to the theory's branch that most runs ended in, with 95%
    intervals. Colours are those of that branch, and shapes those of the start. A cross marks runs
    that the theory has no converged fixed point for.
    """
    gaps = tables["theory_gaps"]
    gaps = gaps.assign(member=member_names(gaps, axes_of(gaps, but=["init"])))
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
        for (init, ended), own in rows.dropna(subset="x").groupby(["init", "mechanism"]):
            style, series = (COLOURS[ended], MARKERS[init], None), f"{init} start, ends {ended}"
            intervals(ax, own, "x", "place", *style, across=True, opens=False, series=series)
            key(ax, f"ends {ended}", COLOURS[ended])
        starts(ax, gaps.init)
        lost = rows.place[rows.x.isna()]
        flag(ax, [0.97] * len(lost), lost, "no fixed point", transform=ax.get_yaxis_transform())
        ax.axvline(0, color="0.8", lw=0.8, zorder=0)
        ax.locator_params("x", nbins=5)  # the names leave little width
        ax.set_yticks(range(len(names)), [wrapped(name) for name in names])
        ax.set(xlabel=f"{label}: gap in %", ylim=(len(names) - 0.5, -0.5))
    legend(figure)
    return figure
