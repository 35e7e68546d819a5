"""A mean with its standard error, and whether that error is small enough to trust."""

from typing import Any, NamedTuple

import numpy as np

SCRAMBLES = 8  # independent sets of nodes, whose scatter is the quadrature error
STUDENT_T = 2.365  # from a standard error on so many to half a 95% interval
# Past this relative error a few nodes decide the mean, and the error itself is no longer known.
IMPRECISE = 0.1


class Estimate(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, replicas: Any) -> "Estimate":
        """From independent values."""
        return cls(float(np.mean(replicas)), standard_error(replicas))


def standard_error(replicas: Any) -> float:
    return float(np.std(replicas, ddof=1) / np.sqrt(len(replicas)))


def is_precise(value: Any, error: Any) -> Any:
    """For numbers, or for columns of them. NaN is not."""
    return error <= IMPRECISE * abs(value)
