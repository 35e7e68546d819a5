"""The words of a study of the histogram task."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.results.report.answer import Sentence
from attnphase.results.tables.cells import Tables, settings
from attnphase.results.tables.text import tally
from attnphase.study.catalog.columns import LABEL

DIGITS = {
    "accuracy": 4,
    "accuracy_unfrozen": 4,
    "distance_trained": 1,
    "distance_unfrozen": 2,
    "semantic_score": 3,
}
LEADING = ("histogram_attention",)


def answer(tables: Tables) -> list[Sentence]:
    return [
        [
            f"The median {solution} run gets {runs.accuracy.median():.1%} of the counts right, "
            f"and has a semantic score of {runs.semantic_score.median():.2f}."
        ]
        for solution, runs in tables["histogram"].groupby("solution")
    ]


def summary(tables: Tables) -> tuple[str, pd.DataFrame]:
    return "Means and standard deviations", _means(tables["histogram_summary"])


def parts(tables: Tables, plan: Mapping[str, Any]) -> dict[str, object]:
    return {"histogram": _means(tables["histogram_summary"])}


def _means(table: pd.DataFrame) -> pd.DataFrame:
    """Means and standard deviations over the seeds."""
    varied = [x for x in settings(table) if x == "solution" or table[x].nunique() > 1]
    shown = {name: table[name] for name in [*table.filter([LABEL]), *varied]}
    for name, digits in DIGITS.items():
        pairs = zip(table[name], table[f"{name}_std"], strict=True)
        texts = [f"{mean:.{digits}f} ± {std:.{digits}f}" for mean, std in pairs]
        shown[name.replace("_", " ")] = [text.removesuffix(" ± nan") for text in texts]
    return pd.DataFrame(shown | tally(table))
