"""The linear baseline f(x) = W x, fitted by least squares."""

from typing import TypedDict

import numpy as np

from attnphase.family.baseline import limit_error
from attnphase.family.model import Family
from attnphase.family.training.data import Sentences
from attnphase.family.training.errors import linear_errors

RIDGE = 1e-4


class BaselineRow(TypedDict):
    status: str
    test_error: float
    test_error_theory: float
    W: list[list[float]]


def fit(data: Sentences, models: list[Family]) -> list[BaselineRow]:
    """For each, W = (Σ y xᵀ/d)(Σ x xᵀ/d + 10⁻⁴ I)⁻¹, its test error, and that error's limit."""
    xx = data.xx.sum(-1, float) + RIDGE * np.eye(data.L)
    Ws = [np.linalg.solve(xx, np.tensordot(data.xx, data.T(t), ((0, 2), (1, 2)))).T for t in models]
    return [
        BaselineRow(
            status="solved", test_error=error, test_error_theory=limit_error(model), W=W.tolist()
        )
        for model, W, error in zip(models, Ws, linear_errors(data, models, Ws), strict=True)
    ]
