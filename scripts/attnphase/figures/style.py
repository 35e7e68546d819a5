"""The look of every figure: one colour for each branch, one mark for what did not converge."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullFormatter

from attnphase.catalog.axes import axis_named
from attnphase.figures.numbers import record
from attnphase.model.patterns import NONE
from attnphase.model.summary import B2
from attnphase.tables.cells import drawn, is_family, overlaps
from attnphase.tables.text import in_words
from attnphase.theory.verdicts import is_past_replica_symmetry, is_saddle

# Okabe and Ito's colour-blind safe palette.
COLOURS = {
    "positional": "#0072B2",
    "semantic": "#D55E00",
    "mixed": "#009E73",
    "shared": "#E69F00",
    "free": "#009E73",
    "neither": "#8C8C8C",
    "baseline": "#CC79A7",
    "random": "#222222",
    "bayes": "#5D3A9B",
}
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
MARKERS = {"positional": "s", "semantic": "o", "mixed": "D", "random": "^"}
PAST, DASHES = "past replica symmetry", (0, (3, 1.5))
ALPHA, OMEGA = r"$\alpha = n/d$", r"$\omega$"
CHANGES: dict[str, dict[str, Any]] = {
    "jump": {"label": "a jump", "color": "black", "ls": "-"},
    "continuous": {"label": "a continuous transition", "color": "black", "ls": "--"},
}
LINES: dict[str, dict[str, Any]] = {
    "alpha_c": {"label": r"$\alpha_c$", "color": "black", "ls": "-"},
    "alpha_l": {"label": r"$\alpha_l$", "color": "black", "ls": "--"},
    "alpha_semantic_onset": {"label": "semantic onset", "color": COLOURS["semantic"], "ls": ":"},
    "alpha_semantic_stable": {"label": "semantic stable", "color": COLOURS["semantic"], "ls": "-"},
    "alpha_positional_end": {"label": "positional end", "color": COLOURS["positional"], "ls": "-."},
}
RECOVERY: dict[str, dict[str, Any]] = {
    "alpha_weak": {"label": "weak recovery", "color": COLOURS["bayes"], "ls": ":"},
    "alpha_perfect": {"label": "perfect recovery", "color": COLOURS["bayes"], "ls": "-."},
    "alpha_perfect_optimal": {"label": "… at the optimum", "color": COLOURS["bayes"], "ls": "--"},
}


def colours(tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """For each branch. A model's take the palette in turn, those of its transitions first."""
    if is_family(tables["theory"]):
        return COLOURS
    sides = tables["transitions"][["branch_above", "branch_below"]].to_numpy().ravel()
    others = [
        x for name in ("theory", "training", "theory_curves") for x in _branches(tables, name)
    ]
    names = dict.fromkeys(x for x in [*sides, *others] if isinstance(x, str) and x != NONE)
    return defaultdict(lambda: COLOURS["neither"], zip(names, cycle(PALETTE)))


def _branches(tables: Mapping[str, pd.DataFrame], name: str) -> list[str]:
    return list(tables[name].query("status != 'absent'").branch) if name in tables else []


def marker(init: str, inits: Any) -> str:
    return MARKERS.get(init) or "osDvP<>"[sorted(set(inits)).index(init) % 7]


def value_name(column: str) -> str:
    return {"m": "$m$", "theta": r"$\theta$"}.get(column) or in_words(column)


def literal(text: str) -> str:
    """A user's text, which matplotlib would read as mathematics between two dollar signs."""
    return text.replace("$", r"\$")


def wrapped(name: str) -> str:
    """A member's name as a tick label."""
    return literal(fill(name, 26, break_on_hyphens=False))


def axis_name(axis: str) -> str:
    words, tex = axis.replace("_", " "), axis_named(axis).tex
    if not tex:
        return words
    return tex if axis_named(axis).headline else f"{words}, {tex}"


