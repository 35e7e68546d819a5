"""E‖y − f(x)‖²/(d L) at finite d. With Δ = T − S, the error of a sentence is ‖Δ x − S p‖².

Gaussian tokens need no test set. Split G into its part in the k-dimensional span of the weights,
and the rest. Attention depends on the first alone, and the rest enters by its second moments. That
leaves a Gaussian integral in L k dimensions. Other tokens are sampled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array, sentences_at_once, times
from attnphase.model.estimate import Estimate
from attnphase.model.geometry import rooted
from attnphase.models.attention.model import Family
from attnphase.models.attention.source import gram
from attnphase.models.attention.training.data import Sentences

TEST_SENTENCES = 2**14  # their mean has a standard error of about 1%


@dataclass(frozen=True)
class TestSet:
    """All that the error needs of some sentences, each with its weight."""

    fields: Array  # x [Q*, Q]/√d, (L, columns, n)
    xx: Array  # x xᵀ/d, (L, L, n)
    xp: Array  # x pᵀ/d, (L, L, n)
    noise: Array  # ζ, (L², n), or empty
    weights: Array


def student_errors(
    data: Sentences, models: Sequence[Family], Qs: Sequence[Array]
) -> list[Estimate]:
    """The test error of f(x) = S((x + p) Q/√d)(x + p), for each model with its Q, (d, R)."""

    def errors(k: int, test: TestSet) -> Array:
        r_star = data.Q_star.shape[1]
        S = models[k].S(test.fields[:, r_star:] + (data.p @ Qs[k] / np.sqrt(data.d))[..., None])
        gap = models[k].T(test.fields[:, :r_star], test.noise) - S
        positional = (data.p @ data.p.T / data.d) @ S - 2 * times(gap, test.xp)
        return _per_token(gap * times(gap, test.xx) + S * positional)

    if not data.source.is_gaussian:
        return [Estimate.of(errors(k, test)) for k, test in _sampled(data, Qs)]
    found = []
    for k, Q in enumerate(Qs):
        fine, coarse = (
            sum(float(errors(k, test) @ test.weights) for test in _integrated(data, Q, is_coarse))
            for is_coarse in (False, True)
        )
        found.append(Estimate(fine, abs(fine - coarse)))
    return found


def linear_errors(data: Sentences, models: Sequence[Family], Ws: Sequence[Array]) -> list[float]:
    """The test error of f(x) = W x, for each model with its W."""
    errors, none = [0.0] * len(Ws), np.empty((data.d, 0))
    sampled = (test for _, test in _sampled(data, [none]))
    for test in _integrated(data, none, False) if data.source.is_gaussian else sampled:
        for k, (model, W) in enumerate(zip(models, Ws, strict=True)):
            gap = model.T(test.fields, test.noise) - W[..., None]
            errors[k] += float(_per_token(gap * times(gap, test.xx)) @ test.weights)
    return errors


def span(data: Sentences, Q: Array) -> tuple[Array, Array]:
    """The QR decomposition of Σ^½ [Q*, Q]/√d. Gaussian fields are Rᵀ times standard normals."""
    columns = np.column_stack([data.Q_star, Q]) / np.sqrt(data.d)
    return np.linalg.qr(rooted(columns.T, data.source.root).T)


def _integrated(data: Sentences, Q: Array, coarse: bool) -> Iterator[TestSet]:
    model, d = data.source.model, data.d
    basis, R = span(data, Q)
    sizes, r_star = np.linalg.norm(R, axis=0), data.Q_star.shape[1]
    sizes[:r_star] *= model.teacher_scale
    inside = rooted(basis.T, data.source.root)
    along = inside @ inside.T
    rest = model.sigma**2 * (d - np.trace(along)) * model.geometry.C[..., None]
    for x, noise, weights in model.rules(len(R), model.sigma * sizes.max(), coarse):
        xx = times(x, (along @ x).swapaxes(0, 1)) + rest
        yield TestSet(R.T @ x, xx / d, data.p @ inside.T @ x / d, noise, weights)


def _sampled(data: Sentences, Qs: Sequence[Array]) -> Iterator[tuple[int, TestSet]]:
    """One set of fresh sentences serves all the students."""
    d, L, rng = data.d, data.L, np.random.default_rng([*data.entropy, 8])
    n = min(TEST_SENTENCES, 2 * sentences_at_once(L))
    probes = data.source.unturned(np.column_stack([data.p.T / np.sqrt(d), data.Q_star, *Qs]))
    fields, xx = np.empty((L, n, probes.shape[1]), np.float32), np.empty((L, L, n))
    for block, x in data.source.blocks(rng, n):
        fields[:, block] = x @ probes
        xx[..., block] = gram(x)
    noise = rng.standard_normal((data.source.model.noise_dim, n))
    ends = np.cumsum([L, data.Q_star.shape[1], *(Q.shape[1] for Q in Qs)])
    xp, u, *students = np.split(fields.transpose(0, 2, 1) / np.sqrt(d), ends[:-1], axis=1)
    for k, z in enumerate(students):
        yield k, TestSet(np.concatenate([u, z], axis=1), xx, xp, noise, np.full(n, 1 / n))


def _per_token(terms: Array) -> Array:
    return terms.sum((0, 1)) / len(terms)
