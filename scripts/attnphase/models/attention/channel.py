"""What a label of the family shows of u.

T gives the teacher's scores β* σ² u uᵀ + √Δ ζ, up to a constant in each row. Here y is those
scores, less the mean of each row. Without noise, at rank one and with no mask, that gives u up to
its sign.
"""

from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.fresh import Fresh
from attnphase.model.gaussian import sobol_rule
from attnphase.models.attention.forms import SOFTMAX
from attnphase.models.attention.model import Family
from attnphase.theory.bayes.channel import Channel, Weighted, widening

FITS = 4  # steps of Gauss and Newton toward the likeliest u


class ScoreChannel(Channel):
    positions, law_of_u = True, None
    model: Family

    def __init__(self, model: Family) -> None:
        self.model, self.L, self.noise = model, model.L, model.score_noise
        self.directions = model.directions[: model.teacher_rank]
        self.free = list(range(self.K)) if self.noise else []
        self.strength = model.teacher_sharpness * model.sigma**2
        self.mask = np.tri(self.L) if model.causal else np.ones((self.L, self.L))
        self.is_plain = self.K == 1 and not model.causal

    @cached_property
    def left_out(self) -> str:
        model = self.model
        if len(model.spectrum.values) > 1 or model.token_correlation:
            return "the line takes tokens with independent entries"
        if not model.teacher.is_softmax:
            return "the line takes a teacher with the softmax"
        if model.omega == 1:
            return "at omega = 1 the labels do not depend on the teacher's weights"
        if not (self.is_plain or self.noise):
            return "a mask, or a teacher of higher rank, needs some score_noise"
        return ""

    def sentences(self, count: int, scramble: int) -> Fresh:
        size = self.L * self.K
        x, weights = sobol_rule(2 * size + self.model.noise_dim, count, scramble)
        u, xi = x[: 2 * size].reshape(2, self.L, self.K, count)
        y = self._centred(self._scores(u, x[2 * size :]))
        return Fresh(u.transpose(2, 0, 1), y.transpose(2, 0, 1), xi.transpose(2, 0, 1), weights)

    def seen(self, labels: Array) -> Array:
        softmax = (labels - self.model.omega * self.model.A).clip(1e-300)
        return self._centred(np.log(softmax).transpose(1, 2, 0)).transpose(2, 0, 1)

    def explain(self, y: Array, u: Array) -> Weighted:
        if not self.noise:
            both = np.multiply.outer(self._factor(y).T, [1, -1]).swapaxes(1, 2)
            found = np.broadcast_to(both[:, None, ..., None], (self.L, 1, 2, *u.shape[3:]))
            return Weighted(found, np.zeros(found.shape[2:]))
        if not self.is_plain:
            gap = self._centred(self._scores(u)) - y.transpose(1, 2, 0)[:, :, None, :, None]
            return Weighted(u, -(gap**2).sum((0, 1)) / (2 * self.noise))
        x = u[:, 0]  # ‖y − β u cᵀ‖² without its L × L terms, where c is u less its mean
        square, fit = (
            (x * x).sum(0),
            ((y @ x.transpose(1, 2, 0, 3)).transpose(2, 0, 1, 3) * x).sum(0),
        )
        size = square * (square - x.sum(0) ** 2 / self.L)
        return Weighted(u, self.strength / self.noise * (fit - self.strength * size / 2))

    def errors(self, y: Array, u: Array) -> Array:
        """(σ²/L) ‖T − E T‖²."""
        model, shape = self.model, (self.model.noise_dim, u.shape[2], u.shape[3] // 2)
        noise = np.random.default_rng(0).standard_normal(shape)
        scores = y.transpose(1, 2, 0), self._scores(u, np.concatenate([noise, -noise], -1))
        T, each = (SOFTMAX.linearise(x, model.causal, np)[0] for x in scores)
        return (
            ((1 - model.omega) * model.sigma) ** 2 / self.L * ((T - each.mean(-1)) ** 2).sum((0, 1))
        )

    def proposals(self, y: Array, omega: Array, V: Array, eta: Array) -> Weighted:
        """The belief, and the belief times a Gaussian around each of the likelihood's two peaks."""
        if not (self.noise and self.is_plain):
            return super().proposals(y, omega, V, eta)
        (pull, precision), (omega, (v,)) = self._peak(y), self.around(omega, V)
        values, turn = np.linalg.eigh(precision)
        sizes = np.stack([0 * values, values, values]).clip(0) + 1 / v  # (sets, n, L)
        pulls = np.multiply.outer([0, 1, -1], pull) + omega[:, 0].T / v
        means = (pulls[:, :, None] @ turn)[:, :, 0] / sizes
        widths = widening(self.L) / np.sqrt(sizes)
        # (sets, n, L, M), along the eigenvectors of the precision.
        x = means[..., None] + widths[..., None] * eta[:, 0].swapaxes(0, 1)
        logs = np.stack(
            [
                -(((x - mean[..., None]) / width[..., None]) ** 2).sum(2) / 2
                - np.log(width).sum(1)[:, None]
                for mean, width in zip(means, widths, strict=True)
            ]
        )
        top = logs.max(0)
        u = np.ascontiguousarray((turn @ x).transpose(2, 0, 1, 3))
        return Weighted(u[:, None], -top - np.log(np.exp(logs - top).sum(0)))

    def _scores(self, u: Array, noise: Array | None = None) -> Array:
        scores = self.strength * np.einsum("lk...,jk...->lj...", u, u)
        if not self.noise or noise is None:
            return scores
        return scores + self.noise**0.5 * noise.reshape(scores.shape)

    def _centred(self, scores: Array) -> Array:
        mask = self.mask.reshape(self.L, self.L, *[1] * (scores.ndim - 2))
        return mask * (scores - (mask * scores).sum(1, keepdims=True) / mask.sum(1, keepdims=True))

    def _factor(self, y: Array) -> Array:
        """u (n, L) with y = β u cᵀ. Centred on both sides, y is β c cᵀ."""
        both = y - y.mean(1, keepdims=True)
        values, vectors = np.linalg.eigh(both + both.mT)
        size = np.sqrt(values[:, -1:].clip(0) / (2 * self.strength))  # ‖c‖
        damping = self.noise / self.strength + 1e-300  # the prior holds a u that noise has hidden
        return (y @ vectors[..., -1:])[..., 0] * size / (self.strength * size**2 + damping)

    def _peak(self, y: Array) -> tuple[Array, Array]:
        """b and Λ, with log P(y | u) ≈ bᵀu − uᵀΛu/2 near one peak."""
        u, eye = self._factor(y)[..., None], np.eye(self.L)
        gain, C = self.strength / self.noise, eye - 1 / self.L
        for _ in range(FITS):
            c = C @ u
            rest = y - self.strength * u * c.mT
            precision = gain * self.strength * (c.mT @ c * eye + u.mT @ u * C + u * c.mT + c * u.mT)
            pull = gain * (rest @ c + rest.mT @ u) + precision @ u
            u = np.linalg.solve(precision + eye, pull)
        return pull[..., 0], precision
