"""The linear baseline f(x) = W x, fitted by least squares."""

from typing import TypedDict

import numpy as np

from attnphase.baseline.limit import limit_error
from attnphase.model.data import Sentences
from attnphase.model.generalisation import linear_errors
from attnphase.model.task import Task

RIDGE = 1e-4


class BaselineRow(TypedDict):
    status: str
    test_error: float
    test_error_theory: float
    W: list[list[float]]


def fit(data: Sentences, tasks: list[Task]) -> list[BaselineRow]:
    """For each task W = (Σ y xᵀ/d)(Σ x xᵀ/d + 10⁻⁴ I)⁻¹, its test error, and that error's limit."""
    xx = data.xx.sum(-1) + RIDGE * np.eye(data.L)
    Ws = [np.linalg.solve(xx, np.einsum("lkn,kjn->jl", t.T(data.u), data.xx)).T for t in tasks]
    return [
        BaselineRow(
            status="solved", test_error=error, test_error_theory=limit_error(task), W=W.tolist()
        )
        for task, W, error in zip(tasks, Ws, linear_errors(data, tasks, Ws), strict=True)
    ]
