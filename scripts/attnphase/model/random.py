"""The chance in a model's `draw`: a seeded generator for training, Sobol points for averages."""

import math
from abc import ABC, abstractmethod

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.gaussian import inside_cube, widened
from attnphase.model.sobol import normal_quantile


class Random(ABC):
    """Each method gives a tensor of shape (n, *shape): one entry, or block, for each sentence."""

    def __init__(self, n: int) -> None:
        self.n, self.used = n, 0  # `used` counts the numbers of one sentence

    def normal(self, *shape: int) -> Tensor:
        """Standard normal."""
        return self._shaped(self._normal(math.prod(shape)), shape)

    def uniform(self, *shape: int) -> Tensor:
        """Between 0 and 1."""
        return self._shaped(self._uniform(math.prod(shape)), shape)

    def integers(self, high: int, *shape: int) -> Tensor:
        """From 0 to `high` − 1."""
        return (high * self.uniform(*shape)).long()

    def _shaped(self, rows: Array, shape: tuple[int, ...]) -> Tensor:
        import torch

        self.used += len(rows)
        return torch.from_numpy(np.ascontiguousarray(rows.T)).reshape(self.n, *shape)

    @abstractmethod
    def _normal(self, count: int) -> Array:
        """Of shape (count, n)."""

    @abstractmethod
    def _uniform(self, count: int) -> Array:
        """Likewise."""


class Seeded(Random):
    """Each call has a stream of its own, so that more sentences begin with the same ones."""

    def __init__(self, n: int, *seed: int) -> None:
        super().__init__(n)
        self.seed = seed

    def _normal(self, count: int) -> Array:
        return np.random.default_rng([*self.seed, self.used]).standard_normal((self.n, count)).T

    def _uniform(self, count: int) -> Array:
        return np.random.default_rng([*self.seed, self.used]).random((self.n, count)).T


class Quadrature(Random):
    """One scrambled Sobol sequence in `dim` dimensions, with the `weights` of its nodes."""

    def __init__(self, n: int, dim: int, scramble: int) -> None:
        super().__init__(n)
        self.points, self.density = inside_cube(dim, n, scramble), np.ones(n)

    @property
    def weights(self) -> Array:
        return self.density / self.density.sum()

    def _normal(self, count: int) -> Array:
        x, density = widened(self._uniform(count), len(self.points))
        self.density *= density
        return x

    def _uniform(self, count: int) -> Array:
        if self.used + count > len(self.points):
            raise ValueError("it asks for more random numbers in one call than in another")
        return self.points[self.used : self.used + count]


class Common(Random):
    """Every number is this one quantile of its law."""

    def __init__(self, n: int, quantile: float) -> None:
        super().__init__(n)
        self.quantile = quantile

    def _normal(self, count: int) -> Array:
        return normal_quantile(np.array(self.quantile)) * np.ones((count, self.n))

    def _uniform(self, count: int) -> Array:
        return np.full((count, self.n), self.quantile)
