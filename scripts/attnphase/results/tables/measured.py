"""α_c and α_l as training measures them."""

import numpy as np
import pandas as pd

from attnphase.model.base import RANDOM
from attnphase.model.description import Description
from attnphase.results.tables.cells import group_rows, settings
from attnphase.results.tables.crossings import Crossing, counts, crossing, last_rise

_CELL = ["alpha", "seed"]
MISSING = Crossing("missing_start")


def lowest(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The run with the lowest loss for each value of `keys`."""
    return (
        runs.sort_values("train_loss", kind="stable")
        .drop_duplicates(keys)
        .set_index(keys)
        .sort_index()
    )


def loss_gap(runs: pd.DataFrame, keys: list[str], model: Description) -> pd.Series | None:
    """The loss from a start without the order parameter, minus that from one with it.

    It is zero unless each has stayed on its side, and None without both starts.
    """
    without, ordered = (lowest(runs[runs.init.isin(side)], keys) for side in model.sides())
    if without.empty or ordered.empty:
        return None
    gap = without.train_loss - ordered.train_loss
    compete = ~without.branch.map(model.is_ordered) & ordered.branch.map(model.is_ordered)
    return gap.where(compete | gap.isna(), 0.0)


def with_baseline(runs: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Each run beside the test error of the baseline on its own sentences."""
    same_data = settings(baseline)
    errors = baseline[[*same_data, "test_error"]].rename(columns={"test_error": "baseline"})
    return runs.merge(errors, on=same_data, how="left")


def thresholds(
    training: pd.DataFrame, model: Description, baseline: pd.DataFrame | None = None
) -> pd.DataFrame:
    """From the named starts, or from random ones if the model names none."""
    training, rows = training if baseline is None else with_baseline(training, baseline), []
    for keys, runs in group_rows(training, pooled=[*_CELL, "init"]):
        informed = runs[runs.init != RANDOM] if model.starts else runs
        gap, best = loss_gap(informed, _CELL, model), lowest(informed, _CELL)
        is_missing = best.empty or (gap is None and all(model.sides()))
        share = best.branch.dropna().map(model.is_ordered).astype(float).groupby("alpha").mean()
        row = dict(keys) | (MISSING if is_missing else _alpha_c(gap, share)).columns("alpha_c")
        if baseline is not None:
            row |= (MISSING if is_missing else _alpha_l(best, share, model)).columns("alpha_l")
        rows.append(row | dict(counts(informed)))
    return pd.DataFrame(rows)


def _alpha_c(gap: pd.Series | None, share: pd.Series) -> Crossing:
    """Where the lowest run gains the order parameter, which this `share` of them has at each α.

    If two minima compete on both sides, their losses cross. Otherwise the change is only
    `bracketed`, by the nearest α at which all seeds agree.
    """
    if gap is not None:
        competing = (gap.dropna() != 0).groupby("alpha").transform("mean") >= 0.5
        if competing.any() and (found := crossing(gap.dropna()[competing])).status == "found":
            return found
    middle = last_rise(share.index.to_numpy(float), share.to_numpy(float) - 0.5)
    if np.isnan(middle):
        return Crossing("no_crossing")
    low = max(share.index[(share == 0) & (share.index < middle)], default=0.0)
    high = min(share.index[(share == 1) & (share.index > middle)], default=np.inf)
    return Crossing("bracketed", middle, low, high)


def _alpha_l(best: pd.DataFrame, share: pd.Series, model: Description) -> Crossing:
    """A student that needs the order parameter wins without it only by the baseline's bad luck."""
    found = crossing(best.baseline - best.test_error)
    is_luck = found.status == "found" and not share[share.index > found.value].iloc[0] > 0
    return Crossing("no_crossing") if is_luck and model.needs_order_to_win else found
