"""The losses and the overlaps against time."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from attnphase.results.figures.compared import each_of
from attnphase.results.figures.curve_panels import Curves, Look
from attnphase.results.figures.legend import entry, key, remark
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import explain
from attnphase.results.figures.style import literal, marker, start_colour
from attnphase.results.tables.cells import Tables

TIMES = 14  # at which training is drawn


def learning_curves(tables: Tables) -> Figure:
    """Lines are dynamical mean-field theory (DMFT) at d = ∞, with bands of two standard errors.
    Each colour is one start.
    """
    theory = tables["dynamics"]
    curves, is_linear = _against_time(tables)
    errors, inits = curves.axes["test_error"], sorted(theory.init.unique())
    for init in inits:
        look = Look(literal(f"{init} start"), start_colour(init, tables), marker(init, inits))
        _descent(curves, tables.at("init", init), look, is_linear)
        first = 0 if is_linear else theory.t[(theory.init == init) & (theory.t > 0)].min()
        for best in tables["best_time"].query("init == @init and t_best.notna()").itertuples():
            style = {"mfc": "white" if best.at_end else look.colour, "mec": look.colour}
            errors.plot(max(best.t_best, first), best.test_error, "*", ms=10, zorder=4, **style)
            entry(errors, "best time to stop", spare=True, marker="*", ms=9)
            record(errors, f"best time, {init} start", best.t_best, best.test_error)
            explain(errors, "A star marks the best time to stop. It is hollow at a curve's end.")
    return curves.finished()


def overlaid(tables: Tables, *varied: str) -> Figure:
    """Lines are dynamical mean-field theory (DMFT) at d = ∞, with bands of two standard errors. Of
    several starts, each colour has the one that ends lowest in theory.
    """
    listed = tables["dynamics"]
    curves, is_linear = _against_time(tables)
    for part, look in each_of(tables, listed, [x for x in varied if x in listed]):
        init = part["dynamics"].groupby("init").train_loss.last().fillna(np.inf).idxmin()
        _descent(curves, part.at("init", init), look, is_linear)
    return curves.finished()


def _against_time(tables: Tables) -> tuple[Curves, bool]:
    """Return the empty panels, and whether their time runs linearly, as in online learning."""
    curves = Curves(tables.model, tables.model.drawn, "t")
    is_linear = bool((tables["dynamics"].optimizer == "online").all())
    for _, ax in curves:
        ax.set(xlabel="sentences seen over $d$" if is_linear else "time")
    if not is_linear and any((x.t > 0).any() for x in tables.values() if "t" in x):
        curves.log_x()
    return curves, is_linear


def _descent(curves: Curves, tables: Tables, look: Look, is_linear: bool) -> None:
    """Draw the theory and the runs from one start."""
    theory = tables["dynamics"]
    shown = theory[theory.t >= 0 if is_linear else theory.t > 0]
    curves.key(look)
    curves.theory(shown, look.colour, f"theory, {look.label}", band=True)
    for _, ax in curves if shown.empty else ():
        remark(ax, f"{look.label}: theory {theory.status.iloc[0].replace('_', ' ')}")
    if len(runs := tables.get("trajectories", theory[:0]).dropna(subset="t")):
        _training(curves, runs, look, is_linear)


def _training(curves: Curves, runs: pd.DataFrame, look: Look, is_linear: bool) -> None:
    """Each run of flow has its own times, so all are read off at the first one's."""
    paths = [path for _, path in runs.groupby("seed")]
    known = paths[0].t.to_numpy()[0 if is_linear else 1 :]
    if not len(known):
        return
    even = (np.linspace if is_linear else np.geomspace)(known[0], known[-1], TIMES)
    times = np.unique(known[np.abs(known - even[:, None]).argmin(1)])
    for name in runs.filter(curves.axes).dropna(axis=1, how="all"):
        y = pd.DataFrame([np.interp(times, path.t, path[name], right=np.nan) for path in paths])
        ax, style = curves.axes[name], {"fmt": look.shape, "color": look.colour}
        ax.errorbar(times, y.mean(), y.sem(), ms=3, elinewidth=0.8, zorder=3, **style)
        key(ax, *look)
        entry(ax, "training", marker="o")
        record(ax, f"training, {look.label}", times, y.mean(), err=y.sem())
        explain(
            ax,
            "Points are training, as means over seeds with standard errors. An overlap that a "
            "symmetry holds at zero stays so in theory. Where one grows out of its noise in "
            "training, as from a random start, the points leave the line.",
        )
