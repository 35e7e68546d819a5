"""A training set of n = α d² sentences, and what is measured on its student."""

from collections.abc import Sequence

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array, Tensor
from attnphase.model.estimate import Estimate
from attnphase.models.extensive.model import Extensive, attention, misfit
from attnphase.models.extensive.risk import Misfits, Pairs, matrix
from attnphase.training.backend import Backend
from attnphase.training.sample import NOISE, Row, Sample

RESOLVED = 1e-3  # an eigenvalue of S above this counts toward its rank
TEST_TOKENS, BLOCK = 2**18, 2**20  # fresh ones, which leave 0.4% of noise; and entries at once


class ExtensiveSample(Sample[Extensive]):
    """The trainer's d, by which it divides the risk, is `dim` squared."""

    def __init__(self, model: Extensive, alpha: float, dim: int, seed: int) -> None:
        self.model, self.L, self.dim, self.d = model, model.L, dim, dim**2
        self.n = round(alpha * self.d)
        self.entropy = (seed, dim)  # so that along α one teacher gains sentences
        W = self.rng(7).standard_normal((rows(model.teacher_width, dim), dim))
        self.S_star = W.T @ W / np.sqrt(W.size)
        progress.doing(f"drawing {self.size}")
        self.X, self.y = self.sentences(self.n, 0)

    @property
    def size(self) -> str:
        return f"{self.n:,} sentences at d = {self.dim:,}"

    def sentences(self, n: int, stream: int) -> tuple[Array, Array]:
        """Tokens (n, L, d) and labels (L, L, n)."""
        model = self.model
        X = self.rng(10 + 2 * stream).standard_normal((n, self.L, self.dim), np.float32)
        noise = self.rng(11 + 2 * stream).standard_normal((n, model.entries)).T
        h = Pairs(X, Backend()).fields(self.S_star.astype(np.float32))
        return X, attention(h + (model.score_noise / 2) ** 0.5 * model.scores(noise))

    @property
    def teacher(self) -> Array:
        return self.S_star

    def tokens_on(self, backend: Backend) -> Pairs:
        return Pairs(backend.put(self.X), backend)

    def losses(self, models: Sequence[Extensive], backend: Backend) -> Misfits:
        return Misfits(backend.put(self.y), backend)

    def labels(self, model: Extensive) -> Array:
        return self.y.transpose(2, 0, 1)

    def test_errors(self, models: Sequence[Extensive], Qs: Sequence[Array]) -> list[Estimate]:
        each = [matrix(Q.reshape(-1, self.dim)).astype(np.float32) for Q in Qs]
        size, errors = max(1, BLOCK // (self.L * max(self.L, self.dim))), []
        for stream in range(1, 2 + TEST_TOKENS // (self.L * size)):
            X, y = self.sentences(size, stream)
            errors.append([misfit(y, Pairs(X, Backend()).fields(S))[0] for S in each])
        return [Estimate.of(np.concatenate(own).astype(float)) for own in zip(*errors, strict=True)]

    def observer(self, model: Extensive, backend: Backend) -> "Eigenvalues":
        return Eigenvalues(self.S_star, backend)

    def starts(
        self, init: str, model: Extensive, scale: float = NOISE, near: bool = False
    ) -> list[Array]:
        """W has entries of the size `scale`."""
        p = rows(model.student_width, self.dim)
        W = scale * self.rng(1).standard_normal((1, p * self.dim))
        return [W * (4 * self.dim / p) ** 0.25]


class Eigenvalues:
    """q = tr S²/d, and m = tr S S*/d."""

    names = ("q", "m")

    def __init__(self, S_star: Array, backend: Backend) -> None:
        self.S_star, self.backend, self.d = S_star, backend, len(S_star)

    def overlaps(self, Q: Tensor) -> Tensor:
        return self.backend.put(np.array([[x[k] for k in self.names] for x in self.describe(Q)]))

    def describe(self, Q: Tensor) -> list[Row]:
        """A student is too narrow if it has used all of fewer than d rows."""
        rows = []
        for W in self.backend.get(Q).astype(float).reshape(len(Q), -1, self.d):
            S = matrix(np.nan_to_num(W, posinf=0, neginf=0))
            values = np.linalg.eigvalsh(S)
            rank = int((values > RESOLVED).sum())
            rows.append(
                {
                    "q": np.vdot(S, S) / self.d,
                    "m": np.vdot(S, self.S_star) / self.d,
                    "rank": rank / self.d,
                    "matrix_error": ((S - self.S_star) ** 2).sum() / self.d,
                    "too_narrow": rank == len(W) < self.d,
                    "eigenvalues": values.round(6),
                }
            )
        return rows


def rows(width: float, dim: int) -> int:
    return max(1, round(width * dim))
