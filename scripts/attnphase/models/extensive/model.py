"""The model. Tokens are standard normal, and S = WᵀW/√(p d) for weights W of shape p × d.

    h(S)_lk = (x_lᵀ S x_k − δ_lk tr S)/√d
    y = softmax(h(S*) + noise)
    risk = Σ ‖y − softmax(h(S))‖² + λ d tr S

As d → ∞ a sentence is the entries of h on and above the diagonal, with the diagonal over √2. Those
are independent Gaussians of variance tr S²/d. Sentences come last in every array.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.base import Model
from attnphase.model.description import LOSSES, Description
from attnphase.models.attention.forms import SOFTMAX

DESCRIPTION = Description(
    "extensive rank",
    values=["q", "m", *LOSSES, "rank", "matrix_error"],
    overlaps={"teacher": "rank"},
    notation={"rank": ["", "rank over d"], "matrix_error": ["", "tr(S − S*)²/d"]},
    load="n/d^2",
)


@dataclass(frozen=True)
class Extensive(Model):
    """The widths are p/d: κ* of the teacher, and that of the student."""

    teacher_width: float = 0.5
    student_width: float = 1.0
    score_noise: float = 0.0
    L: int = 2

    columns = ("weights",)  # the trainer sees W as one long column

    @classmethod
    def of(cls, cell: Mapping[str, Any]) -> Self:
        own = {x.name: cell[x.name] for x in fields(cls) if x.name in cell}
        return cls(**own, L=cell["tokens"] or cls.L)

    @property
    def Q_star(self) -> float:
        """tr S*²/d."""
        return 1 + self.teacher_width

    @property
    def entries(self) -> int:
        return self.L * (self.L + 1) // 2

    @cached_property
    def spread(self) -> Array:
        """The matrix (L², entries) that takes the entries to h."""
        matrix, (rows, columns) = np.zeros((self.L, self.L, self.entries)), np.triu_indices(self.L)
        own = np.arange(self.entries)
        matrix[rows, columns, own] = matrix[columns, rows, own] = np.where(
            rows == columns, 2**0.5, 1
        )
        return matrix.reshape(-1, self.entries)

    def scores(self, entries: Array) -> Array:
        return (self.spread @ entries).reshape(self.L, self.L, -1)


def attention(h: Tensor, xp: ModuleType = np) -> Tensor:
    return SOFTMAX.linearise(h, False, xp)[0]


def misfit(y: Tensor, h: Tensor, xp: ModuleType = np) -> tuple[Tensor, Tensor]:
    """‖y − softmax(h)‖² of each sentence, and its gradient in h."""
    S, pull = SOFTMAX.linearise(h, False, xp)
    gap = S - y
    return (gap * gap).sum((0, 1)), pull(2 * gap)