def is_continuous(values: pd.Series) -> bool:
    """Whether a line may join them: they are numbers, and not the few of a rank or of heads."""
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    return is_number and (axis_named(values.name).parser.type is not int or values.max() > 4)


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
    series: str | None = None,
) -> None:
    """Means over seeds with standard errors. A mean with an unconverged run in it is hollow."""
    groups = pd.DataFrame({"y": y.astype(float), "ok": converged}).groupby(x)
    mean, error, ok = groups.y.mean(), groups.y.sem().fillna(0), groups.ok.all()
    style: dict[str, Any] = {"color": colour, "marker": marker, "ls": "", "ms": 4, "zorder": 3}
    for rows, face in ((ok, colour), (~ok, "white")):
        ax.errorbar(mean.index[rows], mean[rows], error[rows], mfc=face, elinewidth=0.8, **style)
    ax.plot([], [], label=label, **style)
    record(ax, series or label, mean.index, mean, err=error, converged=ok)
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
    opens: bool = True,
) -> None:
    """A column with its `_low` and `_high`, against another; `across` puts it on the x axis.

    A value that rests on an unconverged run is hollow. If it `opens`, an interval that ends at
    0 or ∞ is a dotted line.
    """

    def pair(at: Any, value: Any) -> tuple[Any, Any]:
        return (value, at) if across else (at, value)

    style: dict[str, Any] = {"color": colour, "marker": marker, "ls": "", "ms": 4, "zorder": 3}
    for _, row in rows.dropna(subset=name).iterrows():
        for end in (row[f"{name}_low"], row[f"{name}_high"]):
            is_open = opens and end in (0, np.inf)
            reach = row[name] * (1.25 if end > row[name] else 0.8) if is_open else end
            line = pair([row[along]] * 2, [row[name], reach])
            ax.plot(*line, color=colour, lw=0.8, ls=":" if is_open else "-")
        ax.plot(*pair(row[along], row[name]), mfc="white" if row.not_converged else colour, **style)
    ax.plot([], [], label=label, **style)
    ends = {"low": rows[f"{name}_low"], "high": rows[f"{name}_high"]}
    shown = pair(rows[along], rows[name])
    record(ax, label or name, *shown, **ends, converged=rows.not_converged == 0)
    if (rows.not_converged > 0).any():
        ax.plot([], [], "o", ms=4, color="black", mfc="white", label="a run did not converge")
    missing = rows[along][rows[name].isna()]
    edge = ax.get_yaxis_transform() if across else ax.get_xaxis_transform()
    flag(ax, *pair(missing, [0.97] * len(missing)), "not reached", transform=edge)


def standing(point: Any) -> str:
    """Of a row of theory.csv: a saddle, past replica symmetry, or else just a fixed point."""
    row = point._asdict()
    return "a saddle" if is_saddle(row) else PAST if is_past_replica_symmetry(row) else ""


def plane(table: pd.DataFrame) -> list[str]:
    """The two overlaps that a plane of students is drawn in; with one direction, it and B²."""
    return [*drawn(table)[2:], *overlaps(table, B2)][:2]


def star(ax: Axes, point: Any, axes: list[str], colour: str) -> None:
    """A fixed point in a `plane`. A saddle is hollow, and one past symmetry half so."""
    name, (x, y) = standing(point), (getattr(point, axis) for axis in axes)
    filled = {"a saddle": "none", PAST: "left"}.get(name, "full")
    style: dict[str, Any] = {"marker": "*", "ls": "", "mew": 0.6, "fillstyle": filled}
    ax.plot(x, y, ms=12, mfc=colour, mec=colour if name else "black", **style)
    record(ax, f"theory, {point.branch}", x, y, status=point.status)
    label = f"{name or 'a fixed point'} in theory"
    ax.plot([], [], ms=9, mfc="0.6", mec="black", label=label, **style)


class _LogTicks(Locator):
    """1, 2, 5, 10 along a logarithmic axis; fewer on a long one, and more on a short one."""

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if high < 8 * low:
            return MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        subs = (1, 2, 5) if high < 40 * low else (1, 3) if high < 300 * low else (1,)
        return LogLocator(subs=subs, numticks=12).tick_values(low, high)


def log_ticks(axis: Any) -> None:
    plain = FuncFormatter(lambda x, _: f"{x:g}")
    axis.set(major_locator=_LogTicks(), major_formatter=plain, minor_formatter=NullFormatter())


def flag(ax: Axes, x: Any, y: Any, label: str, **options: Any) -> None:
    """Crosses on what failed."""
    if len(x):
        ax.plot(x, y, "x", color="black", ms=5, label=label, zorder=5, **options)


def note(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.4")
