"""Rules for integrals against a standard Gaussian."""

from functools import lru_cache

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.sobol import MAX_DIM, normal_quantile, sobol


def sobol_rule(
    dim: int, count: int, scramble: int, folded: tuple[int, ...] = ()
) -> tuple[Array, Array]:
    """Nodes (dim, count) and weights from one scrambled Sobol sequence.

    The nodes are drawn from a wider Gaussian and weighted back. The integrand then vanishes at
    the faces of the unit cube, which is where Sobol points converge worst. `folded` coordinates
    are kept positive, for integrands that are even under a flip which includes them.
    """
    points = sobol(dim, count, np.random.default_rng([dim, scramble]))
    points += 2.0**-31  # off the faces
    points[list(folded)] = 0.5 + 0.5 * points[list(folded)]
    x, width = normal_quantile(points), 1 + 1 / dim
    weights = np.exp(-0.5 * (width**2 - 1) * (x * x).sum(0))
    return width * x, weights / weights.sum()


def smooth_rule(dim: int, scale: float) -> tuple[Array, Array]:
    """Nodes (dim, n) and weights (n,) for attention matrices of fields of size `scale`.

    Larger fields make the softmax steeper, and Gauss–Hermite then needs too many nodes.
    """
    if dim <= 2:
        return _hermite(dim, 96)
    if dim <= 4 and scale <= 0.6:
        return _hermite(dim, 12)
    return _sobol(dim, 2**17 if 4 < dim <= MAX_DIM else 2**15)  # the largest would not fit


@lru_cache(maxsize=4)
def _hermite(dim: int, order: int) -> tuple[Array, Array]:
    x, w = np.polynomial.hermite_e.hermegauss(order)
    index = np.indices((order,) * dim).reshape(dim, -1)
    weights = (w / w.sum())[index].prod(0)
    keep = weights > 1e-9
    return x[index[:, keep]], weights[keep] / weights[keep].sum()


@lru_cache(maxsize=4)
def _sobol(dim: int, count: int) -> tuple[Array, Array]:
    return sobol_rule(dim, count, 0)
