"""How what training measures moves with d."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from attnphase.model.arrays import Array
from attnphase.results.tables.cells import group_rows
from attnphase.results.tables.crossings import counts
from attnphase.training.sample import FOUND

POWERS = (0.5, 1.0)  # a threshold nears its limit as d^−power; theory does not say which


@dataclass(frozen=True)
class LineFit:
    """y = intercept + slope x, with half-widths of 95% intervals.

    `misfit` is χ² for each degree of freedom. Above 1 it widens the intervals.
    """

    status: str
    points: int
    intercept: float = np.nan
    intercept_err: float = np.nan
    slope: float = np.nan
    slope_err: float = np.nan
    misfit: float = np.nan


def line(x: Array, y: Array, err: Array) -> LineFit:
    """Weighted least squares, through the points whose 95% half-width `err` is finite."""
    usable = np.isfinite(y) & np.isfinite(err) & (err > 0)
    x, y, err = x[usable], y[usable], err[usable]
    if len(x) < 3:
        return LineFit("too_few_points", len(x))
    (slope, intercept), covariance = np.polyfit(x, y, 1, w=1 / err, cov="unscaled")
    misfit = ((1.96 * (y - intercept - slope * x) / err) ** 2).sum() / (len(x) - 2)
    slope_err, intercept_err = np.sqrt(np.diag(covariance) * max(1, misfit))
    return LineFit("found", len(x), intercept, intercept_err, slope, slope_err, misfit)


def limits(thresholds_measured: pd.DataFrame) -> pd.DataFrame:
    """α(d) = limit + slope d^−power, for each threshold and each power."""
    rows = []
    for keys, sizes in group_rows(thresholds_measured, pooled=["dim"]):
        for name in sizes.filter(["alpha_c", "alpha_l"]):
            found = sizes[sizes[f"{name}_status"] == "found"]
            d, y, err = found[["dim", name, f"{name}_err"]].to_numpy(float).T
            tally = found[["runs", "not_converged"]].sum().to_dict()
            for power in POWERS:
                fit = asdict(line(d**-power, y, err))
                rows.append({**keys, "threshold": name, "power": power, **fit, **tally})
    return pd.DataFrame(rows).rename(columns={"intercept": "limit", "intercept_err": "limit_err"})


def escape_times(trajectories: pd.DataFrame) -> pd.DataFrame:
    """The median time at which random starts find the order parameter. It may be ∞."""
    from scipy.stats import binom  # a second of start-up

    rows = []
    for keys, paths in group_rows(trajectories[trajectories.init == "random"], ["seed", "init"]):
        paths = paths[paths.status != "pending"]
        times = np.sort([_first_passage(path) for _, path in paths.groupby("seed")])
        # The order statistics that hold the median with a probability of at least 95%.
        outside = int(binom.ppf(0.025, len(times), 0.5))
        padded = np.concatenate([[0], times, [np.inf]])
        median = np.median(times) if len(times) else np.nan
        found = {
            "status": "found" if np.isfinite(median) else "not_reached",
            "t_median": median if np.isfinite(median) else np.nan,
            "t_low": padded[outside],
            "t_high": padded[-1 - outside],
            "reached": int(np.isfinite(times).sum()),
        }
        rows.append({**keys, **found, **counts(paths.drop_duplicates("seed"))})
    return pd.DataFrame(rows)


def escape_growth(escape_times: pd.DataFrame) -> pd.DataFrame:
    """Two laws for the median time: t, or else ln t, is intercept + slope ln d."""
    rows = []
    for keys, sizes in group_rows(escape_times, pooled=["dim"]):
        d, t, low, high = sizes[["dim", "t_median", "t_low", "t_high"]].to_numpy(float).T
        tally = sizes[["runs", "not_converged"]].sum().to_dict()
        with np.errstate(divide="ignore"):
            fits = {
                "logarithm": line(np.log(d), t, (high - low) / 2),
                "power": line(np.log(d), np.log(t), np.log(high / low) / 2),
            }
        rows += [{**keys, "law": law, **asdict(fit), **tally} for law, fit in fits.items()]
    return pd.DataFrame(rows)


def _first_passage(path: pd.DataFrame) -> float:
    t, cosine = path[["t", "cosine"]].to_numpy(float).T
    past = np.flatnonzero(cosine >= FOUND)
    if not len(past):
        return np.inf
    around = slice(max(past[0] - 1, 0), past[0] + 1)
    return float(np.interp(FOUND, cosine[around], t[around]))
