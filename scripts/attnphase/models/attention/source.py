"""The law of a sentence at finite d: x = σ C^½ G Σ^½, or rows of a vocabulary in place of G Σ^½."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import SHORT, Array
from attnphase.models.attention.model import Family
from attnphase.models.attention.positions import positions
from attnphase.models.attention.spectrum import eigenvalues

Shape = tuple[int, ...]


def _gaussian(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def _rademacher(rng: np.random.Generator, shape: Shape) -> Array:
    size = int(np.prod(shape))
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-size // 8)), np.uint8), count=size)
    return (2 * bits.view(np.int8) - 1).astype(np.float32).reshape(shape)


def _uniform(rng: np.random.Generator, shape: Shape) -> Array:
    return (rng.random(shape, np.float32) - 0.5) * 12**0.5


def _laplace(rng: np.random.Generator, shape: Shape) -> Array:
    return np.log(1 - rng.random(shape, np.float32)) * _rademacher(rng, shape) * 0.5**0.5


# The entries of G, each with mean 0 and variance 1.
LAWS: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
    "gaussian": _gaussian,
    "rademacher": _rademacher,
    "uniform": _uniform,
    "laplace": _laplace,
}


@dataclass(frozen=True)
class TokenLaw:
    """`root` has root rootᵀ = Σ: None for the identity, a vector for a diagonal, or a matrix.

    `turn` rotates a vocabulary. Embeddings that went through a layer norm are orthogonal to the
    constant vector, which is p₁.
    """

    model: Family
    d: int
    root: Array | None
    turn: Array | None = None

    @classmethod
    def of(cls, model: Family, d: int, seed: int) -> "TokenLaw":
        if model.vocabulary is None:
            root = None if model.condition == 1 else np.sqrt(eigenvalues(model.condition, d))
            return cls(model, d, root)
        turn, R = np.linalg.qr(np.random.default_rng([seed, d, 7]).standard_normal((d, d)))
        turn *= np.sign(np.diag(R))  # uniform over the rotations
        return cls(model, d, turn.T @ model.vocabulary.root, turn.astype(np.float32))

    @property
    def is_gaussian(self) -> bool:
        return self.model.token_law == "gaussian" and self.model.vocabulary is None

    def positions(self) -> Array:
        """p. Unless Gaussian tokens are isotropic, it must be spread over all coordinates."""
        spread = not self.is_gaussian or self.root is not None
        return self.model.position_strength * positions(self.model.L, self.d, spread)

    def blocks(self, rng: np.random.Generator, n: int) -> Iterator[tuple[slice, Array]]:
        """n sentences before their turn, as blocks (L, some, d) that stay in the cache."""
        model, size = self.model, max(1, 2**16 // self.d)
        for start in range(0, n, size):
            shape = model.L, min(size, n - start)
            if model.vocabulary is None:
                x = LAWS[model.token_law](rng, (*shape, self.d))
                if self.root is not None:
                    x *= self.root.astype(np.float32)
            else:
                x = model.vocabulary.rows[rng.integers(len(model.vocabulary.rows), size=shape)]
            x *= np.float32(model.sigma)
            yield slice(start, start + size), model.geometry.correlate(x)

    def unturned(self, columns: Array) -> Array:
        """Vectors (d, k) as the blocks see them, in single precision."""
        return (columns if self.turn is None else self.turn @ columns).astype(np.float32)


def gram(x: Array) -> Array:
    """x xᵀ/d of each sentence in a block (L, some, d): (L, L, some)."""
    if len(x) <= SHORT:
        return np.vecdot(x[:, None], x[None, :]) / x.shape[2]
    return (x.swapaxes(0, 1) @ x.transpose(1, 2, 0)).transpose(1, 2, 0) / x.shape[2]
