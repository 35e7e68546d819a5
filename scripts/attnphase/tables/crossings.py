"""Where a mean over seeds crosses zero in α, with a bootstrap interval."""

import numpy as np
import pandas as pd

from attnphase.model.arrays import Array

RESAMPLES = 1000


def last_rise(alpha: Array, y: Array) -> float:
    """The last passage from below zero to above, interpolated. Zeros and gaps are stepped over."""
    known = np.isfinite(y) & (y != 0)
    alpha, y = alpha[known], y[known]
    rises = np.flatnonzero((y[:-1] < 0) & (y[1:] > 0))
    if not len(rises):
        return np.nan
    k = rises[-1]
    return float(alpha[k] + (alpha[k + 1] - alpha[k]) * y[k] / (y[k] - y[k + 1]))


def crossing(name: str, by_seed: pd.Series | None) -> dict[str, object]:
    """The columns of one threshold, from a series indexed by (alpha, seed).

    The interval holds 95% of the resamples that cross; `_share` says how many do.
    """
    row: dict[str, object] = {name + end: np.nan for end in ("", "_err", "_low", "_high", "_share")}
    if by_seed is None:
        return row | {f"{name}_status": "missing_start"}
    table = by_seed.unstack("seed")
    alpha, y = table.index.to_numpy(float), table.to_numpy(float)
    known, seeds = np.isfinite(y), y.shape[1]

    def estimate(counts: Array) -> float:
        with np.errstate(invalid="ignore"):
            return last_rise(alpha, np.where(known, y, 0) @ counts / (known @ counts))

    value = estimate(np.ones(seeds))
    if np.isnan(value):
        return row | {f"{name}_status": "no_crossing"}
    row |= {name: value, f"{name}_status": "found"}
    if seeds > 1:
        counts = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
        values = np.array([estimate(c) for c in counts])
        low, high = np.nanquantile(values, [0.025, 0.975])
        ends = {
            "_err": (high - low) / 2,
            "_low": low,
            "_high": high,
            "_share": np.isfinite(values).mean(),
        }
        row |= {name + end: x for end, x in ends.items()}
    return row


def counts(runs: pd.DataFrame) -> dict[str, object]:
    """How many runs stand behind a number, and how many of them did not converge."""
    done = runs[runs.status != "pending"]
    return {
        "seeds": done.seed.nunique(),
        "runs": len(done),
        "not_converged": int((done.status != "converged").sum()),
    }
