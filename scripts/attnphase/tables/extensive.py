"""The tables of attention of extensive rank."""

import pandas as pd

from attnphase.catalog.columns import EXTENSIVE_VALUES, OF_EVERY_RUN
from attnphase.tables.cells import with_columns


def fixed_points(extensive_theory: pd.DataFrame) -> pd.DataFrame:
    errors = [f"{name}_err" for name in EXTENSIVE_VALUES]
    rest = ["V", "delta", "epsilon", "gain", "residual", "reason"]
    return with_columns(extensive_theory, ["status", *EXTENSIVE_VALUES, *errors, *rest])


def runs(extensive_training: pd.DataFrame) -> pd.DataFrame:
    rest = ["too_narrow", "gradient", "device", *OF_EVERY_RUN]
    return with_columns(extensive_training, ["status", *EXTENSIVE_VALUES, *rest])


def spectra(extensive_training: pd.DataFrame) -> pd.DataFrame:
    """One row for each eigenvalue of each trained S."""
    table = with_columns(extensive_training, ["status", "eigenvalues"])
    return table.explode("eigenvalues").rename(columns={"eigenvalues": "eigenvalue"})


def optima(extensive_bayes: pd.DataFrame) -> pd.DataFrame:
    results = ["matrix_error", "test_error", "test_error_err", "alpha_perfect", "reason"]
    return with_columns(extensive_bayes, ["status", *results])
