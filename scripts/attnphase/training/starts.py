"""The weights that training starts from."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.data import Sentences
from attnphase.model.positions import START_M, positional_patterns, simplex
from attnphase.model.task import Task


def starts(init: str, data: Sentences, task: Task, optimizer: str) -> list[Array]:
    """Candidates of shape (r, d); the cell keeps the one that ends lowest.

    Columns that a start leaves open are N(0, 0.1²): a zero or repeated one would stay so for ever.
    """
    r, L, d = task.student_rank, task.L, data.d
    Q = 0.1 * data.start_rng().standard_normal((r, d))
    taken = {"semantic": r, "mixed": max(1, r - 1)}.get(init, 0)
    taken = min(taken, task.teacher_rank)
    # Message passing needs a start of about the size of its fixed point.
    Q[:taken] = data.Q_star.T[:taken] * (0.6 if optimizer == "amp" else 1.0)
    if init not in ("positional", "mixed"):
        return [Q]
    papers = (L, r) == (2, 1) and init == "positional" and optimizer != "amp"
    size = 1.0 if papers else START_M * np.sqrt(d * (L - 1))  # Q = p₁, or m = START_M
    directions = np.linalg.pinv(simplex(L)) @ data.p
    candidates = []
    for pattern in positional_patterns(L):
        start = Q.copy()
        if taken < r:
            start[taken] = 0
        start[min(taken, r - 1)] += size * pattern @ directions
        candidates.append(start)
    return candidates
