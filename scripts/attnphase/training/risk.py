"""The exact finite-d risk of several students that share their sentences.

A gradient is two products with the token matrix. Q has the shape (cells, R, d).
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.base import Task
from attnphase.training.backend import Backend
from attnphase.training.sample import Row, Sample
from attnphase.training.tokens import DenseTokens, Tokens

NUDGE = 5e-3  # the size of the fields' finite difference in a Hessian–vector product


class Risk:
    """R(Q) = Σ over sentences of the loss + λ ‖Q‖²/2, with one task for each cell."""

    def __init__(
        self,
        data: Sample[Any],
        tasks: Sequence[Task],
        backend: Backend,
        tokens: Tokens | None = None,
    ) -> None:
        self.data, self.backend, self.xp = data, backend, backend.xp
        self.tasks = list(tasks)
        self.L, self.n, self.d = data.L, data.n, data.d
        self.tokens = tokens or data.tokens_on(backend)
        self.ridge = backend.put(np.array([task.ridge for task in tasks]))[:, None, None]
        self.losses = data.losses([task.model for task in tasks], backend)
        # By cell: what an optimizer says of its own run, in place of the test for a minimum.
        self.verdicts: dict[int, Row] = {}

    def select(self, cells: Array) -> "Risk":
        """The risk of some of the cells, on the same tokens."""
        part = copy(self)
        part.tasks = [self.tasks[k] for k in cells]
        part.ridge, part.losses = self.ridge[self.backend.put(cells)], self.losses.select(cells)
        return part

    def gradient(self, Q: Tensor, sample: Array | None = None) -> Tensor:
        """∇R, or its estimate from the sentences whose indices are `sample`."""
        gradient = self.slope(Q, sample)
        gradient += self.ridge * Q
        return gradient

    def slope(self, Q: Tensor, sample: Array | None = None) -> Tensor:
        """The same without the ridge."""
        tokens, losses = self.tokens, self.losses
        if sample is not None:
            assert isinstance(tokens, DenseTokens)  # a config that says otherwise is refused
            tokens, losses = tokens.of(sample), losses.of(sample)
        return tokens.pull(losses.pull(tokens.fields(Q)))

    def hessian(self, Q: Tensor) -> Callable[[Tensor], Tensor]:
        """v → ∇²R(Q) v, for v of unit norm. Only the sentences' own loss is differenced."""
        z = self.tokens.fields(Q)
        step = NUDGE * self.d**0.5 / self.data.model.sigma

        def product(v: Tensor) -> Tensor:
            dz = step * self.tokens.fields(v)
            up, down = self.losses.pull(z + dz), self.losses.pull(z - dz)
            return self.tokens.pull(up - down) / (2 * step) + self.ridge * v

        return product

    def value(self, Q: Tensor) -> Array:
        """R for each cell, on the host in double precision."""
        return self.penalty(Q) + self.losses.sums(self.tokens.fields(Q))

    def size(self, Q: Tensor, values: Array) -> Array:
        """What a change of R is measured against: R itself, unless the loss can be negative."""
        return np.maximum(np.abs(values), self.penalty(Q))

    def penalty(self, Q: Tensor) -> Array:
        norms = (self.backend.get(Q).astype(float) ** 2).sum((1, 2))
        return np.array([task.ridge for task in self.tasks]) * norms / 2
