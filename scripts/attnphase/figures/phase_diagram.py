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
from attnphase.figures.threshold_lines import is_joined, threshold_line
from attnphase.model.arrays import Array


def phase_diagram(tables: Tables) -> Figure:
    """The theory's regions. Left of α_c the global minimum has no semantic overlap; the hatched
    band there holds a semantic saddle, and the darker one a semantic minimum that is only local.
    Right of α_c the global minimum is semantic, and right of α_l it beats the linear baseline. A
    stable positional minimum survives up to its end. Above the ω limit attention never beats the
    baseline. Marks are located values. A line joins them only where they lie close, and an arrow
    stands where there is none. The shading follows those lines, and is blank where a boundary lies
    that was not located.
    """
    figure, (ax,) = panels(1, aspect=0.9)
    rows, theory = tables["thresholds"].sort_values("omega"), tables["theory"]
    found = rows.reindex(columns=list(LINES)).to_numpy(float)
    recovery = [x for name in located(tables) for x in tables["bayes_thresholds"][name] if x > 0]
    low = 0.5 * np.nanmin([*found.ravel(), *recovery, 0.5])
    high = min(rows.alpha_max.max(), 1.6 * np.nanmax([*found.ravel(), theory.alpha.max()]))
    half = 0.02 if len(rows) == 1 else 0
    omega = np.linspace(rows.omega.min() - half, rows.omega.max() + half, 300)
    edges = (_bracket(rows, name, omega, (low, high)) for name in list(LINES)[:4])
    alpha_c, alpha_l, onset, stable = edges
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
        (low, stable[0], left, 0.15, names),
        (stable[1], alpha_c[0], left, 0.35, "… with a semantic local minimum"),
        (alpha_c[1], alpha_l[0], COLOURS[right], 0.2, f"{right}, loses to the baseline"),
        (alpha_l[1], high, COLOURS[right], 0.45, f"{right}, beats the baseline"),
    ]
    for start, end, colour, opacity, label in regions:
        if np.any(np.subtract(end, start) > 0):
            area = ax.fill_betweenx(
                omega, start, np.maximum(start, end), color=colour, alpha=opacity, lw=0
            )
            area.set(label=label, gid=SPARE if label.startswith("…") else None)
    if np.any(stable[0] > onset[1]):
        hatch: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": COLOURS["semantic"],
            "hatch": "////",
        }
        hatch |= {"lw": 0, "alpha": 0.5}
        ends = onset[1], np.maximum(onset[1], stable[0])
        ax.fill_betweenx(omega, *ends, label="… with a semantic saddle", gid=SPARE, **hatch)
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


def _bracket(rows: pd.DataFrame, name: str, omega: Array, ends: tuple[float, float]) -> Array:
    """The least and the largest α that a threshold may have at each ω. They meet along its line."""
    if name not in rows:  # a study of format 1
        return np.full((2, len(omega)), np.nan)
    status, at = rows[f"{name}_status"].to_numpy(), rows.omega.to_numpy()
    if (status == "not_requested").all():
        return np.full((2, len(omega)), np.nan)
    alpha = np.where(np.isin(status, ["never", "beyond_range"]), ends[1], rows[name].astype(float))
    alpha = np.where(status == "below_range", ends[0], alpha)
    after = np.searchsorted(at, omega).clip(0, len(at) - 1)
    pair = np.sort(alpha[[(after - 1).clip(0), after]], 0)
    found = np.where(np.isnan(pair).any(0), np.array(ends)[:, None], pair)
    for _, run in rows[rows[name].notna()].groupby((~is_joined(rows, name)).cumsum()):
        if len(run) > 1:
            line = PchipInterpolator(run.omega, np.log(run[name]), extrapolate=False)(omega)
            found = np.where(np.isnan(line), found, np.exp(line))
    if name == "alpha_l":
        found[:, omega > rows.omega_limit.astype(float).iloc[0]] = ends[1]
    return found
