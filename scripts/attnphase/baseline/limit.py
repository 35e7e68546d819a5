"""The baseline with unlimited data."""

from functools import lru_cache

from attnphase.model.gaussian import smooth_rule
from attnphase.model.task import Task


@lru_cache(maxsize=64)
def limit_error(task: Task) -> float:
    """(σ²/L) E‖T(u) − E T(u)‖², the test error of W = E T(u). It depends on neither α nor A."""
    eta, weights = smooth_rule(task.L * task.teacher_rank, task.sigma)
    T = task.T(task.sigma * eta.reshape(task.L, task.teacher_rank, -1))
    spread = T - (T @ weights)[..., None]
    return float(task.sigma**2 / task.L * (spread**2).sum((0, 1)) @ weights)
