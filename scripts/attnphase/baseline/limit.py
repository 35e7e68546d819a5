"""The baseline with unlimited data."""

from functools import lru_cache

from attnphase.model.gaussian import smooth_rule
from attnphase.model.task import Task


@lru_cache(maxsize=64)
def limit_error(task: Task) -> float:
    """(σ²/L) E tr Δ C Δᵀ with Δ = T(u) − E T(u): the test error of W = E T(u), at any A."""
    eta, weights = smooth_rule(task.L * task.teacher_rank, task.sigma * task.teacher_scale)
    T = task.T(task.sigma * task.correlate(eta.reshape(task.L, task.teacher_rank, -1)))
    return float(task.sigma**2 / task.L * task.squared(T - (T @ weights)[..., None]) @ weights)
