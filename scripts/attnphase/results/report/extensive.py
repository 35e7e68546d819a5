"""The words of a study of attention of extensive rank."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.results.report.answer import Sentence, setting_names, with_name
from attnphase.results.tables.cells import Tables, axes
from attnphase.study.catalog.columns import LABEL

SHOWN = {"test_error": "test error", "train_loss": "training loss", "rank": "rank"}
MOST_ROWS = 24  # in the summary
LEADING = ("along_alpha", "along")


def answer(tables: Tables) -> list[Sentence]:
    theory = tables["theory"].dropna(subset="test_error")
    if theory.empty:
        return [["The theory has no numbers for these settings."]]
    names, found = setting_names(theory, tables.model), list[Sentence]()

    def at(index: int, name: str) -> Sentence:
        return with_name(f"{theory[name][index]:.3g}", names[index])

    for name, start in (("test_error", "In theory the test error"), ("rank", "The rank over d")):
        ends = [at(theory[name].idxmin(), name), at(theory[name].idxmax(), name)]
        span = (
            [" is ", *ends[0]] if len(theory) == 1 else [" runs from ", *ends[0], " to ", *ends[1]]
        )
        found.append([start, *span, "."])
    if "training" in tables:
        rows = _results(tables.at("dim", tables["training"].dim.max()))
        gap = (rows["trained test error"] / rows["test error"] - 1).abs().median()
        size = f"At d = {tables['training'].dim.max():,}"
        found.append([f"{size} training's test error is typically within {gap:.1%} of the theory."])
    return found


def summary(tables: Tables) -> tuple[str, pd.DataFrame]:
    if "best_ridge" in tables:
        return "The best ridge, in theory", _best(tables["best_ridge"]).head(MOST_ROWS)
    return "The theory, with training's means", _results(tables).head(MOST_ROWS)


def parts(tables: Tables, plan: Mapping[str, Any]) -> dict[str, object]:
    found = {"results": _results(tables), "trains": "training" in tables}
    return found | ({"best": _best(tables["best_ridge"])} if "best_ridge" in tables else {})


def _varied(table: pd.DataFrame) -> list[str]:
    varied = [x for x in axes(table, but=["seed"]) if x == "alpha" or table[x].nunique() > 1]
    return [*table.filter([LABEL]), *varied]


def _results(tables: Tables) -> pd.DataFrame:
    theory = tables["theory"]
    rows = theory[[*theory.filter([LABEL]), *axes(theory), "status", *SHOWN]].rename(columns=SHOWN)
    if "training" in tables:
        runs = tables["training"].assign(failed=lambda x: x.status != "converged")
        groups = runs.groupby(axes(runs, but=["seed"]))
        means = groups[list(SHOWN)].mean().rename(columns=SHOWN).add_prefix("trained ")
        rows = rows.merge(means.assign(**{"not converged": groups.failed.sum()}).reset_index())
    kept = _varied(rows)
    return rows[[*kept, *rows.columns.drop([LABEL, *axes(rows)], errors="ignore")]]


def _best(best: pd.DataFrame) -> pd.DataFrame:
    return best[[*_varied(best), "status", "best_ridge", "test_error", "rank"]].rename(
        columns=SHOWN
    )
