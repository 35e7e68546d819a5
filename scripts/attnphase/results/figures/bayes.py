"""The Bayes-optimal line in other figures, and the figure that sets it beside the learners."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attnphase.results.figures.compared import Compared
from attnphase.results.figures.labels import name_line
from attnphase.results.figures.legend import legend, remark
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import explain, panels
from attnphase.results.figures.style import (
    ALPHA,
    COLOURS,
    axis_name,
    intervals,
    literal,
    log_x,
    shades,
)
from attnphase.results.figures.threshold_lines import threshold_line
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.text import member_names
from attnphase.study.catalog.columns import LABEL
from attnphase.theory.bayes.reading import OPTIMAL, THRESHOLDS


def bayes_lines(ax: Axes, parts: Sequence[Compared]) -> None:
    """Each distinct line once. If there is only one, it has its own colour."""
    known = {
        x.tables.get("bayes", pd.DataFrame())
        .filter(["overlap", "test_error"])
        .to_json(orient="values"): x
        for x in parts[::-1]
    }
    for part in known.values():
        bayes_line(
            ax, part.tables, *((part.look.colour, part.look.label) if len(known) > 1 else ())
        )


def bayes_line(ax: Axes, tables: Tables, colour: Any = None, of: str = "") -> None:
    """The optimum's test error along α, in a band of two standard errors; and that of
    message passing, where it is another.
    """
    if (rows := tables.get("bayes_curves", tables.get("bayes"))) is None:
        return
    rows = rows.reindex(columns=list({*rows, "overlap", "is_hard"}))
    colour = colour or COLOURS["bayes"]
    if rows.test_error.isna().all():
        why = "no bayes_error" if rows.overlap.notna().any() else rows.status.iloc[0]
        remark(ax, f"Bayes-optimal: {why}")
        return
    best, ok, hard = (
        rows.get("test_error_optimal", rows.test_error),
        rows.status == "converged",
        rows.is_hard.eq(True),
    )
    parts: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "Bayes-optimal": (best.where(ok), {"ls": "-."}),
        "Bayes-optimal, did not converge": (best.where(~ok), {"ls": ":", "marker": "x", "ms": 2}),
        "message passing, in a hard phase": (
            rows.test_error.where(hard),
            {"ls": "-.", "alpha": 0.45},
        ),
    }
    error = 2 * rows.get("test_error_optimal_err", rows.get("test_error_err", 0))
    ax.fill_between(rows.alpha, best - error, best + error, color=colour, alpha=0.2, lw=0)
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


def information(tables: Tables, axis: str) -> Figure:
    """Where the teacher becomes available, from left to right. Past weak recovery the data tell
    something of its weights, and past perfect recovery all of them. Past α_c the best student takes
    it up.
    """
    figure, (ax,) = panels(1, aspect=0.7)
    for name in [*located(tables), "alpha_c"]:
        threshold_line(ax, tables, name, axis)
    halves = tables.get("random_thresholds", pd.DataFrame(columns=["dim", "method"]))
    plain = halves.drop(columns=LABEL, errors="ignore")
    names = member_names(plain, ["dim", "method"], tables.model, "")
    palette = shades(names.nunique()) if names.nunique() > 1 else [COLOURS["random"]]
    for (name, rows), colour, marker in zip(
        halves.sort_values("dim").groupby(names, sort=False), palette, cycle("^v<>")
    ):
        label = literal(", ".join(filter(None, ["random start", str(name)])))
        intervals(ax, rows, "alpha_half", axis, colour, marker, label, across=True)
        explain(ax, "At a triangle, with its 95% interval, half the random starts find it.")
    ax.set(xlabel=ALPHA, ylabel=axis_name(axis, tables.model))
    log_x(ax)
    legend(figure)
    return figure
