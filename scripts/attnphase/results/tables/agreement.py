"""Training against theory."""

import pandas as pd

from attnphase.results.tables.cells import Tables, settings, with_errors
from attnphase.results.tables.text import in_words, readable, threshold_names


def agreement(tables: Tables) -> pd.DataFrame:
    """For each ending, how far training's means over seeds lie from that branch of the theory.

    Runs that ended on a branch that is absent are counted apart. An overlap that the
    branch holds at zero has no relative gap, so its own size is given.
    """
    series, runs, rows = settings(tables["training"], but=["seed", "init"]), matched(tables), []
    for (branch, d, method, settle), group in runs.groupby(["branch", "dim", "method", "settle"]):
        optimizer = f"{method}, settled" if settle else method
        row = {"ended": branch, "d": d, "optimizer": optimizer, "runs": len(group)}
        row["not converged"] = int((group.status != "converged").sum())
        row["no such branch"] = int(group.train_loss_theory.isna().sum())
        points = group.dropna(subset="train_loss_theory").groupby(series, dropna=False)
        for name in tables.model.drawn:
            row[in_words(name, tables.model)] = _gap(
                points[name].mean(), points[f"{name}_theory"].mean()
            )
        rows.append(row)
    return pd.DataFrame(rows)


def matched(tables: Tables) -> pd.DataFrame:
    """Each run, with the values of the branch that it ended on in columns that end in _theory."""
    theory, ended = tables["theory"], tables["training"].dropna(subset="branch")
    point = [*settings(theory, but=["branch", "effort"]), "branch"]
    branches = theory[theory.status == "converged"][point + tables.model.drawn]
    return ended.astype({"branch": str}).merge(branches, "left", point, suffixes=("", "_theory"))


def _gap(measured: pd.Series, theory: pd.Series) -> str:
    if measured.empty:
        return ""
    if (theory == 0).all():
        return f"{measured.median():.2g} for 0"
    gap = (measured / theory - 1)[theory != 0].abs()
    return f"{gap.median():.1%} ({gap.max():.1%})"


def side_by_side(tables: Tables) -> pd.DataFrame:
    """α_c and α_l as training measures them, each after the theory's."""
    thresholds, measured, model = tables["thresholds"], tables["thresholds_measured"], tables.model
    names = [name for name in ("alpha_c", "alpha_l") if name in measured]
    task = settings(thresholds, but=["alpha_max", "effort"])
    own = measured[task].merge(thresholds[task + with_errors(names, "_status")], "left")
    in_theory, shown = readable(own, model), readable(measured, model)
    for symbol, _ in (threshold_names(model)[name] for name in names):
        shown.insert(shown.columns.get_loc(symbol), f"{symbol}, theory", in_theory[symbol])
        shown = shown.rename(columns={symbol: f"{symbol}, measured"})
    return shown
