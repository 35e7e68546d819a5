"""The baseline with unlimited data."""

import numpy as np

from attnphase.model.memory import remembered
from attnphase.models.attention.model import Family


@remembered(64)
def limit_error(model: Family) -> float:
    """(σ²/L) E tr Δ C Δᵀ with Δ = T(u) − E T(u): the test error of W = E T(u), at any A."""
    rules = list(model.rules(model.teacher_rank, model.sigma * model.teacher_scale))
    mean = np.sum([model.T(u, noise) @ w for u, noise, w in rules], 0)[..., None]
    spread = sum(model.squared(model.T(u, noise) - mean) @ w for u, noise, w in rules)
    return float(model.sigma**2 / model.L * spread)
