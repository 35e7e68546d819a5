"""The λ at which the global minimum has the lowest test error, and the thresholds with that λ."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline, PchipInterpolator

from attnphase.model.arrays import Array
from attnphase.model.description import Description
from attnphase.model.estimate import is_precise
from attnphase.results.tables.cells import group_rows, settings
from attnphase.theory.verdicts import UNKNOWN

STEPS = 100  # between two λ of the grid


def best_ridge(
    theory: pd.DataFrame, model: Description, tuning: pd.DataFrame | None = None
) -> pd.DataFrame:
    """At each α. The status says how far `best_ridge` is refined.

    `interior`: solved for, between the grid's points. `bracketed`: between them, but interpolated.
    `edge`: at an end of the grid's positive λ, beyond which the best λ may lie. `branch_end`:
    beside a λ at which another branch is the global one.
    """
    if "branch" not in theory:  # it has one fixed point
        return best_ridge(theory.assign(branch="", is_global=True), model).drop(columns="branch")
    own = settings(theory, but=["branch"])
    solved = {} if tuning is None else tuning.set_index(own).to_dict("index")
    rows = []
    for keys, points in group_rows(theory, pooled=["ridge", "branch"]):
        finite = points[points.status != "diverged"]  # a λ without a minimum is no candidate
        points = finite if len(finite) else points
        failed = points.status[points.status.isin([*UNKNOWN, "too_narrow"])]
        tuned = {
            x: solved.get(tuple({**keys, "ridge": x}[k] for k in own), {}) for x in points.ridge
        }
        best = (
            {"status": failed.iloc[0]} if len(failed) else _best(points, tuned, list(model.values))
        )
        count = int((points.status == "not_converged").sum())
        rows.append({**keys, **best, "not_converged": count})
    columns = ["status", "best_ridge", "branch", *model.values, "not_converged", "best_ridge_err"]
    return pd.DataFrame(rows).reindex(columns=settings(theory, ["ridge", "branch"]) + columns)


def _best(
    points: pd.DataFrame, tuned: Mapping[float, Mapping[str, Any]], values: list[str]
) -> dict[str, Any]:
    """`tuned` has, for each λ of the grid, the lowest test error downhill of it."""
    lowest = points[points.is_global.astype(bool)].sort_values("ridge", ignore_index=True)
    if lowest.ridge.nunique() < points.ridge.nunique():  # the best may be where none is known
        return {"status": "not_converged"}
    k, ridges = lowest.test_error.idxmin(), lowest.ridge
    row = {"best_ridge": ridges[k], **lowest.loc[k, ["branch", *values]]}
    stretch = (lowest.branch != lowest.branch.shift()).cumsum()
    same = lowest[stretch == stretch[k]]
    low, high = ridges[max(k - 1, same.index[0])], ridges[min(k + 1, same.index[-1])]
    own = tuned[ridges[k] or high]  # no search in log λ starts from zero
    if low < own.get("best_ridge", np.nan) < high:
        names = ["best_ridge", "best_ridge_err", *values]
        return row | {name: own[name] for name in names} | {"status": "interior"}
    if k in (0, len(lowest) - 1) or not low:
        return row | {"status": "edge"}
    if k in (same.index[0], same.index[-1]):
        return row | {"status": "branch_end"}
    same = same[same.ridge > 0]
    x = np.log(same.ridge)
    known = same[values].replace([-np.inf, np.inf], np.nan).dropna(axis=1)
    at, error = _least(CubicSpline(x, same.test_error), x[k - 1], x[k + 1])
    row |= {name: float(PchipInterpolator(x, same[name])(at)) for name in known}
    found = {"best_ridge": np.exp(at), "best_ridge_err": (high - low) / 2, "test_error": error}
    return row | found | {"status": "bracketed"}


def _least(curve: Callable[[Array], Array], low: float, high: float) -> tuple[float, float]:
    x = np.linspace(low, high, 2 * STEPS + 1)
    return float(x[curve(x).argmin()]), float(curve(x).min())


def tuned_thresholds(
    best_ridge: pd.DataFrame, thresholds: pd.DataFrame, model: Description
) -> pd.DataFrame:
    """α_c, where the tuned student first has the order parameter, and α_l, the least over λ."""
    rows = []
    for keys, best in group_rows(best_ridge, pooled=["alpha", "branch"]):
        own = thresholds[(thresholds[list(keys)] == pd.Series(keys)).all(axis=1)]
        tally = {"not_converged": int(best.not_converged.sum())}
        alpha_l = _alpha_l(own) if model.baseline else {}
        rows.append({**keys, **_alpha_c(best.sort_values("alpha"), model), **alpha_l, **tally})
    return pd.DataFrame(rows)


def _alpha_c(best: pd.DataFrame, model: Description) -> dict[str, Any]:
    """It is bracketed by the α grid. A column such as `theta_above` is from its upper end."""
    ordered, above = (
        best.branch.map(model.is_ordered).to_numpy(bool),
        f"{model.order_overlap}_above",
    )
    if ordered[0] or not ordered.any():
        return dict.fromkeys(["alpha_c", "alpha_c_err", above], np.nan) | {
            "alpha_c_status": "no_crossing"
        }
    low, high = best.alpha.iloc[ordered.argmax() - 1 : ordered.argmax() + 1]
    found = {"alpha_c": (low + high) / 2, "alpha_c_err": (high - low) / 2}
    return found | {
        above: best[model.order_overlap].iloc[ordered.argmax()],
        "alpha_c_status": "bracketed",
    }


def _alpha_l(thresholds: pd.DataFrame) -> dict[str, Any]:
    """Its error takes in the whole of the refinement."""
    rows = thresholds.sort_values("ridge", ignore_index=True)
    if rows.alpha_l.isna().all():
        missing = dict.fromkeys(["alpha_l", "alpha_l_err", "alpha_l_ridge"], np.nan)
        return missing | {"alpha_l_status": min(rows.alpha_l_status)}
    k = rows.alpha_l.idxmin()
    ridge, value, status = rows.ridge[k], rows.alpha_l[k], "edge"
    if len(near := rows.loc[k - 1 : k + 1].dropna(subset="alpha_l").query("ridge > 0")) == 3:
        x = np.log(near.ridge)
        at, value = _least(CubicSpline(x, near.alpha_l), x.min(), x.max())
        ridge, status = np.exp(at), "found"
    error = rows.alpha_l_err[k] + rows.alpha_l[k] - value
    if rows.alpha_l_status[k] == "not_converged" or not is_precise(value, error):
        status = "not_converged"
    found = {"alpha_l": value, "alpha_l_err": error, "alpha_l_ridge": ridge}
    return found | {"alpha_l_status": status}
