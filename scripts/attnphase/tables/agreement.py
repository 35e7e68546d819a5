"""Training against theory."""

import pandas as pd

from attnphase.tables.cells import drawn, settings
from attnphase.tables.heads import branch_of
from attnphase.tables.text import THRESHOLDS, in_words, readable


def agreement(training: pd.DataFrame, theory: pd.DataFrame) -> pd.DataFrame:
    """For each ending, how far training's means over seeds lie from that branch of the theory.

    Runs that ended on a branch that is absent are counted apart. An overlap that the
    branch holds at zero has no relative gap, so its own size is given.
    """
    series, values = settings(training, but=["seed", "init"]), drawn(theory)
    runs = matched(training, theory)
    rows = []
    for (branch, d, method, settle), group in runs.groupby(["branch", "dim", "method", "settle"]):
        optimizer = f"{method}, settled" if settle else method
        row = {"ended": branch, "d": d, "optimizer": optimizer, "runs": len(group)}
        row["not converged"] = int((group.status != "converged").sum())
        row["no such branch"] = int(group.train_loss_theory.isna().sum())
        points = group.dropna(subset="train_loss_theory").groupby(series, dropna=False)
        for name in values:
            row[in_words(name)] = _gap(points[name].mean(), points[f"{name}_theory"].mean())
        rows.append(row)
    return pd.DataFrame(rows)


def matched(training: pd.DataFrame, theory: pd.DataFrame) -> pd.DataFrame:
    """Each run, with the values of the branch that it ended on in columns that end in _theory."""
    point = [*settings(theory, but=["branch"]), "branch"]
    ended = training.assign(branch=branch_of(training)).dropna(subset="branch")
    branches = theory[theory.status == "converged"][point + drawn(theory)]
    return ended.astype({"branch": str}).merge(branches, "left", point, suffixes=("", "_theory"))


def _gap(measured: pd.Series, theory: pd.Series) -> str:
    if measured.empty:
        return ""
    if (theory == 0).all():
        return f"{measured.median():.2g} for 0"
    gap = (measured / theory - 1)[theory != 0].abs()
    return f"{gap.median():.1%} ({gap.max():.1%})"


def side_by_side(thresholds: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """α_c and α_l as training measures them, each after the theory's."""
    names = [f"{name}{end}" for name in ("alpha_c", "alpha_l") for end in ("", "_err", "_status")]
    task = settings(thresholds, but=["alpha_max"])
    own = measured[task].merge(thresholds[task + names], "left")
    in_theory, shown = readable(own), readable(measured)
    for symbol, _ in (THRESHOLDS[name] for name in ("alpha_c", "alpha_l")):
        shown.insert(shown.columns.get_loc(symbol), f"{symbol}, theory", in_theory[symbol])
        shown = shown.rename(columns={symbol: f"{symbol}, measured"})
    return shown
