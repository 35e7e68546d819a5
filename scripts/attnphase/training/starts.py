"""The weights that training starts from."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.data import Sentences
from attnphase.model.positions import START_M, positional_patterns
from attnphase.model.task import Task

INITS = ("positional", "semantic", "random", "mixed")
NOISE = 0.1


def starts(
    init: str, data: Sentences, task: Task, semantic: float = 1.0, as_in_paper: bool = True
) -> list[Array]:
    """Candidates of shape (R, d); the cell keeps the one that ends lowest.

    Semantic columns are `semantic` times √β* Q*. A positional one has m = START_M, or is p₁/γ²
    for two tokens and one column, as in the paper. Columns left open are N(0, 0.1²), and several
    heads get that noise everywhere: a zero or repeated column would stay so. Keys equal queries.
    """
    noise = NOISE * data.start_rng().standard_normal((task.heads, task.student_rank, data.d))
    inits = [init] * task.heads
    if init == "mixed" and task.heads > 1:
        inits = ["semantic", "positional", "random"][: task.heads]
    papers = as_in_paper and (task.L, task.R) == (2, 1) and init == "positional"
    size = 1.0 if papers else START_M * np.sqrt(data.d * (task.L - 1))
    directions = np.linalg.pinv(task.P) @ data.p / task.position_strength  # the same m at any γ
    teacher = semantic * task.teacher_scale * data.Q_star.T
    patterns = positional_patterns(task.L)
    candidates = []
    for pattern in patterns if init in ("positional", "mixed") else patterns[:1]:
        place = size * pattern @ directions
        Q = np.stack([_head(name, task.student_rank, teacher, place) for name in inits])
        Q = Q + noise if task.heads > 1 else np.where(Q.any(-1, keepdims=True), Q, noise)
        candidates.append(np.repeat(Q, task.student.sides, axis=0).reshape(task.R, data.d))
    return candidates


def _head(init: str, r: int, teacher: Array, place: Array) -> Array:
    """The informed columns of one head, and zeros for those left open."""
    Q = np.zeros((r, len(place)))
    taken = min({"semantic": r, "mixed": max(1, r - 1)}.get(init, 0), len(teacher))
    Q[:taken] = teacher[:taken]
    if init in ("positional", "mixed"):
        Q[min(taken, r - 1)] += place
    return Q
