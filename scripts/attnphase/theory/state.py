"""The unknowns of state evolution, in variables that cannot leave the domain.

The student's field is μ_l = m_l + a η_l + B ξ_l and the teacher's is u_l = σ η_l, with

    θ = σ a        q = a aᵀ + B²        B² = s² + σ² mᵀ K⁺ m        V = W⁻¹

Rotations of Q and Q* are spent on making s and a diagonal. Flipping the sign of a column is then
a symmetry, so only columns that carry positions are coupled.
"""

from dataclasses import dataclass, replace

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task


@dataclass(frozen=True)
class State:
    """One entry, or one column, for each column of Q that has not collapsed to zero."""

    c: Array  # (L − 1, r): m = P c, so that mᵀ K⁺ m = cᵀ c
    a: Array  # (r,)
    s: Array  # (r,)
    W: Array  # (r, r)
    semantic: Array  # (r,) of bool: where a is free. These columns come first.
    positional: Array  # (r,) of bool: where c is free

    @property
    def rank(self) -> int:
        return len(self.s)

    def m(self, task: Task) -> Array:
        return task.P @ self.c

    @property
    def coupled(self) -> Array:
        """The entries of an r × r matrix that symmetry does not set to zero."""
        return np.outer(self.positional, self.positional) | np.eye(self.rank, dtype=bool)

    def a_matrix(self, task: Task) -> Array:
        return self.a[:, None] * np.eye(self.rank, task.teacher_rank)

    def B2(self, task: Task) -> Array:
        return np.diag(self.s**2) + task.sigma**2 * self.c.T @ self.c

    def q(self, task: Task) -> Array:
        return np.diag(self.a**2) + self.B2(task)

    def overlaps(self, task: Task) -> dict[str, float]:
        """The scalars of the tables: tr q, the root mean square of m over tokens, and ‖θ‖."""
        return {
            "q": float(np.trace(self.q(task))),
            "m": float(np.linalg.norm(self.m(task)) / np.sqrt(task.L)),
            "theta": float(task.sigma * np.linalg.norm(self.a)),
        }

    def columns(self, keep: Array) -> "State":
        """The state with only the columns where `keep` is true."""
        W = self.W[np.ix_(keep, keep)]
        masks = self.semantic[keep], self.positional[keep]
        return State(self.c[:, keep], self.a[keep], self.s[keep], W, *masks)

    def pack(self) -> Array:
        """The variables that the potential is minimised over: free c, free a and log s."""
        return self.gather(self.c, self.a, np.log(self.s))

    def gather(self, c: Array, a: Array, s: Array) -> Array:
        """Arrays shaped like c, a and s, laid out as in `pack`."""
        return np.concatenate([c[:, self.positional].ravel(), a[self.semantic], s])

    def unpack(self, x: Array) -> "State":
        c, a = np.zeros_like(self.c), np.zeros_like(self.a)
        size = len(c) * self.positional.sum()
        c[:, self.positional] = x[:size].reshape(len(c), -1)
        a[self.semantic] = x[size : -self.rank]
        return replace(self, c=c, a=a, s=np.exp(x[-self.rank :]))
