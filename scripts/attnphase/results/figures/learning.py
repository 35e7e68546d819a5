"""The losses and the overlaps against time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.model.description import Description
from attnphase.results.figures.compared import each_of
from attnphase.results.figures.legend import entry, key, legend, remark
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    UNSOLVED,
    flag,
    literal,
    log_x,
    marker,
    note,
    start_colour,
    value_name,
)
from attnphase.results.tables.cells import Tables

TIMES = 14  # at which training is drawn


def learning_curves(tables: Tables) -> Figure:
    """Lines are the theory of descent at d = ∞, with bands of two standard errors, and dotted where
    it did not converge. Points are training, as means over seeds with standard errors; they need
    `trajectory`. Each colour is one start. A star marks the best time to stop, and is hollow if
    that is the curve's end. An overlap that a symmetry holds at zero stays so in theory; where one
    grows out of its noise in training, as from a random start, the points leave the line.
    """
    theory = tables["dynamics"]
    runs = tables.get("trajectories", theory[:0]).dropna(subset="t")
    names, inits = tables.model.drawn, sorted(theory.init.unique())
    figure, axes = panels(names, aspect=0.7, sharex=True)
    is_linear = theory.optimizer.iloc[0] == "online"
    for init in inits:
        colour, curve = start_colour(init, tables), theory[theory.init == init]
        own = runs[runs.init == init]
        shape = marker(init, inits)
        for ax, name in zip(axes, names, strict=True):
            key(ax, literal(f"{init} start"), colour, shape if len(own) else "")
            _theory(ax, curve[is_linear | (curve.t > 0)], name, colour, f"{init} start")
            if len(own) and name in own:
                _training(ax, own, name, colour, shape, is_linear, f"{init} start")
        for best in tables["best_time"].query("init == @init and t_best.notna()").itertuples():
            t = best.t_best if is_linear else max(best.t_best, curve.t[curve.t > 0].min())
            face = "white" if best.at_end else colour
            axes[1].plot(t, best.test_error, "*", ms=10, mfc=face, mec=colour, zorder=4)
            entry(axes[1], "best time to stop", spare=True, marker="*", ms=9)
            record(axes[1], f"best time, {init} start", best.t_best, best.test_error)
    _name_axes(axes, tables.model, is_linear, len(runs) > 0 or theory.t.max() > 0)
    if theory.t.isna().all():
        note(axes[0], f"theory: {theory.status.iloc[0].replace('_', ' ')}")
    legend(figure)
    return figure


def overlaid(tables: Tables, *varied: str) -> Figure:
    """Learning curves side by side. Lines are the theory of descent, with bands of two standard
    errors, and points are training. Of several starts, each has the one that ends lowest in theory.
    """
    model, listed = tables.model, tables["dynamics"]
    figure, axes = panels(model.drawn, aspect=0.7, sharex=True)
    is_linear = (listed.optimizer == "online").all()
    for own, label, colour, shape in each_of(tables, listed, [x for x in varied if x in listed]):
        theory = own["dynamics"]
        init = theory.groupby("init").train_loss.last().fillna(np.inf).idxmin()
        runs = own.get("trajectories", theory[:0]).dropna(subset="t").query("init == @init")
        curve = theory[(theory.init == init) & (is_linear | (theory.t > 0))]
        for ax, name in zip(axes, model.drawn, strict=True):
            key(ax, label, colour, shape if len(runs) else "")
            if curve[name].notna().any():
                _theory(ax, curve, name, colour, label)
            if len(runs) and runs[name].notna().any():
                _training(ax, runs, name, colour, shape, is_linear, label)
        if curve.empty:
            remark(axes[0], f"{label}: theory {theory.status.iloc[0].replace('_', ' ')}")
    _name_axes(axes, model, is_linear, (listed.t > 0).any())
    legend(figure)
    return figure


def _name_axes(axes: list[Axes], model: Description, is_linear: bool, has_times: bool) -> None:
    for ax, name in zip(axes, model.drawn, strict=True):
        ax.set(
            xlabel="sentences seen over $d$" if is_linear else "time",
            ylabel=value_name(name, model),
        )
        if has_times and not is_linear:
            log_x(ax)


def _theory(ax: Axes, curve: pd.DataFrame, name: str, colour: str, of: str) -> None:
    if name not in curve or curve.empty:
        return
    t, y, error, ok = curve.t, curve[name], curve[f"{name}_err"], curve.status == "converged"
    ax.fill_between(t, y - 2 * error, y + 2 * error, color=colour, alpha=0.2, lw=0)
    ax.plot(t, y.where(ok), color=colour, lw=1.4)
    entry(ax, "theory", lw=1.4)
    record(ax, f"theory, {of}", t, y, err=error, status=curve.status)
    if (curve.status == "not_converged").any():
        ax.plot(t, y, ":", color=colour, lw=1.4)
        entry(ax, UNSOLVED, ls=":", lw=1.4)
    for status in curve.status[y.isna()].unique():
        at = t[curve.status == status].iloc[:1]
        flag(ax, at, [0.03], status.replace("_", " "), transform=ax.get_xaxis_transform())


def _training(
    ax: Axes, runs: pd.DataFrame, name: str, colour: str, shape: str, is_linear: bool, of: str
) -> None:
    """Each run of flow has its own times, so all are read off at the first one's."""
    paths = [path for _, path in runs.groupby("seed")]
    known = paths[0].t.to_numpy()[0 if is_linear else 1 :]
    if not len(known):
        return
    even = (np.linspace if is_linear else np.geomspace)(known[0], known[-1], TIMES)
    times = np.unique(known[np.abs(known - even[:, None]).argmin(1)])
    y = pd.DataFrame([np.interp(times, path.t, path[name], right=np.nan) for path in paths])
    ax.errorbar(times, y.mean(), y.sem(), fmt=shape, ms=3, color=colour, elinewidth=0.8, zorder=3)
    entry(ax, "training", marker="o")
    record(ax, f"training, {of}", times, y.mean(), err=y.sem())
