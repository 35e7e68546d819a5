"""The histogram task."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.results.figures.legend import entry, key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import COLOURS, MARKERS, UNSETTLED_RUN, hollow, points, upright
from attnphase.results.tables.cells import Tables


def attention(tables: Tables) -> Figure:
    """The attention of each solution's first seed on three sequences, whose tokens are the letters.
    Each row of a matrix sums to one. Positional attention is the same for every sequence; semantic
    attention is raised wherever two tokens are equal.
    """
    first = tables["histogram_attention"].sort_values("seed").groupby("solution").head(1)
    count = len(first.sequences.iloc[0])
    figure, axes = panels(len(first) * count, aspect=1, columns=count)
    for line, run in zip(np.reshape(axes, (-1, count)), first.itertuples(), strict=True):
        colours = LinearSegmentedColormap.from_list("", ["white", COLOURS[run.solution]])
        top = np.nanmax(np.array(run.matrices, float), initial=0.1)
        for ax, tokens, A in zip(line, run.sequences, np.array(run.matrices, float), strict=True):
            image = ax.imshow(A, cmap=colours, vmin=0, vmax=top)
            record(ax, run.solution, *np.indices(A.shape)[::-1], value=A)
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_ticks(range(len(tokens)), [chr(ord("a") + token) for token in tokens])
            ax.tick_params(length=0, labelsize="x-small", pad=1)
            ax.spines[:].set_visible(True)
        note = "" if run.status == "converged" else f"\n({run.status.replace('_', ' ')})"
        line[0].set_ylabel(run.solution + note)
        figure.colorbar(image, ax=line, shrink=0.8)
    return figure


def curves(tables: Tables) -> Figure:
    """Each line is one run, dotted if it never fitted its training set. At the grey line Adam ends,
    the masks are dropped, and plain SGD goes on.
    """
    figure, (left, right) = panels(["train_loss", "accuracy"], sharex=True)
    table = tables["histogram_curves"]
    for (solution, seed), run in table.groupby(["solution", "seed"]):
        fitted = run.status.iloc[0] == "converged"
        style = {"color": COLOURS[solution], "lw": 0.8, "alpha": 0.7, "ls": "-" if fitted else ":"}
        for ax, y in ((left, run.train_loss), (right, 1 - run.accuracy)):
            ax.plot(run.epoch, y, marker=".", ms=1.5, gid=f"{solution}, seed {seed}", **style)
            key(ax, solution, COLOURS[solution])
            if not fitted:
                entry(ax, UNSETTLED_RUN, ls=":")
    for ax, label in ((left, "training loss"), (right, "1 − validation accuracy")):
        upright(ax, table.epochs.iloc[0], {"color": "0.5", "ls": "-", "label": "unfreezing"})
        ax.set(xlabel="epoch", ylabel=label, yscale="log")
    legend(figure)
    return figure


def unfreezing(tables: Tables) -> Figure:
    """Each line is one run: its validation accuracy before and after training on without the masks,
    and how far its weights moved in training and after that. A minimum of the unmasked model moves
    little.
    """
    figure, (left, right) = panels(["accuracy", "distance"])
    runs = tables["histogram"]
    _pairs(left, runs, "accuracy", "accuracy_unfrozen")
    _pairs(right, runs, "distance_trained", "distance_unfrozen")
    left.set(ylabel="validation accuracy")
    right.set(ylabel="distance moved", yscale="log")
    legend(figure)
    return figure


def _pairs(ax: Axes, runs: pd.DataFrame, before: str, after: str) -> None:
    solutions = list(runs.solution.unique())
    for _, run in runs.iterrows():
        x, colour = solutions.index(run.solution) + np.array([-0.25, 0.25]), COLOURS[run.solution]
        face = colour if run.status == "converged" else "white"
        ax.plot(
            x,
            run[[before, after]],
            f"{MARKERS[run.solution]}-",
            lw=0.5,
            ms=3,
            color=colour,
            mfc=face,
        )
        record(ax, f"{run.solution}, seed {run.seed}", [before, after], run[[before, after]])
        if run.status != "converged":
            hollow(ax)
    ax.set_xticks(range(len(solutions)), [f"before  after\n{name}" for name in solutions])


def score(tables: Tables) -> Figure:
    """The semantic score is 1 if attention treats an equal token like the token itself, 0 if like
    any other, and ½ if it singles the equal token out from both. The accuracy is on sequences not
    trained on. Small dots are runs; large marks are their means, with standard errors.
    """
    figure, axes = panels(["semantic_score", "accuracy"], sharex=True)
    table = tables["histogram"]
    solutions, swept = list(table.solution.unique()), table.samples.nunique() > 1
    for ax, name in zip(axes, ("semantic_score", "accuracy"), strict=True):
        for solution, runs in table.groupby("solution"):
            colour, ok = COLOURS[solution], runs.status == "converged"
            x = runs.samples if swept else runs.solution.map(solutions.index)
            ax.plot(x, runs[name], ".", ms=2, color=colour, gid=f"{solution}, each run")
            points(ax, x, runs[name], ok, colour, MARKERS[solution], solution)
        if swept:
            ax.set(xscale="log", xlabel="training sequences")
        else:
            ax.set_xticks(range(len(solutions)), solutions)
            ax.set_xlim(-0.5, len(solutions) - 0.5)
        ax.set(ylabel=name.replace("_", " "))
    axes[0].set_ylim(-0.05, 1.05)
    legend(figure)
    return figure
