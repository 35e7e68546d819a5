"""The linear baseline f(x) = W x, fitted by least squares."""

from typing import TypedDict

import numpy as np

from attnphase.baseline.limit import limit_error
from attnphase.model.data import Sentences
from attnphase.model.generalisation import linear_error
from attnphase.model.task import Task

RIDGE = 1e-4


class BaselineRow(TypedDict):
    status: str
    test_error: float
    test_error_theory: float
    W: list[list[float]]


def fit(data: Sentences, task: Task) -> BaselineRow:
    """W = (Σ y xᵀ/d)(Σ x xᵀ/d + 10⁻⁴ I)⁻¹, with its exact test error and that error's limit."""
    yx = np.einsum("lkn,kjn->lj", task.T(data.u), data.xx)
    W = np.linalg.solve(data.xx.sum(-1) + RIDGE * np.eye(task.L), yx.T).T
    return {
        "status": "solved",
        "test_error": linear_error(W, data.Q_star, task),
        "test_error_theory": limit_error(task),
        "W": W.tolist(),
    }
