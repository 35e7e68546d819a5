"""α_c and α_l as training measures them."""

import numpy as np
import pandas as pd

from attnphase.tables.cells import group_rows, settings
from attnphase.tables.crossings import Crossing, counts, crossing, last_rise

_CELL = ["alpha", "seed"]
MEANING = ["semantic", "mixed"]


def lowest(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The run with the lowest loss for each value of `keys`."""
    return (
        runs.sort_values("train_loss", kind="stable")
        .drop_duplicates(keys)
        .set_index(keys)
        .sort_index()
    )


def loss_gap(runs: pd.DataFrame, keys: list[str]) -> pd.Series | None:
    """The positional start's loss minus the semantic start's; None without both.

    It is zero where both ended with meaning, or both without: no two mechanisms compete there.
    """
    positional, semantic = runs[runs.init == "positional"], runs[runs.init.isin(MEANING)]
    if positional.empty or semantic.empty:
        return None
    a, b = lowest(positional, keys), lowest(semantic, keys)
    gap = a.train_loss - b.train_loss
    compete = ~a.mechanism.isin(MEANING) & b.mechanism.isin(MEANING)
    return gap.where(compete | gap.isna(), 0.0)


def with_baseline(runs: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Each run beside the test error of the baseline on its own sentences."""
    same_data = settings(baseline)
    errors = baseline[[*same_data, "test_error"]].rename(columns={"test_error": "baseline"})
    return runs.merge(errors, on=same_data, how="left")


def thresholds_measured(training: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for keys, runs in group_rows(with_baseline(training, baseline), pooled=[*_CELL, "init"]):
        informed = runs[runs.init != "random"]
        gap, best = loss_gap(informed, _CELL), lowest(informed, _CELL)
        if gap is None:
            alpha_c = alpha_l = Crossing("missing_start")
        else:
            alpha_c, alpha_l = _alpha_c(gap, best), _alpha_l(best)
        found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
        rows.append({**keys, **found, **counts(informed)})
    return pd.DataFrame(rows)


def _alpha_c(gap: pd.Series, best: pd.DataFrame) -> Crossing:
    """Where the lower of the two runs gains meaning.

    If two mechanisms compete on both sides, their losses cross. Otherwise the change is only
    `bracketed`, by the nearest α at which all seeds agree.
    """
    competing = (gap.dropna() != 0).groupby("alpha").transform("mean") >= 0.5
    found = crossing(gap.dropna()[competing]) if competing.any() else Crossing("no_crossing")
    if found.status == "found":
        return found
    meaning = _has_meaning(best)
    share = meaning.groupby("alpha").mean()
    middle = last_rise(share.index.to_numpy(float), share.to_numpy(float) - 0.5)
    if np.isnan(middle):
        return Crossing("no_crossing")
    low = max(share.index[(share == 0) & (share.index < middle)], default=0.0)
    high = min(share.index[(share == 1) & (share.index > middle)], default=np.inf)
    return Crossing("bracketed", middle, low, high)


def _alpha_l(best: pd.DataFrame) -> Crossing:
    """Without meaning a student cannot beat the baseline, except by the baseline's bad luck."""
    found = crossing(best.baseline - best.test_error)
    share = _has_meaning(best).groupby("alpha").mean()
    if found.status == "found" and not share[share.index > found.value].iloc[0] > 0:
        return Crossing("no_crossing")
    return found


def _has_meaning(best: pd.DataFrame) -> pd.Series:
    return best.mechanism.dropna().isin(MEANING)
