"""The attention: its one definition, for NumPy and torch alike.

Fields z have the shape (L, r, ...) and matrices (L, L, ...). Samples come last, since NumPy is slow
at reducing a short final axis.
"""

from dataclasses import dataclass
from functools import cache
from types import ModuleType

import numpy as np

from attnphase.model.arrays import Tensor
from attnphase.model.positions import positions

__all__ = ["Attention", "is_softmax", "positions"]


@dataclass(frozen=True)
class Attention:
    """The paper's attention. Another form overrides both methods."""

    def matrix(self, z: Tensor, xp: ModuleType = np) -> Tensor:
        """S(z), the row-wise softmax of z zᵀ."""
        scores = (z[:, None] * z[None, :]).sum(2)
        weights = xp.exp(scores - xp.amax(scores, 1)[:, None])
        return weights / weights.sum(1)[:, None]

    def pull_back(self, z: Tensor, S: Tensor, dS: Tensor) -> Tensor:
        """∂ℓ/∂z from dS = ∂ℓ/∂S, given S = S(z)."""
        dE = S * (dS - (S * dS).sum(1)[:, None])
        return ((dE + dE.swapaxes(0, 1))[:, :, None] * z[None]).sum(1)


@cache
def is_softmax(attention: Attention, L: int, r: int) -> bool:
    """Whether it is the form that the fast kernels have written out: S_lk ∝ exp(z_l·z_k).

    It is told by its values, so that no variant or edit can run as the paper's model.
    """
    z = np.cos(np.arange(L * r * 8.0)).reshape(L, r, 8) * np.geomspace(0.1, 3, 8)
    weights = np.exp(np.einsum("lan,kan->lkn", z, z))
    return np.allclose(attention.matrix(z) * weights.sum(1)[:, None], weights, rtol=1e-9, atol=0)
