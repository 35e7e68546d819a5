"""The unknowns of state evolution, in variables that cannot leave the domain.

With η = u/σ, the student's field on a sentence is μ = m + C^½ (a η + B ξ), and

    q = a aᵀ + B²        B² = S Sᵀ + κ σ² cᵀ c        m = P c        V = W⁻¹ = F Fᵀ

So this a is σ times that of the tables. S and F are lower triangular.

C, κ and c are for a model that says more of its tokens than `Model` does. C is the correlation of
two tokens, and κ the harmonic mean of their spectrum. c holds the overlaps with positions, which
are directions whose u is a fixed P plus noise that no label depends on.

Unless the coordinates are all alike and meet only a ridge, V no longer gives V̂, and `prior` has
further unknowns: F₀, which sets V̂; Γ; and G, the root of the Gram matrix.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from attnphase.model.arrays import Array, power
from attnphase.model.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Layout:
    """A basis of the R columns, and which of their overlaps no symmetry holds at zero."""

    basis: Array  # (R, R), orthonormal: each in terms of the model's columns
    free_a: Array  # (R, K) of bool
    free_c: Array  # (R,) of bool
    sectors: Array  # (R,) of int. Each can flip its sign alone, so only its own are coupled.

    @cached_property
    def key(self) -> bytes:
        return b"".join(x.tobytes() for x in (self.basis, self.free_a, self.free_c, self.sectors))


@dataclass(frozen=True, eq=False)
class State:
    """A state has the layout's first k columns. The others are zero, or the loss ignores them."""

    a: Array  # (k, K)
    c: Array  # (positions, k)
    S: Array  # (k, k)
    F: Array  # (k, k)
    layout: Layout
    geometry: Geometry
    scalars: Array = field(default_factory=lambda: np.empty(0))
    F0: Array | None = None  # (k, k)
    G: Array | None = None  # (k, k)
    Gamma: Array | None = None  # (R, R), in the model's columns
    ignored_gram: Array | None = None  # likewise: what directions that z does not show add to it

    @property
    def factors(self) -> dict[str, Array]:
        """Those of its lower triangular matrices that it has."""
        return {name: x for name in ("S", "F", "F0", "G") if (x := getattr(self, name)) is not None}

    @property
    def symmetric(self) -> dict[str, Array]:
        """Return those of the symmetric R × R unknowns that the state has, by name."""
        return {k: x for k in ("Gamma", "ignored_gram") if (x := getattr(self, k)) is not None}

    @property
    def whole_gram(self) -> Array:
        """Return the Gram matrix (R, R) in the model's columns."""
        return self.in_columns(self.gram) + (0 if self.ignored_gram is None else self.ignored_gram)

    @property
    def arguments(self) -> Array:
        """Of the loss."""
        own = self.scalars
        return own if self.G is None else np.append(own, self.whole_gram)

    @property
    def gram(self) -> Array:
        """Zero, unless the loss sees it."""
        return 0 * self.S if self.G is None else self.G @ self.G.T

    @property
    def rank(self) -> int:
        return len(self.S)

    @property
    def basis(self) -> Array:
        return self.layout.basis[:, : self.rank]

    @cached_property
    def coupled(self) -> Array:
        """The entries of a k × k matrix that symmetry does not set to zero."""
        return np.equal.outer(*[self.layout.sectors[: self.rank]] * 2)

    @cached_property
    def overlaps(self) -> Array:
        return joined(self.a, self.c)

    @cached_property
    def free(self) -> Array:
        """Which of the `overlaps` are."""
        free_c = np.broadcast_to(self.layout.free_c[: self.rank], self.c.shape)
        return joined(self.layout.free_a[: self.rank], free_c)

    def split(self, overlaps: Array) -> tuple[Array, Array]:
        """Into a and c."""
        a, c = overlaps[: self.a.size], overlaps[self.a.size :]
        return a.reshape(self.a.shape), c.reshape(self.c.shape)

    @cached_property
    def m(self) -> Array:
        return self.geometry.P @ self.c

    @cached_property
    def s2(self) -> Array:
        return self.S @ self.S.T

    @cached_property
    def B2(self) -> Array:
        tokens = self.geometry
        return self.s2 + tokens.harmonic_mean * tokens.sigma**2 * self.c.T @ self.c

    @cached_property
    def B(self) -> Array:
        return power(self.B2, 0.5)

    @cached_property
    def q(self) -> Array:
        return self.a @ self.a.T + self.B2

    @cached_property
    def V(self) -> Array:
        return self.F @ self.F.T

    @cached_property
    def W(self) -> Array:
        return np.linalg.inv(self.V)

    def in_columns(self, matrix: Array) -> Array:
        """A k × k matrix as R × R."""
        return self.basis @ matrix @ self.basis.T

    def principal(self, matrix: Array) -> tuple[Array, Array]:
        """The eigenvectors of a k × k matrix within each sector, as columns, and its values."""
        turn, sectors = np.eye(self.rank), self.layout.sectors[: self.rank]
        for own in (sectors == x for x in set(sectors) if (sectors == x).sum() > 1):
            turn[np.ix_(own, own)] = np.linalg.eigh(matrix[np.ix_(own, own)])[1][:, ::-1]
        return turn, ((matrix @ turn) * turn).sum(0)

    def along(self, turn: Array, keep: Array) -> "State":
        """The state in those of some `principal` directions where `keep` is true."""
        old = self.layout
        order = np.argsort(~np.pad(keep, (0, len(old.basis) - self.rank)), kind="stable")
        basis, E = np.hstack([self.basis @ turn, old.basis[:, self.rank :]]), turn[:, keep]
        layout = Layout(basis[:, order], old.free_a[order], old.free_c[order], old.sectors[order])
        factors: Any = {k: np.linalg.cholesky(E.T @ x @ x.T @ E) for k, x in self.factors.items()}
        return replace(self, a=E.T @ self.a, c=self.c @ E, layout=layout, **factors)

    def widened(self, rank: int, s: float, v: float) -> "State":
        """Take up collapsed columns, to this rank, with noise of size s, V = v and no overlap."""
        more = rank - self.rank
        new = np.diag(np.arange(self.rank + more) >= self.rank)
        sizes = {"S": s, "F": v**0.5, "F0": v**0.5, "G": s / self.geometry.sigma}
        factors: Any = {k: np.pad(x, (0, more)) + sizes[k] * new for k, x in self.factors.items()}
        a, c = np.pad(self.a, [(0, more), (0, 0)]), np.pad(self.c, [(0, 0), (0, more)])
        return replace(self, a=a, c=c, **factors)


def joined(a: Array, c: Array) -> Array:
    """The entries of a and of c as one vector, after any leading axes."""
    return np.concatenate([x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in (a, c)], -1)
