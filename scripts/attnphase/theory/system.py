"""All that the solver asks of a model.

`derived.Derived` answers from a model's own definition. A model that knows better, as the attention
family does, answers for itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.geometry import Geometry
from attnphase.model.symmetry import MAX_COLUMNS
from attnphase.theory.inner import Kernel
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State

FAINT = 0.05  # an overlap whose cosine is below this is zero
SEED_S = 0.01  # of a column that had collapsed, in units of a typical field


class Counts(NamedTuple):
    """Nodes for the search, for the first answer, and at most."""

    search: int
    first: int
    most: int


class Overlap(NamedTuple):
    """A part of a state's a and c that some symmetry could hold at zero."""

    a: Array
    c: Array


class System(ABC):
    """A model at one ridge λ. A branch is a name for which of its overlaps are held at zero."""

    # Nodes are added until the relative standard errors are below these.
    targets: Mapping[str, float] = {"q": 5e-3, "train_loss": 2e-3, "test_error": 4e-3}
    # A typical field, and the m and c that go with a field of one.
    field_size = m_unit = c_unit = 1.0
    # Whether starts that end alike on few nodes may still differ on many.
    ranks_late = False

    def __init__(self, geometry: Geometry, R: int, ridge: float) -> None:
        self.geometry, self.R, self.ridge = geometry, R, ridge
        self.L, self.sigma = len(geometry.P), geometry.sigma

    @property
    def is_supported(self) -> bool:
        return self.R <= MAX_COLUMNS

    @property
    @abstractmethod
    def branches(self) -> tuple[str, ...]:
        """Those that compete for the global minimum."""

    @property
    @abstractmethod
    def counts(self) -> Counts: ...

    def spread(self, a: Array) -> Array:
        """The mean over the tokens of (a η)(a η)ᵀ."""
        return a @ a.T

    def most_nodes(self, state: State) -> int:
        return self.counts.most

    @abstractmethod
    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        """With `weak`, for a state that has a weak overlap."""

    @abstractmethod
    def starts(self, alpha: float, branch: str) -> list[list[State]]:
        """Groups of starts. Of each group, only the one that ends lowest is followed."""

    def second_start(self, state: State) -> State | None:
        """Where to seek another minimum of the branch, given this one."""
        return None

    @abstractmethod
    def kernel(self, basis: Array) -> Kernel:
        """The loss, on the columns of a basis (R, k)."""

    @abstractmethod
    def errors(self, y: Array, z: Array) -> Array:
        """Of each sentence, from its fields (n, L, R)."""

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
    def overlaps(self, state: State) -> dict[str, Overlap]:
        """Those that are free in this state."""

    @abstractmethod
    def held(self, state: State) -> dict[str, Overlap]:
        """For each overlap at zero: orthonormal rows that span it, in the flattened a and c."""

    @abstractmethod
    def faint(self, state: State, branch: str) -> list[str]:
        """Those of the branch's overlaps that are under `FAINT`."""

    @abstractmethod
    def without(self, lost: list[str], state: State) -> State:
        """The state with these overlaps held at zero. With none, it gets all R columns."""

    @abstractmethod
    def gains(self, first: str, second: str) -> list[str]:
        """If the second branch can grow out of the first, the overlaps by which."""

    def has_left(self, state: State, branch: str) -> bool:
        return bool(self.faint(state, branch))

    def thaws(self, state: State) -> bool:
        """Whether growth is to be sought in columns of this state that have collapsed."""
        return state.rank < self.R

    def can_vanish(self, kept: Array, column: Array) -> bool:
        """Whether nothing pulls a column (R,) away from zero, beside the `kept` ones, (R, k)."""
        return True

    def invariants(self, state: State) -> Array:
        """Squared overlaps that no symmetry changes, to tell two fixed points apart."""
        sizes = np.linalg.eigvalsh(state.in_columns(state.q))
        m_squared = (state.m**2).mean() if state.rank else 0.0
        return np.concatenate([np.abs(state.a.T @ state.a).ravel(), [m_squared], sizes])

    @abstractmethod
    def remarks(
        self,
        alpha: float,
        branch: str,
        state: State,
        growth: Mapping[str, float],
        nodes: Nodes | None,
    ) -> dict[str, float]:
        """The columns on growth, and any that only this model has. Dear ones need `nodes`."""
