"""The tables of the theory of descent."""

import pandas as pd

from attnphase.model.description import LOSSES, Description
from attnphase.results.tables.cells import group_rows, settings, unpacked, with_errors

ESCAPE = ["t_leave", "t_found", "rate", "cosine"]


def curves(dynamics: pd.DataFrame, model: Description) -> pd.DataFrame:
    """One row for each time. A cell without a curve has one row, with its status."""
    parts = []
    for cell in dynamics.to_dict("records"):
        has_curve = isinstance(cell.get("trajectory"), dict)
        own = {"status": cell["statuses"], **cell["trajectory"]} if has_curve else {}
        rows = pd.DataFrame(own or {"status": [cell["status"]]})
        rows["reason"] = cell.get("reason")
        rows.loc[rows.status.str.endswith("converged"), "reason"] = None
        parts.append(rows.assign(**{name: cell[name] for name in settings(dynamics)}))
    table = pd.concat(parts, ignore_index=True)
    first = [*settings(dynamics), "status", "t", *with_errors([*LOSSES, *model.values])]
    names = dict.fromkeys([*first, *table.columns.drop("reason"), "reason"])
    return table.reindex(columns=list(names))


def best_time(dynamics: pd.DataFrame) -> pd.DataFrame:
    """Where each curve's test error is lowest. `beats_end` asks for twice the errors of both."""
    rows = []
    for keys, curve in group_rows(dynamics, pooled=[]):
        row, known = {**keys, "status": curve.status.iloc[-1]}, curve.dropna(subset="test_error")
        if len(known):
            best, end = known.loc[known.test_error.idxmin()], known.iloc[-1]
            margin = 2 * (best.test_error_err**2 + end.test_error_err**2) ** 0.5
            row["status"] = best.status if len(known) == len(curve) else row["status"]
            row |= {"t_best": best.t, **best[with_errors(["test_error"])]}
            row |= {"at_end": best.t == end.t, "t_end": end.t, "test_error_end": end.test_error}
            row["beats_end"] = end.test_error - best.test_error > margin
        rows.append(row)
    results = ["t_best", *with_errors(["test_error"]), "at_end", "t_end", "test_error_end"]
    return pd.DataFrame(rows).reindex(
        columns=[*settings(dynamics), "status", *results, "beats_end"]
    )


def escapes(escape: pd.DataFrame) -> pd.DataFrame:
    """One row for each overlap."""
    rows = unpacked(escape, "overlaps", [*settings(escape), "status", "reason"])
    results = ["overlap", "is_winner", *with_errors(ESCAPE), "t_end", "reason"]
    return rows.reindex(columns=[*settings(escape), "status", *results])
