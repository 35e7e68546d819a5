"""The Bayes-optimal line in other figures, and the figure that sets it beside the learners."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.bayes.reading import OPTIMAL, THRESHOLDS
from attnphase.catalog.columns import LABEL
from attnphase.figures.curves import Tables
from attnphase.figures.labels import name_line
from attnphase.figures.legend import legend, remark
from attnphase.figures.numbers import record
from attnphase.figures.sheet import panels
from attnphase.figures.style import ALPHA, COLOURS, OMEGA, intervals, literal, log_ticks, shades
from attnphase.figures.threshold_lines import threshold_line
from attnphase.tables.text import member_names


def bayes_line(ax: Axes, tables: Tables, colour: Any = None, of: str = "") -> None:
    """The optimum's test error along α, and message passing's where that is another."""
    if "bayes_curves" not in tables:
        return
    rows, colour = tables["bayes_curves"], colour or COLOURS["bayes"]
    if rows.test_error.isna().all():
        why = "no bayes_error" if rows.overlap.notna().any() else rows.status.iloc[0]
        remark(ax, f"Bayes-optimal: {why}")
        return
    best, ok, hard = rows.test_error_optimal, rows.status == "converged", rows.is_hard.eq(True)
    parts: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "Bayes-optimal": (best.where(ok), {"ls": "-."}),
        "Bayes-optimal, did not converge": (best.where(~ok), {"ls": ":", "marker": "x", "ms": 2}),
        "message passing, in a hard phase": (
            rows.test_error.where(hard),
            {"ls": "-.", "alpha": 0.45},
        ),
    }
    for label, (y, style) in parts.items():
        if y.notna().any():
            (line,) = ax.plot(rows.alpha, y, color=colour, lw=1.2, **style)
            name_line(line, label.replace(", ", ",\n"))
            record(ax, ", ".join(filter(None, [label, of])), rows.alpha, y, status=rows.status)


def located(tables: Tables) -> list[str]:
    """The thresholds worth a line: not at zero, not absent throughout, and not the same twice."""
    if "bayes_thresholds" not in tables:
        return []
    rows = tables["bayes_thresholds"]
    names = [name for name in THRESHOLDS if (rows[name] > 0).any()]
    is_hard = (rows.alpha_perfect - rows.alpha_perfect_optimal > rows.alpha_perfect_err).any()
    return [name for name in names if is_hard or not name.endswith(OPTIMAL)]


def information(tables: Tables) -> Figure:
    """Where meaning becomes available, from left to right. Past weak recovery the data tell
    something of the teacher's weights, and past perfect recovery all of them. Past α_c the best
    student takes meaning up. Triangles are where half the runs from a random start end semantic,
    with 95% intervals; they need `init: random`.
    """
    figure, (ax,) = panels(1, aspect=0.7)
    for name in located(tables):
        threshold_line(ax, tables["bayes_thresholds"], name)
    threshold_line(ax, tables["thresholds"], "alpha_c")
    halves = tables.get("random_thresholds", pd.DataFrame(columns=["dim", "method"]))
    names = member_names(halves.drop(columns=LABEL, errors="ignore"), ["dim", "method"], "")
    palette = shades(names.nunique()) if names.nunique() > 1 else [COLOURS["random"]]
    for (name, rows), colour, marker in zip(
        halves.sort_values("dim").groupby(names, sort=False), palette, cycle("^v<>")
    ):
        label = literal(", ".join(filter(None, ["random start", str(name)])))
        intervals(ax, rows, "alpha_half", "omega", colour, marker, label, across=True)
    ax.set(xscale="log", xlabel=ALPHA, ylabel=OMEGA)
    log_ticks(ax.xaxis)
    legend(figure)
    return figure
