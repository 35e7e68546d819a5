"""One threshold of the theory, drawn against an axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy
from scipy.interpolate import PchipInterpolator

from attnphase.model.arrays import Array
from attnphase.model.description import boundary
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import entry, remark
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import explain
from attnphase.results.figures.style import LINES, RECOVERY, colours, flag
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.doubts import failures

LEAP = 1.8  # neighbours further apart than this factor say nothing of what lies between them
MARKS = {"alpha_c": "o", "alpha_l": "d"}  # the two thresholds that training measures too
UNSOLVED_THRESHOLD = "a threshold did not converge"
# Why a threshold has no value in the panel → its mark, for α across and for α upright.
_GLYPHS = {"never": "▶▲", "beyond_range": "▷△", "off_the_axis": "▷△", "below_range": "◁▽"}
_GLYPHS |= {"absent": "–"}
_MARKERS = dict(zip("▶▲▷△◁▽–?×", [*">^>^<v_", "$?$", "x"], strict=True))
_HOLLOW = "▷△◁▽"
_DASHES = {"onset": ":", "stable": "-", "end": "-."}


def line_styles(tables: Tables) -> dict[str, dict[str, Any]]:
    """For each of the model's thresholds in α. A boundary has the colour of its branch."""
    found, palette = {x: LINES[x] for x in MARKS if x in tables["thresholds"]}, colours(tables)
    for name in tables.model.boundaries:
        branch, event = boundary(name)
        found[name] = {"label": f"{branch} {event}", "color": palette[branch], "ls": _DASHES[event]}
    return found


def threshold_line(
    ax: Axes,
    tables: Tables,
    name: str,
    along: str,
    rows: pd.DataFrame | None = None,
    joined: bool = True,
    upright: bool = False,
    highest: float = np.inf,
) -> None:
    """A threshold against a column, with α on the x axis unless `upright`.

    The line breaks where there is no value, where the value leaps, and where its cause changes.
    A value above `highest` is off the axis, and has an arrow beside the panel.
    """

    def pair(at: Any, alpha: Any) -> tuple[Any, Any]:
        return (at, alpha) if upright else (alpha, at)

    styles = line_styles(tables) | RECOVERY
    rows = with_axis(tables, name, along) if rows is None else rows
    rows, style, index = rows.sort_values(along), styles[name], list(styles).index(name)
    at, value, status = rows[along], rows[name].astype(float), rows[f"{name}_status"]
    err, drawn = rows[f"{name}_err"].astype(float), []
    for _, run in rows[value.notna()].groupby((~is_joined(rows, name)).cumsum()):
        if joined and len(run) > 1:
            line = _smooth(run[along].to_numpy(float), run[name].to_numpy(float), upright)
            drawn += ax.plot(*pair(*line), color=style["color"], ls=style["ls"], lw=1.1)
    marker = MARKS.get(name) or "phs*XH"[(index - 2) % 6]
    marks: dict[str, Any] = {"color": style["color"], "marker": marker, "ms": 2.5 if joined else 4}
    (x, y), (xerr, yerr) = pair(at, value), pair(None, err)
    if value.notna().any():
        dots = ax.errorbar(x, y, yerr, xerr, ls="", elinewidth=0.8, **marks).lines[0]
        spans = [np.ptp(line.get_xdata() if upright else line.get_ydata()) for line in drawn]
        if not joined and name in MARKS:
            entry(ax, style["label"], **marks)
        else:
            name_line(drawn[np.argmax(spans)] if drawn else dots, style["label"])
    record(ax, name, x, y, err=err, status=status)
    unsure = (status == "not_converged") & value.notna()
    flag(ax, x[unsure], y[unsure], UNSOLVED_THRESHOLD)
    if (gentle := status == "continuous").any():
        ring: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "none", "mec": "black", "mew": 0.7}
        ax.plot(x[gentle], y[gentle], ls="", gid="continuous", **ring)
        entry(ax, "continuous", spare=True, **ring)
        explain(ax, "A ring means that the change is continuous.")

    # Outside the panel, where they cannot pass for values, each threshold in a lane of its own.
    edge = ax.get_xaxis_transform() if upright else ax.get_yaxis_transform()
    lane, colour = pair(0, 4.5 * (1 + index)), style["color"]
    edge = offset_copy(edge, ax.get_figure(root=True), *lane, units="points")
    failed = set(failures({"thresholds": status.to_frame()})["thresholds"][status.name])
    reasons = status.where(value.isna()).mask(value > highest, "off_the_axis")
    for why in sorted(set(reasons.dropna()) - {"not_requested"}):
        places = pair(at[reasons == why], [1] * sum(reasons == why))
        # Or the panel might not reach as far as the mark.
        ax.update_datalim(np.transpose(places), updatex=upright, updatey=not upright)
        glyph = _GLYPHS.get(why, "×" if why in failed else "?")[-1 if upright else 0]
        label, face = (
            f"{style['label']}: {why.replace('_', ' ')}",
            "white" if glyph in _HOLLOW else colour,
        )
        mark = {"marker": _MARKERS[glyph], "ls": "", "color": colour, "mfc": face, "ms": 4}
        ax.plot(*places, gid=label, transform=edge, clip_on=False, **mark)
        if why == "off_the_axis":
            label += ", at " + " and ".join(f"{x:.3g}" for x in value[reasons == why])
        remark(ax, f"{glyph}\N{NO-BREAK SPACE}{label}")
        explain(ax, "A mark beside the panel stands for a threshold that has no value within it.")


def with_axis(tables: Tables, name: str, axis: str) -> pd.DataFrame:
    """The table of a threshold, with a row for each value of an axis that it may not depend on."""
    rows = tables["bayes_thresholds" if name in RECOVERY else "thresholds"]
    return rows if axis in rows else rows.merge(tables["theory"][[axis]].drop_duplicates(), "cross")


def is_joined(rows: pd.DataFrame, name: str) -> pd.Series:
    """Whether a line runs to each row's threshold from that of the row before."""
    cause = rows.get(f"{name}_by", rows[f"{name}_status"])
    alpha = rows[name].astype(float).mask(rows[f"{name}_status"] == "not_converged")
    return (np.log(alpha).diff().abs() < np.log(LEAP)) & (cause == cause.shift())


def largest_threshold(tables: Tables, rows: pd.DataFrame) -> float:
    """Return the largest threshold in these sorted rows that an α axis has to hold, or else 0.

    Where a branch begins or ends at a single point that no line reaches, it widens no axis.
    """
    found = rows[list(line_styles(tables))].astype(float)
    for name in tables.model.boundaries if len(rows) > 1 else ():
        joined = is_joined(rows, name)
        found[name] = found[name].where(joined | joined.shift(-1, fill_value=False))
    return float(np.nanmax([0, *found.max()]))


def _smooth(x: Array, alpha: Array, may_be_log: bool) -> tuple[Array, Array]:
    """Between positive places it runs in their logarithm, which suits an axis of either scale."""
    is_log = may_be_log and x[0] > 0
    fine = (np.geomspace if is_log else np.linspace)(x[0], x[-1], 100)
    known, wanted = (np.log(x), np.log(fine)) if is_log else (x, fine)
    return fine, np.exp(PchipInterpolator(known, np.log(alpha))(wanted))
