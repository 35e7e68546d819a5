"""E‖y − f(x)‖²/(d L) at finite d. With Δ = T − S, the error of a sentence is ‖Δ x − S p‖².

Gaussian tokens need no test set. Split G into its part in the k-dimensional span of the weights,
and the rest. Attention depends on the first alone, and the rest enters by its second moments. That
leaves a Gaussian integral in L k dimensions. Other tokens are sampled.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.data import Sentences
from attnphase.model.gaussian import smooth_rule
from attnphase.model.source import rooted
from attnphase.model.task import Task

TEST_SENTENCES = 2**14  # their mean has a standard error of about 1%


@dataclass(frozen=True)
class TestSet:
    """All that the error needs of some sentences, each with its weight."""

    fields: Array  # x [Q*, Q]/√d, (L, columns, n)
    xx: Array  # x xᵀ/d, (L, L, n)
    xp: Array  # x pᵀ/d, (L, L, n)
    weights: Array


def student_errors(data: Sentences, tasks: list[Task], Qs: list[Array]) -> list[float]:
    """The test error of f(x) = S((x + p) Q/√d)(x + p), for each task with its Q of shape (d, R)."""
    r_star, errors = data.Q_star.shape[1], []
    for task, Q, test in zip(tasks, Qs, _test_sets(data, Qs), strict=True):
        S = task.S(test.fields[:, r_star:] + (data.p @ Q / np.sqrt(data.d))[..., None])
        gap = task.T(test.fields[:, :r_star]) - S
        positional = (data.p @ data.p.T / data.d) @ S - 2 * _times(gap, test.xp)
        errors.append(_mean(gap * _times(gap, test.xx) + S * positional, test))
    return errors


def linear_errors(data: Sentences, tasks: list[Task], Ws: list[Array]) -> list[float]:
    """The test error of f(x) = W x, for each task with its W."""
    (test,) = _test_sets(data, [np.empty((data.d, 0))])
    gaps = [task.T(test.fields) - W[..., None] for task, W in zip(tasks, Ws, strict=True)]
    return [_mean(gap * _times(gap, test.xx), test) for gap in gaps]


def span(data: Sentences, Q: Array) -> tuple[Array, Array]:
    """The QR decomposition of Σ^½ [Q*, Q]/√d. Gaussian fields are Rᵀ times standard normals."""
    columns = np.column_stack([data.Q_star, Q]) / np.sqrt(data.d)
    return np.linalg.qr(rooted(columns.T, data.source.root).T)


def _test_sets(data: Sentences, Qs: list[Array]) -> Iterator[TestSet]:
    return (_integrated(data, Q) for Q in Qs) if data.source.is_gaussian else _sampled(data, Qs)


def _integrated(data: Sentences, Q: Array) -> TestSet:
    task, d = data.source.task, data.d
    basis, R = span(data, Q)
    sizes, r_star = np.linalg.norm(R, axis=0), data.Q_star.shape[1]
    sizes[:r_star] *= task.teacher_scale
    nodes, weights = smooth_rule(task.L * len(R), task.sigma * sizes.max())
    x = task.sigma * task.correlate(nodes.reshape(task.L, len(R), -1))
    inside = rooted(basis.T, data.source.root)
    along = inside @ inside.T
    rest = task.sigma**2 * (d - np.trace(along)) * task.C[..., None]
    xx = np.einsum("lan,kan->lkn", x, along @ x) + rest
    return TestSet(R.T @ x, xx / d, data.p @ inside.T @ x / d, weights)


def _sampled(data: Sentences, Qs: list[Array]) -> Iterator[TestSet]:
    """One set of fresh sentences serves all the students."""
    d, L, n = data.d, data.L, TEST_SENTENCES
    probes = data.source.unturned(np.column_stack([data.p.T / np.sqrt(d), data.Q_star, *Qs]))
    fields, xx = np.empty((L, n, probes.shape[1]), np.float32), np.empty((L, L, n))
    for block, x in data.source.blocks(np.random.default_rng([*data.entropy, 8]), n):
        fields[:, block] = x @ probes
        xx[..., block] = np.vecdot(x[:, None], x[None, :]) / d
    ends = np.cumsum([L, data.Q_star.shape[1], *(Q.shape[1] for Q in Qs)])
    xp, u, *students = np.split(fields.transpose(0, 2, 1) / np.sqrt(d), ends[:-1], axis=1)
    for z in students:
        yield TestSet(np.concatenate([u, z], axis=1), xx, xp, np.full(n, 1 / n))


def _times(first: Array, second: Array) -> Array:
    return np.einsum("lkn,kjn->ljn", first, second)


def _mean(terms: Array, test: TestSet) -> float:
    return float(terms.sum((0, 1)) @ test.weights) / len(terms)
