"""The words of a study of attention of extensive rank."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.tables.cells import axes

SHOWN = {"test_error": "test error", "train_loss": "training loss", "rank": "rank"}
MOST_ROWS = 24  # in the summary


def summary(tables: Mapping[str, pd.DataFrame]) -> tuple[str, pd.DataFrame]:
    if "best_ridge" in tables:
        return "The best ridge, in theory", _best(tables["best_ridge"]).head(MOST_ROWS)
    return "The theory, with training's means", _results(tables).head(MOST_ROWS)


def parts(tables: Mapping[str, pd.DataFrame], plan: Mapping[str, Any]) -> dict[str, object]:
    found = {"results": _results(tables), "trains": "training" in tables}
    return found | ({"best": _best(tables["best_ridge"])} if "best_ridge" in tables else {})


def _varied(table: pd.DataFrame) -> list[str]:
    return [x for x in axes(table, but=["seed"]) if x == "alpha" or table[x].nunique() > 1]


def _results(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    theory = tables["theory"]
    rows = theory[[*axes(theory), "status", *SHOWN]].rename(columns=SHOWN)
    if "training" in tables:
        runs = tables["training"].assign(failed=lambda x: x.status != "converged")
        groups = runs.groupby(axes(runs, but=["seed"]))
        means = groups[list(SHOWN)].mean().rename(columns=SHOWN).add_prefix("trained ")
        rows = rows.merge(means.assign(**{"not converged": groups.failed.sum()}).reset_index())
    kept = _varied(rows)
    return rows[[*kept, *rows.columns.drop(axes(rows))]]


def _best(best: pd.DataFrame) -> pd.DataFrame:
    return best[[*_varied(best), "status", "best_ridge", "test_error", "rank"]].rename(
        columns=SHOWN
    )
