"""The parameters of the learning problem."""

from dataclasses import dataclass, field

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.attention import Attention
from attnphase.model.positions import simplex


@dataclass(frozen=True)
class Task:
    """All that defines the problem but the amount of data. The defaults are the paper's."""

    omega: float = 0.3
    sigma: float = 0.5
    ridge: float = 0.01
    mixing: tuple[tuple[float, ...], ...] = ((0.6, 0.4), (0.4, 0.6))
    student_rank: int = 1
    teacher_rank: int = 1
    position_strength: float = 1.0
    attention: Attention = field(default_factory=Attention)

    @property
    def L(self) -> int:
        """Tokens in a sentence."""
        return len(self.mixing)

    @property
    def A(self) -> Array:
        """The positional part of the teacher's attention."""
        return np.array(self.mixing, dtype=float)

    @property
    def P(self) -> Array:
        """The positions in their own span, (L, L − 1): P Pᵀ = p pᵀ = K, with rows of norm γ."""
        return self.position_strength * simplex(self.L)

    def S(self, z: Array) -> Array:
        """The student's attention. Shapes: (L, r, ...) → (L, L, ...)."""
        return self.attention.matrix(z)

    def T(self, u: Array) -> Array:
        """The teacher's attention, (1 − ω) S(u) + ω A. Shapes: (L, r*, n) → (L, L, n)."""
        return (1 - self.omega) * self.attention.matrix(u) + self.omega * self.A[:, :, None]
