"""All that the trainer asks of a training set.

`drawn.Drawn` answers from a model's own definition. A model that knows better, as the attention
family does, answers for itself. Weights Q have the shape (cells, R, d).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.base import Model
from attnphase.model.estimate import Estimate
from attnphase.training.backend import Backend
from attnphase.training.tokens import Tokens

RANDOM = "random"  # the start that every model has
NOISE = 0.1  # the usual size of a start's random entries
FOUND = 0.5  # the cosine at which a run has found a direction: well above its noise at any d
COLLAPSED = 1e-4  # q below this share of a typical one is Q = 0, whose direction means nothing

Own = TypeVar("Own", bound=Model)
Row = dict[str, Any]


class Task(NamedTuple):
    model: Any  # a `Model`, of the kind that the sample is for
    ridge: float


def named_start(model: Model, init: str) -> Array:
    """Its a, of shape (R, K)."""
    if init == RANDOM:
        return np.zeros((len(model.columns), len(model.directions)))
    return np.array(next(a for name, a in model.starts.items() if name.lower() == init), float)


class Losses(Protocol):
    """The sentences' losses of some cells, as functions of X Q, of shape (cells, R, L, n)."""

    def sums(self, XQ: Tensor) -> Array:
        """For each cell, in double precision."""

    def pull(self, XQ: Tensor) -> Tensor:
        """Their derivative."""

    def select(self, cells: Array) -> Self: ...

    def of(self, sentences: Array) -> Self:
        """Some of the sentences, with a `pull` that is scaled up to all."""


class Observer(Protocol):
    """What is measured on a student."""

    @property
    def names(self) -> Sequence[str]: ...

    def overlaps(self, Q: Tensor) -> Tensor:
        """Those of `names`, for each cell, on the device."""

    def describe(self, Q: Tensor) -> list[Row]:
        """The columns of training.csv that say where each has ended."""


class Sample(ABC, Generic[Own]):
    """n sentences of L tokens in d dimensions. `entropy` sets all their random numbers."""

    model: Own
    entropy: tuple[int, ...]
    L: int
    n: int
    d: int

    @property
    def size(self) -> str:
        return f"{self.n:,} sentences at d = {self.d:,}"

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.entropy, stream])

    @property
    @abstractmethod
    def teacher(self) -> Array:
        """The weights (d, some) along the directions that the labels depend on."""

    @abstractmethod
    def tokens_on(self, backend: Backend) -> Tokens:
        """Lazy tokens remember their products, so each call gives another matrix of one law."""

    def fresh(self, n: int, stream: int) -> "Sample[Own]":
        """For `online`: n other sentences of the same teacher. Each `stream` has its own."""
        raise NotImplementedError

    @abstractmethod
    def losses(self, models: Sequence[Own], backend: Backend) -> Losses: ...

    @abstractmethod
    def labels(self, model: Own) -> Array:
        """y, as the theory has it: (n, ...)."""

    @abstractmethod
    def test_errors(self, models: Sequence[Own], Qs: Sequence[Array]) -> list[Estimate]:
        """Of weights (d, R)."""

    @abstractmethod
    def observer(self, model: Own, backend: Backend) -> Observer: ...

    @abstractmethod
    def starts(
        self, init: str, model: Own, scale: float = NOISE, near: bool = False
    ) -> list[Array]:
        """Candidates (R, d); a cell keeps the one that ends lowest. Their random entries have the
        size `scale`. They may be asked to lie `near` the size of a minimum.
        """

    def check_range(self, XQ: Array) -> None:
        """For a run that has not come to rest: raise if the loss itself has stopped it."""
        return

    def spans(self) -> dict[str, Array]:
        """By name, orthonormal rows along the special directions."""
        return {}

    def turns(self, model: Own, Q: Array) -> Array:
        """Directions (some, R d) in which Q (R, d) can move and leave the risk alone."""
        return np.empty((0, Q.size))

    def as_in_theory(self) -> "Sample[Own]":
        """The same tokens, under the loss that the theory has at d → ∞."""
        return self
