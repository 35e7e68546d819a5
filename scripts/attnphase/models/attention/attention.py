"""The attention: its one definition, for NumPy and torch alike.

    S(z) = mean over the heads h of  form(z B_h zᵀ + mask)

Fields z have the shape (L, R, ...) and matrices (L, L, ...). The R columns run over the heads, then
over query and key if those are untied, then over the rank.
"""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.models.attention.forms import SOFTMAX, Form, Pull, Softmax


@dataclass(frozen=True)
class Attention:
    """The defaults are the paper's."""

    form: Form = SOFTMAX
    causal: bool = False
    tied: bool = True
    heads: int = 1

    @property
    def sides(self) -> int:
        """Sets of columns in a head: one, or query and key."""
        return 1 if self.tied else 2

    @cached_property
    def is_softmax(self) -> bool:
        """Whether it is what the fast kernels have written out: S_lk ∝ exp(z_l B_h z_k).

        It is told by its values too, so that no edit to this definition can run as the old one.
        """
        if not isinstance(self.form, Softmax):
            return False
        R = 2 * self.heads * self.sides
        z = np.cos(np.arange(3 * R * 8.0)).reshape(3, R, 8) * np.geomspace(0.1, 3, 8)
        weights = np.exp(np.einsum("lan,hab,kbn->nhlk", z, self.pairings(R), z))
        weights = np.tril(weights) if self.causal else weights
        S = (weights / weights.sum(-1, keepdims=True)).mean(1)
        return np.allclose(self.matrix(z).transpose(2, 0, 1), S, rtol=1e-9, atol=0)

    @property
    def is_papers(self) -> bool:
        return self.tied and self.heads == 1 and not self.causal and self.is_softmax

    def matrix(self, z: Tensor, xp: ModuleType = np, shift: Tensor = None) -> Tensor:
        """S(z), with a `shift` (L, L, 1, ...) added to the scores."""
        return self.linearise(z, xp, shift)[0]

    def linearise(
        self, z: Tensor, xp: ModuleType = np, shift: Tensor = None
    ) -> tuple[Tensor, Pull]:
        """S(z), and the pull from ∂ℓ/∂S back to ∂ℓ/∂z."""
        parts = z.reshape(len(z), self.heads, self.sides, -1, *z.shape[2:])
        query, key = parts[:, :, 0], parts[:, :, -1]
        scores = (query[:, None] * key[None, :]).sum(3)
        scores = scores if shift is None else scores + shift
        each, pull_form = self.form.linearise(scores, self.causal, xp)

        def pull(dS: Tensor) -> Tensor:
            dE = pull_form(xp.stack([dS / self.heads] * self.heads, 2))[:, :, :, None]
            if self.tied:
                return ((dE + dE.swapaxes(0, 1)) * key[None]).sum(1).reshape(z.shape)
            sides = [(dE * key[None]).sum(1), (dE * query[:, None]).sum(0)]
            return xp.stack(sides, 2).reshape(z.shape)

        return each[:, :, 0] if self.heads == 1 else each.mean(2), pull

    def pairings(self, R: int) -> Array:
        """B_h, of shape (heads, R, R)."""
        columns = np.eye(R).reshape(self.heads, self.sides, -1, R)
        return columns[:, 0].swapaxes(1, 2) @ columns[:, -1]
