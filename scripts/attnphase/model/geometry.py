"""The covariance of the tokens, σ² C ⊗ Σ. A `Model` has C = I and Σ = I unless it offers more."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array, Tensor

NODES = 64  # Gauss–Legendre crowds them toward the top, where the theory's integrands have a pole


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues s of Σ, as d → ∞. Their mean is 1."""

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


@dataclass(frozen=True, eq=False)
class Geometry:
    sigma: float
    P: Array  # (L, positions): what is added to each token, in the coordinates of its span
    spectrum: Spectrum
    correlation: float = 0.0

    @classmethod
    def plain(cls, sigma: float, L: int) -> "Geometry":
        return cls(sigma, np.zeros((L, 0)), log_uniform(1))

    @property
    def is_white(self) -> bool:
        """Whether all entries of a sentence are uncorrelated, and of one size."""
        return len(self.spectrum.values) == 1 and not self.correlation

    @cached_property
    def C(self) -> Array:
        """The correlation of two tokens of a sentence, C_lk = c^|l − k|."""
        return self.correlation ** np.abs(np.subtract.outer(*[np.arange(len(self.P))] * 2))

    def correlate(self, x: Array, power: float = 0.5, axis: int = 0) -> Array:
        """C to this power, on the tokens' axis of x."""
        if self.correlation == 0:
            return x
        values, vectors = np.linalg.eigh(self.C)
        matrix = ((vectors * values**power) @ vectors.T).astype(x.dtype)
        return np.ascontiguousarray(np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis))


def rooted(rows: Tensor, root: Tensor | None) -> Tensor:
    """Vectors (..., d) in coordinates whose dot product is that of Σ = root rootᵀ."""
    if root is None:
        return rows
    return rows * root if root.ndim == 1 else rows @ root
