"""Rules for integrals against a standard Gaussian."""

from functools import lru_cache

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.sobol import BITS, MAX_DIM, normal_quantile, sobol

MOST_SOBOL = 256  # dimensions. Beyond, Sobol points are no better than random ones.


def inside_cube(dim: int, count: int, scramble: int) -> Array:
    """Points (dim, count) of one scrambled Sobol sequence, off the faces of the unit cube."""
    rng = np.random.default_rng([dim, scramble])
    points = sobol(min(dim, MOST_SOBOL), count, rng)
    rest = rng.integers(2**BITS, size=(dim - len(points), count)) / 2**BITS
    return np.concatenate([points, rest]) + 0.5 / 2**BITS


def usual_width(dim: int) -> float:
    """Return the width of the normal from which nodes in so many dimensions are drawn.

    It exceeds 1, so that the integrand vanishes at the faces of the cube, where Sobol points
    converge worst.
    """
    return 1 + 1 / dim


def widened(points: Array, width: float | Array) -> tuple[Array, Array]:
    """Turn points (dim, n) into normal nodes of this width, with the weights that undo it."""
    x = normal_quantile(points)
    return width * x, np.exp(-0.5 * ((width**2 - 1) * x * x).sum(0))


def sobol_rule(
    dim: int, count: int, scramble: int, folded: tuple[int, ...] = ()
) -> tuple[Array, Array]:
    """Nodes (dim, count) and their weights.

    `folded` coordinates are kept positive, for integrands that are even under a flip of them.
    """
    points = inside_cube(dim, count, scramble)
    points[list(folded)] = 0.5 + 0.5 * points[list(folded)]
    x, weights = widened(points, usual_width(dim))
    return x, weights / weights.sum()


def smooth_rule(
    dim: int, scale: float, most: int = 2**17, coarse: bool = False
) -> tuple[Array, Array]:
    """Nodes (dim, n) and weights (n,) for a smooth function of fields of size `scale`.

    Larger fields make it steeper, and Gauss–Hermite then needs too many nodes. The gap to
    the `coarse` rule, which has about a quarter of them, serves as the error.
    """
    if dim <= 2:
        return _hermite(dim, 48 if coarse else 96)
    if dim <= 4 and scale <= 0.6:
        return _hermite(dim, 8 if coarse else 12)
    count = min(most, 2**17 if 4 < dim <= MAX_DIM else 2**15)
    return _sobol(dim, count // 4, 1) if coarse else _sobol(dim, count, 0)


@lru_cache(maxsize=4)
def _hermite(dim: int, order: int) -> tuple[Array, Array]:
    x, w = np.polynomial.hermite_e.hermegauss(order)
    index = np.indices((order,) * dim).reshape(dim, -1)
    weights = (w / w.sum())[index].prod(0)
    keep = weights > 1e-9
    return x[index[:, keep]], weights[keep] / weights[keep].sum()


@lru_cache(maxsize=4)
def _sobol(dim: int, count: int, scramble: int) -> tuple[Array, Array]:
    return sobol_rule(dim, count, scramble)
