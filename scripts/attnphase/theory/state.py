"""The unknowns of state evolution, in variables that cannot leave the domain.

With η = u/σ, the student's field on a sentence is μ = m + C^½ (a η + B ξ), and

    q = a aᵀ + B²        B² = U s² Uᵀ + κ σ² cᵀ c        m = P c        V = W⁻¹

So this a is σ times that of the tables. s is diagonal, and U is unit lower triangular.

C, κ and c are for a model that says more of its tokens than `Model` does. C is the correlation of
two tokens, and κ the harmonic mean of their spectrum. c holds the overlaps with positions, which
are directions whose u is a fixed P plus noise that no label depends on.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.geometry import Geometry


@dataclass(frozen=True)
class Layout:
    """The k columns that have not collapsed, and which of their overlaps are free."""

    basis: Array  # (R, k), orthonormal: each in terms of the model's columns
    free_a: Array  # (k, K) of bool
    free_c: Array  # (k,) of bool
    sectors: Array  # (k,) of int. Each can flip its sign alone, so only its own are coupled.
    # Whether U is free. Columns that may be rotated can spend that on making it the identity.
    sheared: bool = True

    @cached_property
    def coupled(self) -> Array:
        """The entries of a k × k matrix that symmetry does not set to zero."""
        return np.equal.outer(self.sectors, self.sectors)

    @cached_property
    def lower(self) -> Array:
        return np.tril(self.coupled, -1)

    @cached_property
    def shear(self) -> Array:
        """Where U is free."""
        return self.lower & self.sheared


@dataclass(frozen=True)
class State:
    c: Array  # (positions, k)
    a: Array  # (k, K)
    s: Array  # (k,)
    U: Array  # (k, k)
    W: Array  # (k, k)
    layout: Layout
    geometry: Geometry

    @property
    def rank(self) -> int:
        return len(self.s)

    @property
    def m(self) -> Array:
        return self.geometry.P @ self.c

    @cached_property
    def s2(self) -> Array:
        """U s² Uᵀ."""
        return (self.U * self.s**2) @ self.U.T

    @cached_property
    def B2(self) -> Array:
        tokens = self.geometry
        return self.s2 + tokens.spectrum.harmonic_mean * tokens.sigma**2 * self.c.T @ self.c

    @cached_property
    def q(self) -> Array:
        return self.a @ self.a.T + self.B2

    def in_columns(self, matrix: Array) -> Array:
        """A k × k matrix as R × R."""
        return self.layout.basis @ matrix @ self.layout.basis.T

    def principal(self) -> tuple[Array, Array]:
        """Directions in which W could collapse, as the columns of a rotation, and q along them."""
        turn = np.eye(self.rank)
        for sector in set(self.layout.sectors[self.layout.shear.any(1)]):
            block = np.ix_(*[self.layout.sectors == sector] * 2)
            turn[block] = np.linalg.eigh(self.q[block])[1][:, ::-1]
        return turn, ((self.q @ turn) * turn).sum(0)

    def along(self, turn: Array, keep: Array) -> "State":
        """The state in those of the `principal` directions where `keep` is true."""
        old, E = self.layout, turn[:, keep]
        masks = old.free_a[keep], old.free_c[keep], old.sectors[keep]
        root = np.linalg.cholesky(E.T @ self.s2 @ E)
        s, layout = np.diag(root), Layout(old.basis @ E, *masks, old.sheared)
        return State(self.c @ E, E.T @ self.a, s, root / s, E.T @ self.W @ E, layout, self.geometry)

    def pack(self) -> Array:
        """The variables that the potential is minimised over: free c, a and U, and log s."""
        return self.gather(self.c, self.a, self.U, np.log(self.s))

    def gather(self, c: Array, a: Array, U: Array, s: Array) -> Array:
        """Arrays shaped like c, a, U and s, laid out as in `pack`."""
        free = self.layout
        return np.concatenate([c[:, free.free_c].ravel(), a[free.free_a], U[free.shear], s])

    def unpack(self, x: Array) -> "State":
        free, c, a, U = self.layout, np.zeros_like(self.c), np.zeros_like(self.a), np.eye(self.rank)
        first = len(c) * free.free_c.sum()
        second = first + free.free_a.sum()
        c[:, free.free_c] = x[:first].reshape(len(c), free.free_c.sum())
        a[free.free_a], U[free.shear] = x[first:second], x[second : -self.rank]
        return replace(self, c=c, a=a, U=U, s=np.exp(x[-self.rank :]))
