"""All that the theory of descent asks of a model.

`Defined` answers from a model's own definition. The attention family answers for itself, without
torch. A student is summed up by a = Wᵀ v/√d, of shape (R, K), and B² = σ² W⊥ᵀ W⊥/d.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnphase.model import summary
from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.fresh import Fresh, fresh
from attnphase.model.symmetry import MAX_COLUMNS, Symmetry, symmetries
from attnphase.theory.system import System
from attnphase.training.sample import named_start

TOKENS = 2**13
MOST_FIELDS = 64  # L R. Each sampled sentence keeps a Hessian of that size for each step.


class Start(NamedTuple):
    """W⊥ is `noise` (R, R) times standard normal columns."""

    a: Array
    noise: Array


class Learner(ABC):
    def __init__(self, model: Model, system: System, effort: int = 1) -> None:
        self.model, self.system, self.effort = model, system, effort
        self.L, self.R, self.K = system.L, system.R, len(model.directions)
        self.sigma, self.ridge = system.sigma, system.ridge
        # The sentences of one replica. A long one averages over its own tokens.
        self.count = effort * (TOKENS >> max(1, (self.L - 1).bit_length()))

    @property
    def left_out(self) -> str:
        """Why the equations do not cover this model, if they do not."""
        if self.R > MAX_COLUMNS:
            return f"the theory takes at most {MAX_COLUMNS} columns"
        if self.L * self.R > MOST_FIELDS:
            return f"the theory takes at most {MOST_FIELDS} tokens × columns"
        return ""

    @abstractmethod
    def sentences(self, count: int, scramble: int) -> Fresh: ...

    @property
    @abstractmethod
    def symmetries(self) -> Sequence[Symmetry]: ...

    @abstractmethod
    def starts(self, init: str, scale: float, d: int) -> list[Start]:
        """Those of training, with random entries of this `scale`."""

    @abstractmethod
    def values(self, a: Array, B2: Array) -> dict[str, float]:
        """The overlaps, as trajectories.csv has them."""

    @property
    @abstractmethod
    def overlaps(self) -> dict[str, list[int]]:
        """Those of the values that are a norm of a, each with its directions."""


class Defined(Learner):
    def sentences(self, count: int, scramble: int) -> Fresh:
        return fresh(self.model, count, scramble)

    @property
    def symmetries(self) -> Sequence[Symmetry]:
        return symmetries(self.model)

    def starts(self, init: str, scale: float, d: int) -> list[Start]:
        return [Start(named_start(self.model, init), scale * np.eye(self.R))]

    def values(self, a: Array, B2: Array) -> dict[str, float]:
        return summary.summary(self.model, a, B2)

    @property
    def overlaps(self) -> dict[str, list[int]]:
        return {summary.OVERLAP + name: [k] for k, name in enumerate(self.model.directions)}
