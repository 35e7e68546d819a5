"""A mean with its standard error, and whether that error is small enough to trust."""

from typing import Any, NamedTuple

import numpy as np

SCRAMBLES = 8  # independent sets of nodes, whose scatter is the quadrature error
STUDENT_T = 2.365  # from a standard error on so many to half a 95% interval
# Past this relative error a few nodes decide the mean, and the error itself is no longer known.
IMPRECISE = 0.1
# Vehtari, Simpson, Gelman, Yao and Gabry, arXiv:1507.02646.
HEAVY_TAIL, TAIL_TERMS = 0.7, 200


class Estimate(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, replicas: Any) -> "Estimate":
        """From independent values."""
        return cls(float(np.mean(replicas)), standard_error(replicas))


def standard_error(replicas: Any) -> float:
    return float(np.std(replicas, ddof=1) / np.sqrt(len(replicas)))


def tail_shape(terms: Any) -> float:
    """Estimate k in P(|term| > t) ∼ t^(−1/k), from the largest terms of a sum (Hill, 1975).

    At k = 1 the mean is infinite, and past `HEAVY_TAIL` their scatter is no guide to its error.
    """
    count = min(TAIL_TERMS, len(terms) // 8)
    least, *largest = np.partition(np.abs(terms), -count - 1)[-count - 1 :]
    return float(np.mean(np.log(largest / least))) if least > 0 else 0.0


def is_precise(value: Any, error: Any) -> Any:
    """For numbers, or for columns of them. NaN is not."""
    return error <= IMPRECISE * abs(value)
