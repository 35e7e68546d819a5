"""The unknowns of state evolution, in variables that cannot leave the domain.

The student's field is μ = m + C^½ (a η + B ξ) and the teacher's is u = σ C^½ η, with

    θ = σ a        q = a aᵀ + B²        B² = U s² Uᵀ + κ σ² mᵀ K⁺ m        V = W⁻¹

κ is the harmonic mean of Σ's eigenvalues, s is diagonal, and U is unit lower triangular. Columns
fall into sectors, each of which can flip its sign alone, so only columns of one sector are coupled.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task


@dataclass(frozen=True)
class Layout:
    """The k columns that have not collapsed, and which of their overlaps are free."""

    basis: Array  # (R, k), orthonormal: each in terms of the columns of Q
    semantic: Array  # (k, r*) of bool: where a is free
    positional: Array  # (k,) of bool: where c is free
    sectors: Array  # (k,) of int
    # Whether U is free. One tied head can spend its rotations on making it the identity.
    sheared: bool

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
    c: Array  # (L − 1, k): m = P c, so that mᵀ K⁺ m = cᵀ c
    a: Array  # (k, r*)
    s: Array  # (k,)
    U: Array  # (k, k)
    W: Array  # (k, k)
    layout: Layout

    @property
    def rank(self) -> int:
        return len(self.s)

    def m(self, task: Task) -> Array:
        return task.P @ self.c

    @cached_property
    def s2(self) -> Array:
        """U s² Uᵀ."""
        return (self.U * self.s**2) @ self.U.T

    def B2(self, task: Task) -> Array:
        return self.s2 + task.spectrum.harmonic_mean * task.sigma**2 * self.c.T @ self.c

    def q(self, task: Task) -> Array:
        return self.a @ self.a.T + self.B2(task)

    def in_columns(self, task: Task) -> tuple[Array, Array]:
        """θ (R, r*) and m (L, R), for the columns of Q."""
        return task.sigma * self.layout.basis @ self.a, self.m(task) @ self.layout.basis.T

    def overlaps(self, task: Task) -> dict[str, float]:
        """The scalars of the tables: tr q, the root mean square of m over tokens, and ‖θ‖."""
        return {
            "q": float(np.trace(self.q(task))),
            "m": float(np.linalg.norm(self.m(task)) / np.sqrt(task.L)),
            "theta": float(task.sigma * np.linalg.norm(self.a)),
        }

    def principal(self, task: Task) -> tuple[Array, Array]:
        """Directions in which Q could collapse, as the columns of a rotation, and q along them."""
        q, turn = self.q(task), np.eye(self.rank)
        for sector in set(self.layout.sectors[self.layout.shear.any(1)]):
            block = np.ix_(*[self.layout.sectors == sector] * 2)
            turn[block] = np.linalg.eigh(q[block])[1][:, ::-1]
        return turn, ((q @ turn) * turn).sum(0)

    def along(self, turn: Array, keep: Array) -> "State":
        """The state in those of the `principal` directions where `keep` is true."""
        old, E = self.layout, turn[:, keep]
        masks = old.semantic[keep], old.positional[keep], old.sectors[keep]
        root = np.linalg.cholesky(E.T @ self.s2 @ E)
        s, layout = np.diag(root), Layout(old.basis @ E, *masks, old.sheared)
        return State(self.c @ E, E.T @ self.a, s, root / s, E.T @ self.W @ E, layout)

    def pack(self) -> Array:
        """The variables that the potential is minimised over: free c, a and U, and log s."""
        return self.gather(self.c, self.a, self.U, np.log(self.s))

    def gather(self, c: Array, a: Array, U: Array, s: Array) -> Array:
        """Arrays shaped like c, a, U and s, laid out as in `pack`."""
        free = self.layout
        return np.concatenate([c[:, free.positional].ravel(), a[free.semantic], U[free.shear], s])

    def unpack(self, x: Array) -> "State":
        free, c, a, U = self.layout, np.zeros_like(self.c), np.zeros_like(self.a), np.eye(self.rank)
        first = len(c) * free.positional.sum()
        second = first + free.semantic.sum()
        c[:, free.positional] = x[:first].reshape(len(c), -1)
        a[free.semantic], U[free.shear] = x[first:second], x[second : -self.rank]
        return replace(self, c=c, a=a, U=U, s=np.exp(x[-self.rank :]))
