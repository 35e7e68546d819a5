"""Where a mean over seeds crosses zero in α, with a bootstrap interval."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pandas as pd

from attnphase.model.arrays import Array

RESAMPLES = 1000


@dataclass(frozen=True)
class Crossing:
    """The interval from `low` to `high` holds 95% of the resamples that cross: their `share`."""

    status: str
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    share: float = np.nan

    def columns(self, name: str) -> dict[str, float | str]:
        return {
            name: self.value,
            f"{name}_err": (self.high - self.low) / 2,
            f"{name}_low": self.low,
            f"{name}_high": self.high,
            f"{name}_share": self.share,
            f"{name}_status": self.status,
        }


class Counts(TypedDict):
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


def crossing(by_seed: pd.Series | None) -> Crossing:
    """From a series indexed by (alpha, seed)."""
    if by_seed is None:
        return Crossing("missing_start")
    table = by_seed.unstack("seed")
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
    values = np.array([estimate(c) for c in counts])
    low, high = np.nanquantile(values, [0.025, 0.975])
    return Crossing("found", value, low, high, np.isfinite(values).mean())


def counts(runs: pd.DataFrame) -> Counts:
    """How many runs stand behind a number, and how many of them did not converge."""
    done = runs[runs.status != "pending"]
    return {
        "seeds": done.seed.nunique(),
        "runs": len(done),
        "not_converged": int((done.status != "converged").sum()),
    }
