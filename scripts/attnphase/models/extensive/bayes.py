"""The Bayes-optimal error e = E tr (S − S*)²/d, for labels without noise.

    q̂ = α (L² + L − 2)/e         e = 1/q̂ − (4π²/(3 q̂²)) ∫ ρ_δ³,   δ = 1/√q̂

So α is explicit in δ. The error reaches zero where the labels hold as many numbers as S* does.
"""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from attnphase.model.estimate import SCRAMBLES
from attnphase.model.gaussian import sobol_rule
from attnphase.models.extensive.model import Extensive, attention
from attnphase.models.extensive.spectrum import rule

DELTAS = 1e-4, 1e3  # between which e runs from under 10⁻⁸ to within 10⁻⁶ of one
NUMBERS = 2**17  # in the nodes of one scramble


def optimum(model: Extensive, alpha: float) -> dict[str, Any]:
    if model.score_noise:
        return {"status": "unsupported", "reason": "the line takes labels without score_noise"}
    kappa, seen = model.teacher_width, model.L**2 + model.L - 2
    e = matrix_error(kappa, alpha * seen)
    errors = np.array([_test_error(model, e, scramble) for scramble in range(SCRAMBLES)])
    return {
        "status": "converged",
        "matrix_error": e,
        "test_error": errors.mean(),
        "test_error_err": errors.std(ddof=1) / SCRAMBLES**0.5,
        "alpha_perfect": (1 - max(0, 1 - kappa) ** 2) / seen,
    }


def matrix_error(kappa: float, load: float) -> float:
    """At α (L² + L − 2) = `load`, which is q̂ e."""

    def gap(log_delta: float) -> float:
        _, widths, g = rule(delta := np.exp(log_delta), kappa)
        return float(1 - 4 * delta**2 / (3 * np.pi) * widths @ g.imag**3 - load)

    low, high = np.log(DELTAS)
    if gap(low) <= 0 or gap(high) >= 0:
        return float(gap(high) >= 0)
    return float(load * np.exp(2 * brentq(gap, low, high, xtol=1e-10)))


def _test_error(model: Extensive, e: float, scramble: int) -> float:
    """That of the posterior's mean attention is half of E ‖y − y′‖², for two draws from it."""
    E = model.entries
    nodes, weights = sobol_rule(3 * E, max(32, NUMBERS >> (3 * E).bit_length()), scramble)
    known, *unknown = np.split(nodes, 3)
    y, other = (
        attention(model.scores((model.Q_star - e) ** 0.5 * known + e**0.5 * x)) for x in unknown
    )
    return float(weights @ ((y - other) ** 2).sum((0, 1)) / 2)
