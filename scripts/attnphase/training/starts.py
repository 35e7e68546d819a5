"""The weights that training starts from."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.data import Sentences
from attnphase.model.positions import START_M, positional_patterns
from attnphase.model.task import Task

INITS = ("positional", "semantic", "random", "mixed")


def starts(
    init: str, data: Sentences, task: Task, semantic: float = 1.0, as_in_paper: bool = True
) -> list[Array]:
    """Candidates of shape (r, d); the cell keeps the one that ends lowest.

    Semantic columns are `semantic` times Q*. A positional one has m = START_M, or is p₁/γ² in the
    paper's own case. Columns left open are N(0, 0.1²): a zero or repeated one would stay so.
    """
    r, L, d = task.student_rank, task.L, data.d
    Q = 0.1 * data.start_rng().standard_normal((r, d))
    taken = {"semantic": r, "mixed": max(1, r - 1)}.get(init, 0)
    taken = min(taken, task.teacher_rank)
    Q[:taken] = semantic * data.Q_star.T[:taken]
    if init not in ("positional", "mixed"):
        return [Q]
    papers = as_in_paper and (L, r) == (2, 1) and init == "positional"
    size = 1.0 if papers else START_M * np.sqrt(d * (L - 1))
    directions = np.linalg.pinv(task.P) @ data.p / task.position_strength  # the same m at any γ
    candidates = []
    for pattern in positional_patterns(L):
        start = Q.copy()
        if taken < r:
            start[taken] = 0
        start[min(taken, r - 1)] += size * pattern @ directions
        candidates.append(start)
    return candidates
