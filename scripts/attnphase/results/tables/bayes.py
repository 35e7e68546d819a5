"""The tables of the Bayes-optimal line, read off each cell's traced curve."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from attnphase.results.tables.cells import settings, with_errors
from attnphase.study.catalog.kinds import shown
from attnphase.theory.bayes.reading import OPTIMAL, THRESHOLDS, BayesLine, Row

DRAWN = 150  # points of a line in a figure


def points(bayes: pd.DataFrame, alpha: Sequence[float]) -> pd.DataFrame:
    rows = [
        {"alpha": x, **known, **(line.at(x) if line else {})}
        for known, line in _lines(bayes)
        for x in sorted(alpha)
    ]
    table = pd.DataFrame(rows)
    values = ["overlap", "overlap_err", "test_error", "test_error_err"]
    first = ["alpha", *settings(bayes), "status", *values, "is_hard"]
    rest = sorted(table.columns.drop("reason"), key=lambda name: OPTIMAL in name)
    return table.reindex(columns=list(dict.fromkeys([*first, *rest, "reason"])))


def curves(bayes: pd.DataFrame, alpha: Sequence[float]) -> pd.DataFrame:
    low, high = shown(alpha)
    both = np.geomspace(low, high, DRAWN // 2), np.linspace(low, high, DRAWN // 2)[1:-1]
    return points(bayes, np.concatenate(both).tolist())


def thresholds(bayes: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for known, line in _lines(bayes):
        missing = {f"{name}_status": known["status"] for name in THRESHOLDS}
        rows.append(known | (line.thresholds() if line else missing))
    names = with_errors(THRESHOLDS, "_status")
    return pd.DataFrame(rows).reindex(columns=[*settings(bayes), *names, "reason"])


def _lines(bayes: pd.DataFrame) -> Iterator[tuple[Row, BayesLine | None]]:
    """Each cell's settings, status and reason, with its line if it has one."""
    cell: Any
    for cell in bayes.to_dict("records"):
        known = {name: cell.get(name) for name in [*settings(bayes), "status", "reason"]}
        yield known, BayesLine(cell) if cell["status"] == "traced" else None
