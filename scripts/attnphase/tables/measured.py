"""α_c and α_l as training measures them."""

import pandas as pd

from attnphase.tables.cells import group_rows, settings
from attnphase.tables.crossings import counts, crossing

_CELL = ["alpha", "seed"]
_MEANING = ["semantic", "mixed"]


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

    Where the positional start has also ended semantic, it cannot count for the positional
    minimum: a negative gap is noise there, would fake a later crossing, and is set to 0.
    """
    positional, semantic = runs[runs.init == "positional"], runs[runs.init.isin(_MEANING)]
    if positional.empty or semantic.empty:
        return None
    a, b = lowest(positional, keys), lowest(semantic, keys)
    gap = a.train_loss - b.train_loss
    return gap.mask(a.mechanism.isin(_MEANING) & (a.mechanism == b.mechanism) & (gap < 0), 0.0)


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
        lead = None if gap is None else best.baseline - best.test_error
        alpha_c, alpha_l = crossing(gap).columns("alpha_c"), crossing(lead).columns("alpha_l")
        rows.append({**keys, **alpha_c, **alpha_l, **counts(informed)})
    return pd.DataFrame(rows)
