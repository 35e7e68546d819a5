"""Where descent goes from a random start, and by which way."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.figures.curves import Tables
from attnphase.figures.legend import entry, key, legend
from attnphase.figures.maps import tiles
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    ALPHA,
    COLOURS,
    LINES,
    MARKERS,
    OMEGA,
    SHAPES,
    colours,
    flag,
    hollow,
    literal,
    plane,
    shades,
    star,
    upright,
    value_name,
)
from attnphase.figures.threshold_lines import threshold_line
from attnphase.tables.cells import is_family
from attnphase.tables.random_starts import MECHANISMS
from attnphase.tables.text import short

MOST_PANELS = 6


def random_starts(tables: Tables) -> Figure:
    """The share of runs from a random start that end in each mechanism, with the theory's α_c.
    With one ω, the shares are drawn against α with their 95% intervals; random_starts.csv has the
    intervals for every point.
    """
    outcomes, thresholds = tables["random_starts"], tables["thresholds"]
    if outcomes.omega.nunique() == 1:
        figure, (ax,) = panels(1)
        for name in MECHANISMS:
            rows = outcomes[outcomes.mechanism == name]
            ax.fill_between(rows.alpha, rows.low, rows.high, color=COLOURS[name], alpha=0.15, lw=0)
            style: dict[str, Any] = {"color": COLOURS[name], "marker": MARKERS[name], "ms": 4}
            ax.plot(rows.alpha, rows.probability, **style)
            key(ax, f"ends {name}", COLOURS[name], MARKERS[name])
            ends = {"low": rows.low, "high": rows.high, "converged": rows.not_converged == 0}
            record(ax, name, rows.alpha, rows.probability, **ends)
            open_rows = rows[rows.not_converged > 0]
            if len(open_rows):
                ax.plot(open_rows.alpha, open_rows.probability, ls="", mfc="white", **style)
                hollow(ax)
        for alpha_c in thresholds.alpha_c.dropna():
            upright(ax, alpha_c, LINES["alpha_c"])
        ax.set(xlabel=ALPHA, ylabel="share of runs")
    else:
        figure, axes = panels(list(MECHANISMS), aspect=0.7, sharex=True, sharey=True)
        for ax, name in zip(axes, MECHANISMS, strict=True):
            rows = outcomes[outcomes.mechanism == name].set_index(["alpha", "omega"])
            colours = LinearSegmentedColormap.from_list("", ["white", COLOURS[name]])
            mesh = tiles(
                ax, rows.probability, rows.not_converged == 0, cmap=colours, vmin=0, vmax=1
            )
            ax.figure.colorbar(mesh, ax=ax, ticks=[0, 1], label="share")
            ax.set(title=f"ends {name}")
            threshold_line(ax, thresholds, "alpha_c")
    legend(figure)
    return figure


def random_gap(tables: Tables) -> Figure:
    """The α at which half the runs from a random start end semantic, with 95% intervals,
    beside the theory's α_c. Between the two the best solution is semantic and training misses it.
    An arrow stands at the end of the grid where the share never crossed one half. Hollow points
    rest on some runs that had not converged. Each panel is one optimizer.
    """
    table, outcomes = tables["random_thresholds"], tables["random_starts"]
    figure, axes = panels(sorted(table.optimizer.unique()), sharey=True, sharex=True)
    pairs = sorted(set(zip(table.dim, table.method, strict=True)))
    palette = dict(zip(pairs, shades(len(pairs)), strict=True))
    step = 0.012 * max(np.ptp(table.omega), 0.1)
    for ax, (optimizer, rows) in zip(axes, table.groupby("optimizer"), strict=True):
        threshold_line(ax, tables["thresholds"], "alpha_c")
        series = rows.groupby(["dim", "method"])
        for k, ((d, method), runs) in enumerate(series):
            colour = palette[d, method]
            omega = runs.omega + step * (k - (series.ngroups - 1) / 2)
            label = f"$d$ = {d}, {short(method, 'method')}"
            shape = SHAPES[k % len(SHAPES)]
            ax.plot(runs.alpha_half, omega, marker=shape, ms=4, lw=0.8, color=colour)
            key(ax, label, colour, shape)
            ends = {"low": runs.alpha_half_low, "high": runs.alpha_half_high}
            record(
                ax, label, runs.alpha_half, runs.omega, **ends, converged=runs.not_converged == 0
            )
            low, high = runs.alpha_half_low.clip(runs.alpha_min), runs.alpha_half_high
            ax.hlines(omega, low, high.clip(upper=runs.alpha_max), color=colour, lw=0.8)
            unsettled = (runs.not_converged > 0) & runs.alpha_half.notna()
            ax.plot(
                runs.alpha_half[unsettled], omega[unsettled], shape, ms=4, mfc="white", mec=colour
            )
            if unsettled.any():
                hollow(ax)
            for index, run in runs[runs.alpha_half.isna()].iterrows():
                same = (
                    outcomes[["omega", "dim", "method"]] == run[["omega", "dim", "method"]]
                ).all(axis=1)
                last = outcomes[same & (outcomes.alpha == run.alpha_max)]
                past = last.probability[last.mechanism.isin(["semantic", "mixed"])].sum() > 0.5
                ax.plot(
                    run.alpha_min if past else run.alpha_max,
                    omega[index],
                    "<" if past else ">",
                    color=colour,
                    gid=f"{label}, never crossed",
                )
        ax.set(title=str(optimizer), xlabel=ALPHA, ylabel=OMEGA)
    legend(figure)
    return figure


def trajectories(tables: Tables) -> Figure:
    """Each line is one run in the plane of two overlaps, coloured by the branch that it ends
    on. A dot marks its end, hollow if it had not converged.
    A run that was settled gets there by a last, straight step. Stars are the theory's fixed points.
    At most six α of the grid are shown.
    """
    return _plane(pd.concat([tables["trajectories"], tables["training"]]), tables)


def overlaps(tables: Tables) -> Figure:
    """Each dot is the end of one run, in the plane of two overlaps. It is
    coloured by its branch, and hollow if it had not converged. Stars are the
    theory's fixed points. At most six α of the grid are shown.
    """
    return _plane(tables["training"], tables)


def _plane(paths: pd.DataFrame, tables: Tables) -> Figure:
    theory, (x, y), palette = tables["theory"], plane(tables["training"]), colours(tables)
    ending = "mechanism" if is_family(paths) else "branch"
    alphas = spread(paths.alpha.unique())
    figure, axes = panels(at_alphas(alphas), aspect=1, sharex=True, sharey=True)
    for ax, alpha in zip(axes, alphas, strict=True):
        for (seed, init), run in paths[paths.alpha == alpha].groupby(["seed", "init"]):
            end = run.iloc[-1]
            if pd.isna(end[ending]):
                flag(ax, [0], [0], end.status.replace("_", " "))
                continue
            colour, ok = palette[end[ending]], end.status == "converged"
            ax.plot(run[x], run[y], color=colour, lw=0.7, alpha=0.7)
            shape = MARKERS.get(end[ending], "o")
            ax.plot(end[x], end[y], shape, ms=3, color=colour, mfc=colour if ok else "white")
            key(ax, literal(end[ending]), colour, shape)
            entry(ax, "end of a run", spare=True, marker="o")
            if not ok:
                hollow(ax)
            series = f"{init} start, seed {seed}, ends {end[ending]}"
            record(ax, series, run[x], run[y], converged=ok)
        for point in theory[(theory.alpha == alpha) & (theory.status == "converged")].itertuples():
            star(ax, point, [x, y], palette[point.branch])
        ax.set(title=rf"$\alpha$ = {alpha:.3g}", xlabel=value_name(x), ylabel=value_name(y))
    legend(figure)
    return figure


def at_alphas(alphas: Iterable[float]) -> list[str]:
    """The names of panels that each have one α."""
    return [f"alpha={alpha:g}" for alpha in alphas]


def spread(values: np.ndarray) -> list[float]:
    """At most `MOST_PANELS` of the values, evenly from the first to the last."""
    return [
        float(x)
        for x in np.sort(values)[
            np.unique(np.linspace(0, len(values) - 1, MOST_PANELS).round().astype(int))
        ]
    ]
