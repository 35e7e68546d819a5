"""How the attention family's heads divide the work."""

import numpy as np
from matplotlib.figure import Figure

from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    COLOURS,
    MARKERS,
    UNSOLVED,
    flag,
    hollow,
    intervals,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.heads import ARRANGEMENTS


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
    left.errorbar(gap.index, gap, err, color="black", marker="*", ms=6, ls="", elinewidth=0.8)
    record(left, "theory", gap.index, gap, err=err)
    failed = gap[(apart.status == "not_converged") | (shared.status == "not_converged")]
    flag(left, failed.index, failed, UNSOLVED)
    left.axhline(0, color="0.8", lw=0.8, zorder=0)
    for k, (init, started) in enumerate(runs.groupby("init")):
        colour, marker, both = COLOURS[init], MARKERS[init], started[started.mechanism == "mixed"]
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
