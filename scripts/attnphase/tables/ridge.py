"""The λ at which the global minimum has the lowest test error, and the thresholds with that λ."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline, PchipInterpolator

from attnphase.family.branches import OVERLAPS
from attnphase.model.arrays import Array
from attnphase.tables.cells import group_rows, settings, values
from attnphase.tables.theory import UNKNOWN

STEPS = 100  # between two λ of the grid


def best_ridge(theory: pd.DataFrame) -> pd.DataFrame:
    """At each α. The status says how far `best_ridge` is refined.

    `interior`: between the grid's points, on one branch. `edge`: at an end of the grid, beyond
    which the best λ may lie. `branch_end`: beside a λ at which another branch is the global one.
    """
    if "branch" not in theory:  # it has one fixed point
        return best_ridge(theory.assign(branch="", is_global=True)).drop(columns="branch")
    rows = []
    for keys, points in group_rows(theory, pooled=["ridge", "branch"]):
        failed = points.status[points.status.isin([*UNKNOWN, "too_narrow"])]
        best = {"status": failed.iloc[0]} if len(failed) else _best(points)
        count = int((points.status == "not_converged").sum())
        rows.append({**keys, **best, "not_converged": count})
    columns = ["status", "best_ridge", "branch", *values(theory), "not_converged"]
    return pd.DataFrame(rows).reindex(columns=settings(theory, ["ridge", "branch"]) + columns)


def _best(points: pd.DataFrame) -> dict[str, Any]:
    lowest = points[points.is_global.astype(bool)].sort_values("ridge", ignore_index=True)
    k = lowest.test_error.idxmin()
    row = {"best_ridge": lowest.ridge[k], **lowest.loc[k, ["branch", *values(points)]]}
    if k in (0, len(lowest) - 1):
        return row | {"status": "edge"}
    stretch = (lowest.branch != lowest.branch.shift()).cumsum()
    same = lowest[stretch == stretch[k]]
    if k in (same.index[0], same.index[-1]):
        return row | {"status": "branch_end"}
    x = np.log(same.ridge)
    known = same[values(points)].dropna(axis=1)
    at, error = _least(CubicSpline(x, same.test_error), x[k - 1], x[k + 1])
    row |= {name: float(PchipInterpolator(x, same[name])(at)) for name in known}
    return row | {"status": "interior", "best_ridge": np.exp(at), "test_error": error}


def _least(curve: Callable[[Array], Array], low: float, high: float) -> tuple[float, float]:
    x = np.linspace(low, high, 2 * STEPS + 1)
    return float(x[curve(x).argmin()]), float(curve(x).min())


def tuned_thresholds(best_ridge: pd.DataFrame, thresholds: pd.DataFrame) -> pd.DataFrame:
    """α_c, where the tuned student first has θ > 0, and α_l, the least over λ of that threshold."""
    rows = []
    for keys, best in group_rows(best_ridge, pooled=["alpha", "branch"]):
        own = thresholds[(thresholds[list(keys)] == pd.Series(keys)).all(axis=1)]
        tally = {"not_converged": int(best.not_converged.sum())}
        rows.append({**keys, **_alpha_c(best.sort_values("alpha")), **_alpha_l(own), **tally})
    return pd.DataFrame(rows)


def _alpha_c(best: pd.DataFrame) -> dict[str, Any]:
    """It is bracketed by the α grid. `theta_above` is θ at the bracket's top."""
    meaning = np.array(["theta" in OVERLAPS.get(branch, ()) for branch in best.branch])
    row = dict.fromkeys(["alpha_c", "alpha_c_err", "theta_above"], np.nan)
    if meaning[0] or not meaning.any():
        return row | {"alpha_c_status": "no_crossing"}
    low, high = best.alpha.iloc[meaning.argmax() - 1 : meaning.argmax() + 1]
    found = {"alpha_c": (low + high) / 2, "alpha_c_err": (high - low) / 2}
    above = {"theta_above": best.theta.iloc[meaning.argmax()]}
    return row | found | above | {"alpha_c_status": "bracketed"}


def _alpha_l(thresholds: pd.DataFrame) -> dict[str, Any]:
    """Its error takes in the whole of the refinement."""
    rows = thresholds.sort_values("ridge", ignore_index=True)
    if rows.alpha_l.isna().all():
        missing = dict.fromkeys(["alpha_l", "alpha_l_err", "alpha_l_ridge"], np.nan)
        return missing | {"alpha_l_status": min(rows.alpha_l_status)}
    k = rows.alpha_l.idxmin()
    at, value, status = np.log(rows.ridge[k]), rows.alpha_l[k], "edge"
    if len(near := rows.loc[k - 1 : k + 1].dropna(subset="alpha_l")) == 3:
        x, status = np.log(near.ridge), "found"
        at, value = _least(CubicSpline(x, near.alpha_l), x.min(), x.max())
    error = rows.alpha_l_err[k] + rows.alpha_l[k] - value
    found = {"alpha_l": value, "alpha_l_err": error, "alpha_l_ridge": np.exp(at)}
    return found | {"alpha_l_status": status}
