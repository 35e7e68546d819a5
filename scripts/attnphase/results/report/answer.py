"""Sentences that sum a table up, for the top of the report."""

import pandas as pd

from attnphase.model.description import Description
from attnphase.results.tables.agreement import matched
from attnphase.results.tables.cells import Tables, axes, settings
from attnphase.results.tables.text import member_names
from attnphase.theory.thresholds.threshold import with_error


class Name(str):
    """Words that may be a user's, and so are never marked up."""


Sentence = list[str]  # its parts


def with_name(value: str, name: str) -> Sentence:
    return [value, " (", Name(name), ")"] if name else [value]


def located(rows: pd.DataFrame, column: str, symbol: str, names: pd.Series) -> Sentence:
    """The value of a threshold with its error, or the least and the largest with their settings."""
    rows = rows.dropna(subset=column).sort_values(column)

    def at(k: int) -> Sentence:
        row = rows.iloc[k]
        is_unsure = row.get(f"{column}_status", row.get("status")) == "not_converged"
        status = "not_converged" if is_unsure else "found"
        return with_name(with_error(row[column], row[f"{column}_err"], status), names[row.name])

    if len(rows) == 1:
        return [f"{symbol} = ", *at(0)]
    return [f"{symbol}, which runs from ", *at(0), " to ", *at(-1)]


def setting_names(rows: pd.DataFrame, model: Description, but: tuple[str, ...] = ()) -> pd.Series:
    """Empty where all rows have the same settings."""
    named = axes(rows, but)
    varies = any(rows[name].nunique() > 1 for name in named)
    return member_names(rows, named, model, "the plain model" if varies else "")


def share(count: int, total: int) -> str:
    return "" if count == total else f" in {count} of the {total} settings"


def training_against_theory(tables: Tables) -> list[Sentence]:
    """At the largest d."""
    if "training" not in tables:
        return []
    largest = tables.at("dim", tables["training"].dim.max())
    training, runs = largest["training"], matched(largest).dropna(subset="test_error_theory")
    points = runs.groupby([*settings(training, but=["seed", "init"]), "branch"], dropna=False)
    gap = (points.test_error.mean() / points.test_error_theory.mean() - 1).abs().median()
    size = f"At d = {training.dim.max():,}"
    if pd.isna(gap):
        return [[f"{size}, no trained student ends on a branch that the theory has."]]
    return [
        [
            f"{size}, training ends on a branch of the theory in {len(runs):,} of "
            f"{len(training):,} runs, and its mean test error there is typically "
            f"within {gap:.1%} of the theory's."
        ]
    ]
