"""The unknowns of state evolution, in variables that cannot leave the domain.

With η = u/σ, the student's field on a sentence is μ = m + C^½ (a η + B ξ), and

    q = a aᵀ + B²        B² = S Sᵀ + κ σ² cᵀ c        m = P c        V = W⁻¹ = F Fᵀ

So this a is σ times that of the tables. S and F are lower triangular.

C, κ and c are for a model that says more of its tokens than `Model` does. C is the correlation of
two tokens, and κ the harmonic mean of their spectrum. c holds the overlaps with positions, which
are directions whose u is a fixed P plus noise that no label depends on.
"""

from dataclasses import dataclass, replace
from functools import cached_property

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
    """Of the layout's first k columns. The others have collapsed to zero."""

    a: Array  # (k, K)
    c: Array  # (positions, k)
    S: Array  # (k, k)
    F: Array  # (k, k)
    layout: Layout
    geometry: Geometry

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
        return self.s2 + tokens.spectrum.harmonic_mean * tokens.sigma**2 * self.c.T @ self.c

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
        S, F = (np.linalg.cholesky(E.T @ x @ E) for x in (self.s2, self.V))
        return State(E.T @ self.a, self.c @ E, S, F, layout, self.geometry)

    def widened(self, s: float, v: float) -> "State":
        """With noise of size s and a V of v in each column that had collapsed, and no overlap."""
        more = len(self.layout.basis) - self.rank
        S, F = (np.pad(x, (0, more)) for x in (self.S, self.F))
        new = np.diag(np.arange(len(S)) >= self.rank)
        a, c = np.pad(self.a, [(0, more), (0, 0)]), np.pad(self.c, [(0, 0), (0, more)])
        return replace(self, a=a, c=c, S=S + s * new, F=F + v**0.5 * new)


def joined(a: Array, c: Array) -> Array:
    """The entries of a and of c as one vector, after any leading axes."""
    return np.concatenate([x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in (a, c)], -1)
