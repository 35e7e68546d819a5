"""The eigenvalues s of Σ, where σ² Σ is a token's covariance. Their mean is 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array

NODES = 64  # Gauss–Legendre crowds them toward the top, where the theory's integrands have a pole


@dataclass(frozen=True)
class Spectrum:
    values: Array
    weights: Array

    @cached_property
    def harmonic_mean(self) -> float:
        return float(1 / (self.weights @ (1 / self.values)))


def log_uniform(condition: float) -> Spectrum:
    """A rule for averages over s, with this ratio of the largest to the smallest."""
    if condition == 1:
        return Spectrum(np.ones(1), np.ones(1))
    x, weights = np.polynomial.legendre.leggauss(NODES)
    s = condition ** (x / 2)
    return Spectrum(s / (s @ weights / 2), weights / 2)


def eigenvalues(condition: float, d: int) -> Array:
    """The same law at finite d."""
    s = np.geomspace(1, condition, d)
    return s / s.mean()
