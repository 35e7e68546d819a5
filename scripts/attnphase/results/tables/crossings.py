"""Where a mean over seeds crosses zero in α, with a 95% interval."""

from dataclasses import dataclass
from functools import cache
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from attnphase.model.arrays import Array

RESAMPLES = 1000
STEPS = 1000  # between two α of the grid, in the search for the interval's ends


@dataclass(frozen=True)
class Crossing:
    """An interval that reaches the end of the grid is open there: `low` is 0, or `high` is ∞.

    `share` is that of the resamples of the seeds which cross at all.
    """

    status: str
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    share: float = np.nan

    def columns(self, name: str) -> dict[str, float | str]:
        return {
            name: self.value,
            f"{name}_err": np.inf if self.low == 0 else (self.high - self.low) / 2,
            f"{name}_low": self.low,
            f"{name}_high": self.high,
            f"{name}_share": self.share,
            f"{name}_status": self.status,
        }


class RunCounts(TypedDict):
    seeds: int
    runs: int
    not_converged: int


def last_rise(alpha: Array, y: Array) -> float:
    """The last passage from below zero to above, interpolated. Zeros and gaps are stepped over."""
    known = np.isfinite(y) & (y != 0)
    alpha, y = alpha[known], y[known]
    rises = np.flatnonzero((y[:-1] < 0) & (y[1:] > 0))
    if not len(rises):
        return np.nan
    k = rises[-1]
    return float(alpha[k] + (alpha[k + 1] - alpha[k]) * y[k] / (y[k] - y[k + 1]))


def crossing(by_seed: pd.Series, coin: bool = False) -> Crossing:
    """From a series indexed by (alpha, seed). With `coin` its values are ±½."""
    table = by_seed.unstack("seed").dropna(how="all")
    alpha, y = table.index.to_numpy(float), table.to_numpy(float)
    known, seeds = np.isfinite(y), y.shape[1]

    def estimate(counts: Array) -> float:
        with np.errstate(invalid="ignore"):
            return last_rise(alpha, np.where(known, y, 0) @ counts / (known @ counts))

    value = estimate(np.ones(seeds))
    if np.isnan(value):
        return Crossing("no_crossing")
    if seeds == 1:
        return Crossing("found", value)
    counts = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    share = np.isfinite([estimate(c) for c in counts]).mean()
    return Crossing("found", value, *interval(alpha, y, value, coin), share)


def interval(alpha: Array, y: Array, value: float, coin: bool = False) -> tuple[float, float]:
    """The stretch around `value` where the interpolated mean of y (α, seed) may be zero.

    That is Student's test at each α, on each seed's own interpolation: Fieller's interval. Unlike
    a bootstrap it holds for few seeds. For coins, which can all fall alike, the variance is that
    of fair ones.
    """
    low = -_upper_end(-alpha[::-1], y[::-1], -value, coin)
    return max(low, 0.0), _upper_end(alpha, y, value, coin)


def _upper_end(alpha: Array, y: Array, value: float, coin: bool) -> float:
    """The search stops at the first α of the grid at which the mean is not zero."""
    end = value
    for k in np.flatnonzero(alpha > value):
        possible = _may_be_zero(y[k - 1], y[k], coin)
        end = np.linspace(alpha[k - 1], alpha[k], STEPS + 1)[possible].max(initial=end)
        if not possible[-1]:
            return float(end)
    return np.inf


def _may_be_zero(first: Array, last: Array, coin: bool) -> Array:
    """At each step from one α to the next, given each seed's values there."""
    both, w = np.isfinite(first) & np.isfinite(last), np.linspace(0, 1, STEPS + 1)
    z, n = np.outer(1 - w, first[both]) + np.outer(w, last[both]), both.sum()
    if n < 2:
        return np.ones(STEPS + 1, bool)
    if coin:
        reach = ndtri(0.975) * 0.5 * np.hypot(1 - w, w)
    else:
        reach = stdtrit(n - 1, 0.975) * z.std(1, ddof=1)
    return np.asarray(abs(z.mean(1)) <= reach / np.sqrt(n))


@cache
def wilson(hits: int, runs: int) -> dict[str, float]:
    """A share of runs, with its 95% interval."""
    from scipy.stats import binomtest  # a second of start-up, which most tables never pay

    low, high = binomtest(hits, runs).proportion_ci(0.95, method="wilson")
    return {"probability": hits / runs, "low": low, "high": high}


def counts(runs: pd.DataFrame) -> RunCounts:
    """How many runs stand behind a number, and how many of them did not converge."""
    done = runs[runs.status != "pending"]
    return {
        "seeds": done.seed.nunique(),
        "runs": len(done),
        "not_converged": int((done.status != "converged").sum()),
    }
