"""A Gaussian matrix X that is never formed: each product is drawn given the earlier ones.

Keep orthonormal directions V with their images X V, and U with Xᵀ U. A vector is split into its
part along V and a new direction e, whose image is

    X e = U (Xᵀ U)ᵀ e + σ (I − U Uᵀ) g,        with g fresh and standard normal

and likewise for Xᵀ. A path of descent is smooth, so few directions span it. The idea is that of
Y. M. Lu, Householder Dice, IEEE Trans. Inf. Theory 67 (2021).
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.backend import Backend

# A part of a vector that is smaller than this share of it opens no direction, and is dropped. That
# acts as noise, which shortens the steps of `flow`: most in the weights, where the Hessian's top
# amplifies it. Means over seeds are within 0.1% of those at 10⁻⁴.
NEGLIGIBLE_RIGHT, NEGLIGIBLE_LEFT = 3e-4, 2e-3
ROUNDING = 3e-6  # of a difference of squared norms in single precision
BLOCK_BYTES, FEWEST_ROWS, MOST_ROWS = 2**25, 4, 128
AT_ONCE = 2**15  # random numbers, so that their transform stays in the cache


class Rows:
    """A growing matrix. It grows by blocks, since a copy would need twice the memory.

    The host gives a block its memory only as it is filled, so there a block can be tall.
    """

    def __init__(self, width: int, backend: Backend) -> None:
        self.width, self.backend, self.count = width, backend, 0
        self.reserved = int(np.clip(BLOCK_BYTES // (4 * width), FEWEST_ROWS, MOST_ROWS))
        self.height = self.reserved if backend.device else min(8 * self.reserved, MOST_ROWS)
        self.blocks: list[Tensor] = []
        self.filled = [backend.empty(0, width)]  # the part of each block that is in use

    def append(self, row: Tensor) -> None:
        if self.count % self.reserved == 0:  # four matrices grow at once
            self.backend.require(4 * 4 * self.reserved * self.width)
        if (place := self.count % self.height) == 0:
            self.blocks.append(self.backend.empty(self.height, self.width))
        self.blocks[-1][place] = row
        self.filled = [*self.blocks[:-1], self.blocks[-1][: place + 1]]
        self.count += 1

    def dot(self, vector: Tensor) -> Tensor:
        """The product of each row with a vector."""
        return self.backend.xp.concat([block @ vector for block in self.filled])

    def combine(self, weights: Tensor) -> Tensor:
        """The sum of the rows, each times its weight."""
        total = weights[: len(self.filled[0])] @ self.filled[0]
        for k, block in enumerate(self.filled[1:], 1):
            total += weights[k * self.height : k * self.height + len(block)] @ block
        return total


@dataclass
class Side:
    """The directions asked for on one side of G, with their images on the other."""

    directions: Rows
    images: Rows
    rng: np.random.Generator
    negligible: float
    # A recent vector in the directions' span, and its coordinates.
    anchor: Tensor = 0.0
    coordinates: Tensor = 0.0


def _normal(rng: np.random.Generator, size: int, sigma: float) -> Array:
    """Box and Muller's transform, which in single precision is twice as fast as NumPy's."""
    both = rng.random((2, (size + 1) // 2), np.float32)
    for first in range(0, both.shape[1], AT_ONCE):
        a, b = both[:, first : first + AT_ONCE]
        radius, angle = np.sqrt(-2 * sigma**2 * np.log(1 - a)), np.float32(2 * np.pi) * b
        a[:], b[:] = radius * np.cos(angle), radius * np.sin(angle)
    return both.ravel()[:size]


class LazyGaussian:
    """X, of shape (N, d), given orthonormal rows V (k, d) and their images (k, N).

    Outside V its entries are N(0, σ²).
    """

    def __init__(
        self, V: Array, images: Array, sigma: float, seed: list[int], backend: Backend
    ) -> None:
        self.backend, d, N = backend, V.shape[1], images.shape[1]
        self.sigma = sigma
        first, second = np.random.default_rng(seed).spawn(2)
        self.right = Side(Rows(d, backend), Rows(N, backend), first, NEGLIGIBLE_RIGHT)
        self.left = Side(Rows(N, backend), Rows(d, backend), second, NEGLIGIBLE_LEFT)
        for direction, image in zip(backend.put(V), backend.put(images), strict=True):
            self.right.directions.append(direction)
            self.right.images.append(image)

    def times(self, v: Tensor) -> Tensor:
        return self._product(v, self.right, self.left)

    def transposed_times(self, w: Tensor) -> Tensor:
        return self._product(w, self.left, self.right)

    def _product(self, v: Tensor, own: Side, other: Side) -> Tensor:
        step, floor = v - own.anchor, own.negligible**2 * (v @ v) + 1e-30
        along, square = own.directions.dot(step), step @ step
        c = own.coordinates + along
        # Near the anchor Pythagoras is precise enough to save a pass over the directions.
        if square - along @ along + ROUNDING * square > floor:
            rest = step - own.directions.combine(along)
            own.anchor = v - rest
            if rest @ rest > floor:
                again = own.directions.dot(rest)  # once is not enough in single precision
                rest -= own.directions.combine(again)
                size = (rest @ rest) ** 0.5
                self._open(rest / size, own, other)
                own.anchor = 1 * v
                c = self.backend.xp.concat([c + again, size[None]])
            own.coordinates = c
        return own.images.combine(c)

    def _open(self, e: Tensor, own: Side, other: Side) -> None:
        g = self.backend.put(_normal(own.rng, own.images.width, self.sigma))
        g += other.directions.combine(other.images.dot(e) - other.directions.dot(g))
        own.directions.append(e)
        own.images.append(g)
