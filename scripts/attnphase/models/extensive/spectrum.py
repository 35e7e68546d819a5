"""The prior: ρ_δ, the spectrum of S* plus δ times a Gaussian matrix whose semicircle has radius 2.

With k = √κ*, its Stieltjes transform g obeys x = δ² g + 1/g + k/(1 − g/k), and ρ = |Im g|/π. The
student's eigenvalues are a gain times max(x − ε, 0), with x drawn from ρ_δ.
"""

from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
# In the angle, which takes the square root out of ρ at an edge.
_PLACES = (1 + np.sin(np.pi / 2 * _NODES)) / 2
_WIDTHS = np.pi / 4 * np.cos(np.pi / 2 * _NODES) * _WEIGHTS


class Tail(NamedTuple):
    """J = ∫ from ε of ρ_δ(x) (x − ε)² dx, its two derivatives, and the share of ρ above ε."""

    J: float
    by_delta: float
    by_epsilon: float
    rank: float


def transform(x: Array, delta: float, kappa: float) -> Array:
    """g, as the root of a cubic with the largest imaginary part."""
    k, t = kappa**0.5, delta**2
    companion = np.zeros((len(x), 3, 3))
    companion[:, 0] = k / t * np.stack([x / k + t, k - 1 / k - x, np.ones_like(x)], 1)
    companion[:, 1, 0] = companion[:, 2, 1] = 1
    roots = np.linalg.eigvals(companion)
    return roots[np.arange(len(x)), roots.imag.argmax(1)]


def edges(delta: float, kappa: float) -> Array:
    """Those of its one or two bands, (bands, 2). There dx/dg = 0."""
    k, g = kappa**0.5, np.polynomial.Polynomial([0, 1])
    roots = ((delta**2 * g**2 - 1) * (1 - g / k) ** 2 + g**2).roots()
    real = roots.real[roots.imag == 0]
    return np.sort(delta**2 * real + 1 / real + k / (1 - real / k)).reshape(-1, 2)


def rule(delta: float, kappa: float, above: float = -np.inf) -> tuple[Array, Array, Array]:
    """Nodes x over the bands, their widths, and g there."""
    low, high = edges(delta, kappa).clip(above).T[..., None]
    x, widths = (low + (high - low) * _PLACES).ravel(), ((high - low) * _WIDTHS).ravel()
    return x, widths, transform(x, delta, kappa)


def tail(delta: float, epsilon: float, kappa: float) -> Tail:
    """As δ² grows, each eigenvalue moves at the speed Re g."""
    x, widths, g = rule(delta, kappa, epsilon)
    mass, over = widths * g.imag / np.pi, x - epsilon
    return Tail(mass @ over**2, 4 * delta * mass @ (over * g.real), -2 * mass @ over, mass.sum())
