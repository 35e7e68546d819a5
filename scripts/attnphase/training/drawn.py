"""A training set from a model's own draw, with its own loss."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from attnphase import progress
from attnphase.model import calls
from attnphase.model.arrays import Array, Tensor, sentences_at_once
from attnphase.model.base import Model, named_start
from attnphase.model.compiled import lanes, loss_of
from attnphase.model.description import describe, summary, value_names
from attnphase.model.estimate import Estimate
from attnphase.model.generalisation import baseline_errors, baseline_limit, test_error
from attnphase.model.geometry import Geometry
from attnphase.model.patterns import distances
from attnphase.training.backend import Backend
from attnphase.training.sample import NOISE, Data, Row, Sample
from attnphase.training.tokens import DenseTokens, LazyTokens, Probes, Tokens

MODERATE = 50  # σ. A run whose fields have passed this on its way to NaN has diverged.


class ModelSample(Sample[Model]):
    """n = round(α d) sentences. With `grown_from`, they begin as that many would, or stop short."""

    def __init__(
        self,
        model: Model,
        alpha: float,
        d: int,
        seed: int,
        sampling: str = "dense",
        grown_from: int | None = None,
    ) -> None:
        self.model, self.n, self.d = model, round(alpha * d), d
        self.entropy = seed, grown_from or self.n, d
        u, self.y = calls.sentences(model, self.n, *self.entropy, 9)
        self.u, self.L = u.numpy(), u.shape[1]
        basis, R = np.linalg.qr(self.rng(7).standard_normal((d, u.shape[2])))
        self.V = (basis * np.sign(np.diag(R))).T  # the directions, (K, d)
        progress.doing(f"drawing {self.size}")
        self.undefined: list[float] = []  # sizes of fields at which the loss had no gradient
        self.is_lazy = sampling == "lazy"

    @classmethod
    def draw(cls, *settings: Any) -> "ModelSample":
        return cls(*settings)

    @cached_property
    def X(self) -> Array:
        """(L, n, d), in blocks that stay in the cache."""
        X, rng = np.empty((self.L, self.n, self.d), np.float32), self.rng(0)
        V, size = self.V.astype(np.float32), max(1, 2**16 // self.d)
        for first in range(0, self.n, size):
            u = self.u[first : first + size].astype(np.float32)
            x = rng.standard_normal((len(u) * self.L, self.d), np.float32)
            x *= np.float32(self.model.sigma)
            x += (u.reshape(len(x), -1) - x @ V.T).dot(V)
            X[:, first : first + size] = x.reshape(len(u), self.L, -1).swapaxes(0, 1)
        return X

    @property
    def teacher(self) -> Array:
        return np.sqrt(self.d) * self.V.T

    def tokens_on(self, backend: Backend) -> Tokens:
        if not self.is_lazy:
            return DenseTokens(backend.put(self.X), backend)
        probes = Probes(self.V, self.u.T.reshape(len(self.V), -1))
        geometry = Geometry.plain(self.model.sigma, self.L)
        return LazyTokens(probes, geometry, None, [*self.entropy, 5], backend)

    def fresh(self, n: int, stream: int) -> "ModelSample":
        other = copy(self)
        other.n, other.entropy = n, (*self.entropy, 6, stream)
        u, other.y = calls.sentences(self.model, n, *other.entropy, 9)
        other.u = u.numpy()
        other.is_lazy = False
        vars(other).pop("X", None)
        return other

    def losses(self, models: Sequence[Model], backend: Backend) -> "OwnLosses":
        y = self.y.to(backend.device).movedim(0, -1) if backend.device else lanes(self.y.numpy())
        return OwnLosses(self.model, y, self.d, backend, self.undefined)

    def check_range(self, XQ: Array) -> None:
        """A step may overshoot to where the loss is undefined. A run must not end beside it."""
        reach = 2 * np.abs(XQ).max() / self.d**0.5
        reach = reach if np.isfinite(reach) else MODERATE * self.model.sigma
        if (size := min(self.undefined, default=np.inf)) < reach:
            raise calls.fault(
                self.model,
                f"loss or its gradient is NaN or infinite at fields z of size {size:.3g}, which "
                "training reaches. If an exp overflows, use softplus or logsumexp",
            )

    def labels(self, model: Model) -> Array:
        return self.y.numpy()

    def test_errors(self, models: Sequence[Model], Qs: Sequence[Array]) -> list[Estimate]:
        """No test set is drawn: a and B² decide the law of the fields."""
        return [test_error(self.model, *self.summed_up(Q.T)) for Q in Qs]

    def baselines(self, models: Sequence[Model]) -> list[Row]:
        error = baseline_errors(self.model, lambda _: self.y).mean()
        return [{"test_error": error, "test_error_theory": baseline_limit(self.model).mean()}]

    def arrays(self) -> Data:
        x = np.ascontiguousarray(self.X.swapaxes(0, 1))
        return Data(x, self.y.numpy(), np.zeros_like(x[0]))

    def summed_up(self, Q: Array) -> tuple[Array, Array]:
        """a and B², of weights (R, d)."""
        a = Q @ self.V.T / np.sqrt(self.d)
        return a, self.model.sigma**2 * (Q @ Q.T / self.d - a @ a.T)

    def observer(self, model: Model, backend: Backend) -> "Overlaps":
        return Overlaps(self, backend)

    def starts(
        self, init: str, model: Model, scale: float = NOISE, near: bool = False
    ) -> list[Array]:
        Q = scale * self.rng(1).standard_normal((len(model.columns), self.d))
        return [Q + np.sqrt(self.d) * named_start(model, init) @ self.V]

    def spans(self) -> dict[str, Array]:
        return dict(zip(self.model.directions, self.V[:, None], strict=True))


@dataclass(frozen=True)
class OwnLosses:
    """The model's loss: compiled on the CPU, and by autograd on a card. y has the sentences last.

    It runs in double precision, as in the theory, so that both see one function.
    """

    model: Model
    y: Tensor
    d: int
    backend: Backend
    undefined: list[float]
    weight: float = 1.0

    def sums(self, XQ: Tensor) -> Array:
        return self.backend.get(self._each(XQ)[0].sum(-1))

    def pull(self, XQ: Tensor) -> Tensor:
        xp, slope = self.backend.xp, self._each(XQ)[1] * (self.weight / self.d**0.5)
        slope = xp.asarray(slope, dtype=xp.float32)
        if not xp.isfinite(slope.sum()):
            sizes = xp.amax(abs(XQ), (1, 2))[~xp.isfinite(slope.sum((1, 2)))]
            self.undefined.append(float(xp.nan_to_num(sizes, nan=np.inf).min()) / self.d**0.5)
        return slope

    def select(self, cells: Array) -> "OwnLosses":
        return self

    def of(self, sentences: Array) -> "OwnLosses":
        own = self.y[..., self.backend.put(sentences)]
        return replace(self, y=own, weight=self.y.shape[-1] / len(sentences))

    def _each(self, XQ: Tensor) -> tuple[Tensor, Tensor]:
        """The losses, (cells, n), and their gradients in the fields, shaped as XQ."""
        xp, (cells, R, L, n) = self.backend.xp, XQ.shape
        values = xp.empty((cells, n), dtype=xp.float64, device=XQ.device)
        slopes = xp.empty(XQ.shape, dtype=xp.float64, device=XQ.device)
        step = max(1, sentences_at_once(L) * (16 if self.backend.device else 1) // cells)
        for part in (slice(first, first + step) for first in range(0, n, step)):
            z = xp.asarray(xp.moveaxis(XQ[..., part], (0, 2), (2, 0)), dtype=xp.float64)
            y, z = (
                xp.concat([self.y[..., part]] * cells, axis=-1),
                z.reshape(L, R, -1) / self.d**0.5,
            )
            if self.backend.device:
                value, slope = calls.with_gradient(self.model, y.movedim(-1, 0), z)
            else:
                value, slope = loss_of(self.model)(y, z)
            values[:, part] = value.reshape(cells, -1)
            slopes[..., part] = xp.moveaxis(slope.reshape(L, R, cells, -1), (0, 2), (2, 0))
        return values, slopes


class Overlaps:
    def __init__(self, sample: ModelSample, backend: Backend) -> None:
        model, self.sample, self.backend = sample.model, sample, backend
        self.names = [*value_names(model), "cosine"]
        self.ordered = [list(model.directions).index(x) for x in describe(model).ordered]
        self.V = backend.put(sample.V.T / np.sqrt(sample.d))

    def overlaps(self, Q: Tensor) -> Tensor:
        a = Q @ self.V
        b2 = self.sample.model.sigma**2 * ((Q * Q).sum(2) / self.sample.d - (a * a).sum(2))
        xp, norms = self.backend.xp, (a * a).sum(1) ** 0.5
        cosine = xp.amin(norms[:, self.ordered], 1) / ((Q * Q).mean(2).sum(1) ** 0.5 + 1e-30)
        return xp.concat([a.reshape(len(Q), -1), b2, norms, cosine[:, None]], axis=1)

    def describe(self, Q: Tensor) -> list[Row]:
        model, rows = self.sample.model, []
        for weights in self.backend.get(Q).astype(float):
            (a, B2), square = self.sample.summed_up(weights), (weights**2).sum() / self.sample.d
            norm = np.sqrt(square) or np.inf
            cosines = {name: x / norm for name, x in distances(model, np.nan_to_num(a)).items()}
            rows.append(summary(model, a, B2) | {"distances": cosines})
        return rows
