"""The family's coordinates. Q* and the positions p lie at random among the eigenvectors of Σ.

So a coordinate of variance v has the entries √v Q* and √(κ/v) p, where κ is the harmonic mean.
"""

from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.coordinates import Coordinates, Moments
from attnphase.model.gaussian import inside_cube, usual_width, widened

NODES = 64  # Gauss–Legendre crowds them toward the top, where the theory's integrands have a pole


class Spectrum(NamedTuple):
    """The eigenvalues v of Σ, as d → ∞. Their mean is 1."""

    values: Array
    weights: Array

    @property
    def harmonic_mean(self) -> float:
        return float(1 / (self.weights @ (1 / self.values)))

    def moments(self, teachers: int, positions: int) -> Moments:
        v = self.values
        each = np.repeat([v, self.harmonic_mean / v], [teachers, positions], 0).T
        return Moments(self.weights, each[:, None] * np.eye(teachers + positions), v, v)

    def nodes(self, teachers: int, R: int, count: int, scramble: int) -> Coordinates:
        """At two tokens, whose p has the same entry in each coordinate."""
        points = inside_cube(1 + teachers + R, count, scramble)
        v = self.values[np.searchsorted(np.cumsum(self.weights)[:-1], points[0])]
        x, weights = widened(points[1:], usual_width(len(points)))
        e = np.vstack([x[:teachers] * np.sqrt(v), np.sqrt(self.harmonic_mean / v)])
        return Coordinates(v, e, x[teachers:], weights / weights.sum())


def log_uniform(condition: float) -> Spectrum:
    """A rule for averages over v, with this ratio of the largest to the smallest."""
    if condition == 1:
        return Spectrum(np.ones(1), np.ones(1))
    x, weights = np.polynomial.legendre.leggauss(NODES)
    v = condition ** (x / 2)
    return Spectrum(v / (v @ weights / 2), weights / 2)


def eigenvalues(condition: float, d: int) -> Array:
    """The same law at finite d."""
    v = np.geomspace(1, condition, d)
    return v / v.mean()
