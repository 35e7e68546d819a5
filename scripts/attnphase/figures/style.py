"""The look of every figure: one colour for each mechanism, one mark for what did not converge."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# Okabe and Ito's colour-blind safe palette.
COLOURS = {
    "positional": "#0072B2",
    "semantic": "#D55E00",
    "mixed": "#009E73",
    "neither": "#8C8C8C",
    "baseline": "#CC79A7",
    "random": "#222222",
}
MARKERS = {"positional": "s", "semantic": "o", "mixed": "D", "random": "^"}
ALPHA, OMEGA = r"$\alpha = n/d$", r"$\omega$"
LINES: dict[str, dict[str, Any]] = {
    "alpha_c": {"label": r"$\alpha_c$", "color": "black", "ls": "-"},
    "alpha_l": {"label": r"$\alpha_l$", "color": "black", "ls": "--"},
    "alpha_semantic_onset": {"label": "semantic onset", "color": COLOURS["semantic"], "ls": ":"},
    "alpha_semantic_stable": {"label": "semantic stable", "color": COLOURS["semantic"], "ls": "-"},
    "alpha_positional_end": {"label": "positional end", "color": COLOURS["positional"], "ls": "-."},
}


def use_theme() -> None:
    matplotlib.rcdefaults()  # a matplotlibrc may ask for LaTeX or fonts that this machine lacks
    rc = {"pdf.fonttype": 42, "legend.frameon": False, "axes.formatter.limits": (-2, 4)}
    sns.set_theme("paper", "ticks", rc=rc | {"axes.formatter.use_mathtext": True})
    matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})


def panels(
    columns: int, rows: int = 1, size: tuple[float, float] = (3.3, 3.0), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as a flat array."""
    figure = Figure(figsize=(columns * size[0], rows * size[1] + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def shades(count: int) -> list[Any]:
    """Colours for the values of an axis, apart from those of the mechanisms."""
    palette = sns.color_palette("rocket", as_cmap=True)
    return [palette(x) for x in np.linspace(0.8, 0.1, count)]


def points(
    ax: Axes,
    x: pd.Series,
    y: pd.Series,
    converged: pd.Series,
    colour: Any,
    marker: str,
    label: str | None = None,
) -> None:
    """Means over seeds with standard errors. A mean with an unconverged run in it is hollow."""
    groups = pd.DataFrame({"y": y.astype(float), "ok": converged}).groupby(x)
    mean, error, ok = groups.y.mean(), groups.y.sem().fillna(0), groups.ok.all()
    style: dict[str, Any] = {"color": colour, "marker": marker, "ls": "", "ms": 4, "zorder": 3}
    for rows, face in ((ok, colour), (~ok, "white")):
        ax.errorbar(mean.index[rows], mean[rows], error[rows], mfc=face, elinewidth=0.8, **style)
    ax.plot([], [], label=label, **style)
    if not ok.all():
        ax.plot([], [], "o", ms=4, color="black", mfc="white", label="a run did not converge")
    for position in mean.index[mean.isna() & ~ok]:
        flag(ax, [position], [0.03], "no numbers", transform=ax.get_xaxis_transform())


def intervals(
    ax: Axes,
    rows: pd.DataFrame,
    name: str,
    along: str,
    colour: Any,
    marker: str,
    label: str | None,
    across: bool = False,
) -> None:
    """A column with its `_low` and `_high`, against another; `across` puts it on the x axis.

    A value that rests on an unconverged run is hollow. An open interval is a dotted line.
    """

    def pair(at: Any, value: Any) -> tuple[Any, Any]:
        return (value, at) if across else (at, value)

    style: dict[str, Any] = {"color": colour, "marker": marker, "ls": "", "ms": 4, "zorder": 3}
    for _, row in rows.dropna(subset=name).iterrows():
        for end in (row[f"{name}_low"], row[f"{name}_high"]):
            is_open = end in (0, np.inf)
            reach = row[name] * (1.25 if end > row[name] else 0.8) if is_open else end
            line = pair([row[along]] * 2, [row[name], reach])
            ax.plot(*line, color=colour, lw=0.8, ls=":" if is_open else "-")
        ax.plot(*pair(row[along], row[name]), mfc="white" if row.not_converged else colour, **style)
    ax.plot([], [], label=label, **style)
    if (rows.not_converged > 0).any():
        ax.plot([], [], "o", ms=4, color="black", mfc="white", label="a run did not converge")
    missing = rows[along][rows[name].isna()]
    edge = ax.get_yaxis_transform() if across else ax.get_xaxis_transform()
    flag(ax, *pair(missing, [0.97] * len(missing)), "not reached", transform=edge)


def is_saddle(point: Any) -> bool:
    """Of a row of theory.csv. At Q = 0 it is not known, and format 1 does not say."""
    stable = getattr(point, "stable", None)
    return pd.notna(stable) and not stable


def star(ax: Axes, point: Any) -> None:
    """A fixed point in the (m, θ) plane. A saddle is hollow."""
    colour, saddle = COLOURS[point.branch], is_saddle(point)
    edge, face = (colour, "white") if saddle else ("black", colour)
    ax.plot(point.m, point.theta, "*", ms=12, mfc=face, mec=edge, mew=0.6)
    if saddle:
        ax.plot([], [], "*", ms=9, mfc="white", mec="black", mew=0.6, label="a saddle in theory")


def log_ticks(ax: Axes) -> None:
    """1, 2, 5, 10 along a logarithmic x axis."""
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FuncFormatter(lambda x, _: f"{x:g}"),
        minor_formatter=NullFormatter(),
    )


def flag(ax: Axes, x: Any, y: Any, label: str, **options: Any) -> None:
    """Crosses on what failed."""
    if len(x):
        ax.plot(x, y, "x", color="black", ms=5, label=label, zorder=5, **options)


def note(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.4")


def legend(figure: Figure, columns: int = 5) -> None:
    """One legend for all panels, below them."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= {k: h for k, h in zip(labels, handles, strict=True) if k not in entries}
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
