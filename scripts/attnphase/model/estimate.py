"""This module estimates a mean with its standard error, and judges whether to trust that error."""

from typing import Any, NamedTuple

import numpy as np

from attnphase.model.arrays import Array

SCRAMBLES = 8  # the number of independent sets of nodes, whose scatter gives the quadrature error
# Half a 95% confidence interval is so many standard errors, by Student's t for `SCRAMBLES` values.
STUDENT_T = 2.365
# Past this relative error a few nodes decide the mean, and the error itself is no longer known.
IMPRECISE = 0.1
# Past this tail shape k, the scatter of a sum's terms is no guide to its error (Vehtari, Simpson,
# Gelman, Yao and Gabry, arXiv:1507.02646).
HEAVY_TAIL = 0.7
TAIL_TERMS = 200  # the most terms from which k is estimated


class Estimate(NamedTuple):
    """An `Estimate` is a value with its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, samples: Any) -> "Estimate":
        """Return the mean of independent samples, with its standard error."""
        return cls(float(np.mean(samples)), standard_error(samples))


def standard_error(samples: Any) -> float:
    """Return the standard error of the mean of independent samples."""
    return float(np.std(samples, ddof=1) / np.sqrt(len(samples)))


def tail_shape(terms: Any) -> float:
    """Return Hill's (1975) estimate of k in P(|term| > t) ∼ t^(−1/k), from a sum's largest terms.

    From k = 1 on, the mean of the terms is infinite.
    """
    count = min(TAIL_TERMS, len(terms) // 8)
    threshold, *largest = np.partition(np.abs(terms), -count - 1)[-count - 1 :]
    return float(np.mean(np.log(largest / threshold))) if threshold > 0 else 0.0


def is_precise(value: Any, error: Any) -> Any:
    """Return True where the error is at most a tenth of the value, and False for NaN.

    The arguments may be numbers or arrays.
    """
    return error <= IMPRECISE * abs(value)


def calibrated_weights(weights: Array, x: Array, known_mean: float) -> Array:
    """Return weights (n,) under which the sample x (n,) has nearly its known mean.

    The given `weights` sum to 1, and are multiplied by a linear function of x. A mean with the new
    weights is the regression estimator with x as its control variate. The correction fades if the
    sample's mean is further from the known one than the spread of x, as it is for a constant x.
    """
    deviations = x - weights @ x
    gap = known_mean - weights @ x
    return weights * (1 + gap * deviations / (weights @ deviations**2 + gap**2 + 1e-300))
