"""The tables of attention of extensive rank."""

import pandas as pd

from attnphase.models.extensive.model import DESCRIPTION
from attnphase.results.tables.cells import with_columns
from attnphase.study.catalog.columns import OF_EVERY_RUN


def fixed_points(extensive_theory: pd.DataFrame) -> pd.DataFrame:
    errors = [f"{name}_err" for name in DESCRIPTION.values]
    rest = ["V", "delta", "epsilon", "gain", "residual", "reason"]
    return with_columns(extensive_theory, ["status", *DESCRIPTION.values, *errors, *rest])


def runs(extensive_training: pd.DataFrame) -> pd.DataFrame:
    rest = ["too_narrow", *OF_EVERY_RUN]
    return with_columns(extensive_training, ["status", *DESCRIPTION.values, *rest])


def spectra(extensive_training: pd.DataFrame) -> pd.DataFrame:
    """One row for each eigenvalue of each trained S."""
    table = with_columns(extensive_training, ["status", "eigenvalues"])
    return table.explode("eigenvalues").rename(columns={"eigenvalues": "eigenvalue"})


def optima(extensive_bayes: pd.DataFrame) -> pd.DataFrame:
    results = ["matrix_error", "test_error", "test_error_err", "alpha_perfect", "reason"]
    return with_columns(extensive_bayes, ["status", *results])
