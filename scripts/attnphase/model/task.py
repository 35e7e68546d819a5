"""The parameters of the learning problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.attention import Attention
from attnphase.model.forms import SOFTMAX, Form
from attnphase.model.positions import simplex
from attnphase.model.spectrum import Spectrum, log_uniform
from attnphase.model.vocabulary import Vocabulary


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
    teacher_sharpness: float = 1.0
    causal: bool = False
    tied: bool = True
    heads: int = 1
    condition: float = 1.0
    token_correlation: float = 0.0
    vocabulary: Vocabulary | None = None
    attention: Form = SOFTMAX
    teacher_attention: Form = SOFTMAX

    @property
    def L(self) -> int:
        """Tokens in a sentence."""
        return len(self.mixing)

    @property
    def R(self) -> int:
        """Columns of Q."""
        return self.student_rank * self.heads * self.student.sides

    @cached_property
    def student(self) -> Attention:
        return Attention(self.attention, self.causal, self.tied, self.heads)

    @cached_property
    def teacher(self) -> Attention:
        return Attention(self.teacher_attention, self.causal)

    @property
    def A(self) -> Array:
        """The positional part of the teacher's attention."""
        A = np.array(self.mixing, dtype=float)
        return lower_rows(A) if self.causal else A

    @cached_property
    def P(self) -> Array:
        """The positions in their own span, (L, L − 1): P Pᵀ = p pᵀ = K, with rows of norm γ."""
        return self.position_strength * simplex(self.L)

    @cached_property
    def C(self) -> Array:
        """The correlation of two tokens of a sentence, C_lk = c^|l − k|."""
        return self.token_correlation ** np.abs(np.subtract.outer(*[np.arange(self.L)] * 2))

    def correlate(self, x: Array, power: float = 0.5, axis: int = 0) -> Array:
        """C to this power, on the tokens' axis of x."""
        if self.token_correlation == 0:
            return x
        values, vectors = np.linalg.eigh(self.C)
        matrix = ((vectors * values**power) @ vectors.T).astype(x.dtype)
        return np.ascontiguousarray(np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis))

    @cached_property
    def spectrum(self) -> Spectrum:
        """That of Σ, as d → ∞."""
        return self.vocabulary.spectrum if self.vocabulary else log_uniform(self.condition)

    @property
    def teacher_scale(self) -> float:
        """√β*: the teacher's attention is that of the weights √β* Q*."""
        return float(self.teacher_sharpness**0.5)

    def S(self, z: Array) -> Array:
        """The student's attention. Shapes: (L, R, ...) → (L, L, ...)."""
        return self.student.matrix(z)

    def T(self, u: Array) -> Array:
        """The teacher's attention, (1 − ω) form(β* u uᵀ) + ω A. Shapes: (L, r*, n) → (L, L, n)."""
        semantic = self.teacher.matrix(self.teacher_scale * u)
        return (1 - self.omega) * semantic + self.omega * self.A[:, :, None]

    def squared(self, gap: Array) -> Array:
        """tr(Δ C Δᵀ) for each Δ of (L, L, n): the loss of a token's entry, over σ²."""
        return (gap * self.correlate(gap, 1, axis=1)).sum((0, 1))


def lower_rows(A: Tensor) -> Tensor:
    """A without its upper entries, and with its rows scaled to sum to 1 again."""
    lower = np.tril(A) if isinstance(A, np.ndarray) else A.tril()
    return lower / lower.sum(1)[:, None]
