"""All that the solver asks of a model.

`derived.Derived` answers from a model's own definition. A model that knows better, as the attention
family does, answers for itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.geometry import Geometry
from attnphase.model.symmetry import MAX_COLUMNS
from attnphase.theory.nodes import Nodes
from attnphase.theory.proximal import Proximal
from attnphase.theory.state import State


class Counts(NamedTuple):
    """Nodes for following a branch, for the first answer, and at most."""

    coarse: int
    first: int
    most: int


class System(ABC):
    """A model at one ridge λ. A branch is a name for which of its overlaps are held at zero."""

    # Nodes are added until the relative standard errors are below these.
    targets: Mapping[str, float] = {"q": 5e-3, "train_loss": 2e-3, "test_error": 4e-3}
    # An overlap is zero below this share of the noise B. Nodes that break its symmetry hold one up.
    faint = 0.05

    def __init__(self, geometry: Geometry, R: int, ridge: float) -> None:
        self.geometry, self.R, self.ridge = geometry, R, ridge
        self.L, self.sigma = len(geometry.P), geometry.sigma
        self._projectors: dict[tuple[bytes, int, str], Array] = {}

    @property
    def is_supported(self) -> bool:
        return self.R <= MAX_COLUMNS

    @cached_property
    def counts(self) -> Counts:
        """Fewer where each costs more. A long sentence averages over its own tokens."""
        size = self.L * self.R
        if size <= 2:
            return Counts(2**11, 2**14, 2**18)
        if size <= 6:
            return Counts(2**10, 2**13, 2**16)
        terms = self.proximal.loss.size or (self.L * size) * 20  # about, if it is not compiled
        if terms <= 2500:
            return Counts(2**9, 2**12, 2**15 if terms <= 600 else 2**14)
        return Counts(2**8, 2**11 if self.L <= 32 else 2**10, 2**12)

    @property
    @abstractmethod
    def branches(self) -> tuple[str, ...]:
        """Those that compete for the global minimum."""

    @property
    @abstractmethod
    def proximal(self) -> Proximal:
        """The compiled loss, with the descent of its inner problem."""

    @property
    @abstractmethod
    def moment(self) -> Array:
        """The mean over the tokens of η ηᵀ."""

    @abstractmethod
    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        """With `weak`, for a state that has a weak overlap."""

    @abstractmethod
    def starts(self, alpha: float, branch: str) -> list[State]:
        """The most promising first."""

    @abstractmethod
    def overlaps(self, state: State) -> Mapping[str, Array]:
        """Each part of `state.overlaps` that some symmetry could hold at zero, as a projector."""

    @abstractmethod
    def broken(self, branch: str) -> Sequence[str]:
        """Those of the overlaps that are not zero on the branch."""

    @abstractmethod
    def gains(self, first: str, second: str) -> list[str]:
        """If the second branch can grow out of the first, the overlaps by which."""

    def is_expected(self, branch: str) -> bool:
        """Whether to seek it at all α. Others are sought at the largest, and at instabilities."""
        return True

    def has_left(self, state: State, branch: str) -> bool:
        """Whether it is on another branch, though it has the overlaps of this one."""
        return False

    @abstractmethod
    def errors(self, labels: Array, z: Array) -> Array:
        """Of each sentence, from its fields (n, L, R)."""

    def unseen(self, labels: Array) -> tuple[float, float]:
        """What rarer sentences than these add to the mean loss, and to the mean error."""
        return 0.0, 0.0

    @abstractmethod
    def values(self, state: State) -> dict[str, float]:
        """The overlaps as the tables have them, with q."""

    @property
    @abstractmethod
    def reported(self) -> list[str]:
        """Those of the values that a row has, with the two losses."""

    @property
    @abstractmethod
    def drawn(self) -> list[str]:
        """Those that figures draw along α."""

    @abstractmethod
    def remarks(
        self, alpha: float, branch: str, state: State, growth: Mapping[str, float], is_brief: bool
    ) -> dict[str, float]:
        """The columns on growth, and any that only this model has. Brief ones are cheap."""

    def projectors(self, state: State, branch: str) -> Array:
        """Those of the branch's overlaps, as one array."""
        if (key := (state.layout.key, state.rank, branch)) not in self._projectors:
            every, size = self.overlaps(state), len(state.overlaps)
            own = [every[name] for name in self.broken(branch)]
            self._projectors[key] = np.reshape(own, (len(own), size, size))
        return self._projectors[key]

    @cached_property
    def fields_per_overlap(self) -> tuple[Array, Array]:
        """The size of the field that a unit entry of a gives, and one of c."""
        return np.sqrt(np.diag(self.moment)), np.sqrt((self.geometry.P**2).mean(0) + self.sigma**2)

    def invariants(self, state: State) -> Array:
        """Squared overlaps that no symmetry changes, to tell two fixed points apart."""
        unit = self.fields_per_overlap[0]
        sizes = np.linalg.eigvalsh(state.in_columns(state.B2))
        m_squared = (state.m**2).sum() / self.L
        return np.concatenate(
            [np.abs((state.a * unit).T @ (state.a * unit)).ravel(), [m_squared], sizes]
        )
