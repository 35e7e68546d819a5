"""All regions and lines of the theory over (α, ω)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from attnphase.figures.bayes import located
from attnphase.figures.curves import Tables
from attnphase.figures.labels import name_line
from attnphase.figures.legend import SPARE, legend
from attnphase.figures.sheet import panels
from attnphase.figures.style import (
    ALPHA,
    BASELINE,
    COLOURS,
    LINES,
    OMEGA,
    UNSOLVED,
    flag,
    log_ticks,
)
from attnphase.figures.threshold_lines import threshold_line
from attnphase.model.arrays import Array


def phase_diagram(tables: Tables) -> Figure:
    """The theory's regions. Left of α_c the global minimum has no semantic overlap; the hatched
    band there holds a semantic saddle, and the darker one a semantic minimum that is only local.
    Right of α_c the global minimum is semantic, and right of α_l it beats the linear baseline. A
    stable positional minimum survives up to its end. Above the ω limit attention never beats the
    baseline. Marks are located values. A line joins them only where they lie close, and an arrow
    stands where there is none. The shading between the ω of the grid is interpolated.
    """
    figure, (ax,) = panels(1, aspect=0.9)
    rows, theory = tables["thresholds"].sort_values("omega"), tables["theory"]
    found = rows.reindex(columns=list(LINES)).to_numpy(float)
    recovery = [x for name in located(tables) for x in tables["bayes_thresholds"][name] if x > 0]
    low = 0.5 * np.nanmin([*found.ravel(), *recovery, 0.5])
    high = min(rows.alpha_max.max(), 1.6 * np.nanmax([*found.ravel(), theory.alpha.max()]))
    half = 0.02 if len(rows) == 1 else 0
    omega = np.linspace(rows.omega.min() - half, rows.omega.max() + half, 300)
    alpha_c, alpha_l, onset, stable = (_edge(rows, name, omega, high) for name in list(LINES)[:4])
    theory = theory.assign(is_global=theory.is_global.fillna(False).astype(bool))
    blind = theory[theory.is_global & theory.branch.isin(["positional", "neither"])].branch
    names = " or ".join(sorted(set(blind), reverse=True)) or "no semantic overlap"
    left = COLOURS["neither" if names == "neither" else "positional"]
    right = (
        "mixed"
        if (theory.is_global & theory.branch.isin(["mixed", "shared"])).any()
        else "semantic"
    )
    onset = np.fmin(onset, alpha_c)
    stable = np.fmin(np.fmax(stable, onset), alpha_c)
    regions = [
        (low, stable, left, 0.15, names),
        (stable, alpha_c, left, 0.35, "… with a semantic local minimum"),
        (alpha_c, alpha_l, COLOURS[right], 0.2, f"{right}, loses to the baseline"),
        (alpha_l, high, COLOURS[right], 0.45, f"{right}, beats the baseline"),
    ]
    for start, end, colour, opacity, label in regions:
        if np.any(np.subtract(end, start) > 0):
            area = ax.fill_betweenx(omega, start, end, color=colour, alpha=opacity, lw=0)
            area.set(label=label, gid=SPARE if label.startswith("…") else None)
    if np.any(stable > onset):
        hatch: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": COLOURS["semantic"],
            "hatch": "////",
        }
        hatch |= {"lw": 0, "alpha": 0.5}
        ax.fill_betweenx(omega, onset, stable, label="… with a semantic saddle", gid=SPARE, **hatch)
    for name in [name for name in LINES if name in rows]:
        threshold_line(ax, rows, name)
    for name in located(tables):
        threshold_line(ax, tables["bayes_thresholds"], name)
    if pd.notna(limit := rows.omega_limit.iloc[0]):
        label = rf"$\omega$ limit, {limit:.4f}"
        name_line(ax.axhline(limit, gid=label, **BASELINE), label)
    failed = theory[theory.status == "not_converged"]
    flag(ax, failed.alpha, failed.omega, UNSOLVED)
    ax.set(xscale="log", xlim=(low, high), xlabel=ALPHA, ylabel=OMEGA)
    log_ticks(ax.xaxis)
    legend(figure)
    return figure


def _edge(rows: pd.DataFrame, name: str, omega: Array, high: float) -> Array:
    """A threshold at every ω; the right edge of the figure where there is none."""
    if name not in rows:  # a study of format 1
        return np.full_like(omega, np.nan)
    beyond = rows[f"{name}_status"].isin(["never", "beyond_range"])
    alpha, at = rows[name].mask(beyond, high).to_numpy(float), rows.omega.to_numpy()
    limit = rows.omega_limit.iloc[0]
    if name == "alpha_l" and at[0] < limit < at[-1] and limit not in at:  # where α_l diverges
        k = np.searchsorted(at, limit)
        alpha, at = np.insert(alpha, k, high), np.insert(at, k, limit)
    known = np.isfinite(alpha)
    if known.sum() < 2:
        return np.full_like(omega, alpha[known][0] if known.any() else np.nan)
    return np.exp(PchipInterpolator(at[known], np.log(alpha[known]), extrapolate=False)(omega))
