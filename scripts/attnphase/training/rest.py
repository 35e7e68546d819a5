"""Whether a run has come to rest, so that it would stay where it is if it went on."""

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.curvature import lanczos
from attnphase.training.risk import Risk

SLACK = 1e-3  # the share of R that may still be gained at curvature λ, which is ‖∇R‖²/(2λ)
STEPS = 4  # of Lanczos; more hardly change the verdict
REACH = 0.2  # the longest Newton step, as a share of ‖Q‖
SMALL = 0.1  # ‖Q‖/√d counts as at least this, or a collapse to zero would never rest


def is_level(risk: Risk, gradient: Tensor, losses: Array) -> Array:
    """For each cell, whether the gradient is small."""
    slope = np.linalg.norm(risk.backend.get(gradient), axis=(1, 2))
    return slope**2 / (2 * risk.backend.get(risk.softest).ravel()) < SLACK * losses


def at_rest(risk: Risk, Q: Tensor, gradient: Tensor, losses: Array) -> Array:
    """For each cell: the gradient is small, and it points to a minimum nearby.

    A saddle and a plateau have a small gradient too. But the gradient that descent leaves lies
    along the softest directions, so a few Lanczos steps from it show a negative curvature, or a
    Newton step H⁻¹ ∇R that is long.
    """
    slope, size = (np.linalg.norm(risk.backend.get(x), axis=(1, 2)) for x in (gradient, Q))
    resting = is_level(risk, gradient, losses)
    judged = np.flatnonzero(resting & (slope > 0))
    if len(judged):
        index = risk.backend.put(judged)
        *_, (T, _, _) = lanczos(risk.select(judged), Q[index], gradient[index], STEPS)
        values, vectors = np.linalg.eigh(T)
        newton = slope[judged] * np.linalg.norm(vectors[:, 0] / values, axis=1)
        near = newton < REACH * np.maximum(size[judged], SMALL * np.sqrt(risk.d))
        resting[judged] = (values[:, 0] > 0) & near
    return resting
