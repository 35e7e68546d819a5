"""Training against theory."""

import pandas as pd

from attnphase.tables.cells import settings


def agreement(training: pd.DataFrame, theory: pd.DataFrame) -> pd.DataFrame:
    """For each mechanism, how far training's means over seeds lie from that branch of the theory.

    Runs that ended in a mechanism whose branch is absent are counted apart.
    """
    point = [*settings(theory, but=["branch"]), "mechanism"]
    series = settings(training, but=["seed", "init"])
    values = ["train_loss", "test_error"]
    branches = theory[theory.status == "converged"].rename(columns={"branch": "mechanism"})
    ended = training.dropna(subset="mechanism").astype({"mechanism": str})
    runs = ended.merge(branches[point + values], on=point, how="left", suffixes=("", "_theory"))
    gaps = runs.assign(**{name: runs[name] / runs[f"{name}_theory"] - 1 for name in values})
    rows = []
    for (mechanism, d, method), group in gaps.groupby(["mechanism", "dim", "method"]):
        means = group.groupby(series, dropna=False)[values].mean().abs()
        row = {"ended": mechanism, "d": d, "optimizer": method, "runs": len(group)}
        row["not converged"] = int((group.status != "converged").sum())
        row["no such branch in theory"] = int(group.train_loss_theory.isna().sum())
        for name in values:
            gap = means[name].dropna()
            text = f"{gap.median():.1%} ({gap.max():.1%})" if len(gap) else ""
            row[f"{name.replace('_', ' ')}: median (largest) gap"] = text
        rows.append(row)
    return pd.DataFrame(rows)
