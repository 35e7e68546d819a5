"""The parameters of the learning problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Task:
    """Everything that defines the problem except the amount of data."""

    omega: float = 0.3
    sigma: float = 0.5
    ridge: float = 0.01
    mixing: tuple[tuple[float, ...], ...] = ((0.6, 0.4), (0.4, 0.6))
    student_rank: int = 1
    teacher_rank: int = 1

    @property
    def L(self) -> int:
        """Tokens in a sentence."""
        return len(self.mixing)

    @property
    def A(self) -> Array:
        """The positional part of the teacher's attention."""
        return np.array(self.mixing, dtype=float)
