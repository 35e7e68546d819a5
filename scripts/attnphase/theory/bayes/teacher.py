"""The teacher's prior: the law of a coordinate's entries e, given its index i.

    O = E ⟨e⟩ ⟨e⟩ᵀ,        with ⟨e⟩ the posterior mean after an observation Ô e + Ô^½ ζ

The variances do not enter, since a learner can divide them out.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from attnphase.model import coordinates
from attnphase.model.arrays import Array, power
from attnphase.model.base import Model, has
from attnphase.model.gaussian import sobol_rule
from attnphase.model.memory import remembered
from attnphase.model.random import Common, Quadrature
from attnphase.theory.bayes.mixture import Mixture, fitted

GROUPS = 24  # of coordinates, at most. Each is taken to have one law.
LOOKS = 32  # quantiles of the random numbers, at which two coordinates of one law agree
POINTS, NODES = 2**17, 2**12  # for the fit of all groups, and for the means over ζ


class Knowledge(NamedTuple):
    """After one observation of each coordinate."""

    overlap: Array
    V: Array  # I − O, with its own precision
    information: float  # the mutual information, in nats


class Teacher(NamedTuple):
    laws: list[Mixture]
    shares: Array
    groups: Array  # of each coordinate, or one for all
    resolution: float = 0.0  # of the fit: one of its points, over those that carry the entries

    @property
    def is_discrete(self) -> bool:
        return not any(law.covariances.any() for law in self.laws)

    def knowledge(self, O_hat: Array, scramble: int) -> Knowledge:
        K, components = len(O_hat), sum(len(law.shares) for law in self.laws)
        count = 2 * K if components == len(self.laws) else max(64, NODES >> components.bit_length())
        zeta, weights = _rule(K, 4 * count, scramble)
        overlap, V, information = np.zeros((K, K)), np.zeros((K, K)), 0.0
        for share, law in zip(self.shares, self.laws, strict=True):
            spread = power(O_hat @ law.covariances @ O_hat + O_hat, 0.5)
            b = np.hstack(list(O_hat @ law.means[..., None] + spread @ zeta))
            found, own = law.given(b, O_hat), share * np.kron(law.shares, weights)
            overlap, V = overlap + (found.mean * own) @ found.mean.T, V + found.covariance(own)
            within = np.linalg.slogdet(np.eye(K) + law.covariances @ O_hat)[1] / 2
            information += share * law.shares @ (within - np.log(law.shares))
            information += own @ (found.shares * np.log(found.shares + 1e-300)).sum(0)
        whole = power(overlap + V, -0.5)  # I, but for the error of the nodes
        return Knowledge(whole @ overlap @ whole, whole @ V @ whole, information)

    def posterior(self, b: Array, O_hat: Array) -> tuple[Array, Array]:
        """The mean of each coordinate's e, from its observation b (K, d), and their covariance."""
        means, V = np.empty_like(b), np.zeros_like(O_hat)
        for k, law in enumerate(self.laws):
            own = np.broadcast_to(self.groups == k, b.shape[1:])
            found = law.given(b[:, own], O_hat)
            means[:, own], V = found.mean, V + found.covariance(np.ones(1) / b.shape[1])
        return means, V

    @property
    def widest(self) -> float:
        return max(np.linalg.eigvalsh(law.covariances).max() for law in self.laws)


@remembered(8)
def teacher_of(model: Model, K: int) -> Teacher | None:
    """None if the entries are not random."""
    if not has(model, "coordinates"):
        normal = Mixture(np.ones(1), np.zeros((1, K)), np.eye(K)[None])
        return Teacher([normal], np.ones(1), np.zeros(1, int))
    d, rng = model._dim, np.random.default_rng(0)
    marks, sizes, means = np.zeros((3, d))
    for quantile in (0.002, *(np.arange(LOOKS) + 0.5) / LOOKS):
        e = coordinates.drawn(model, np.arange(d), d, Common(d, quantile))[1]
        marks, sizes, means = marks + rng.normal(size=K) @ e, sizes + (e * e).sum(0), means + e
    if np.allclose(sizes, (means**2).sum(0) / (LOOKS + 1), 1e-9, 0):
        return None
    distinct, groups = np.unique(marks, return_inverse=True)
    if len(distinct) > GROUPS:  # by their size, with an equal part of their number and their weight
        order = np.argsort(sizes, kind="stable")
        parts = np.cumsum(1 / d + sizes[order] / sizes.sum()) * (GROUPS / 2 - 1e-9)
        groups[order] = np.unique(parts.astype(int), return_inverse=True)[1]
    shares, laws, resolutions = np.bincount(groups) / d, [], []
    for own in (np.flatnonzero(groups == k) for k in range(len(shares))):
        i, n = (
            own[np.abs(sizes[own] - sizes[own].mean()).argmin()],
            POINTS >> len(shares).bit_length(),
        )
        random = Quadrature(n, coordinates.numbers(model), 0)
        e = coordinates.drawn(model, np.full(n, i), d, random)[1]
        law = fitted(e, random.weights)
        resolutions.append(1 / e.any(0).sum() if e.any() else 0.0)
        laws.append(law.times(np.eye(K) * np.sqrt(sizes[own].mean() / (sizes[i] + 1e-300))))
    white = np.linalg.inv(np.linalg.cholesky(np.tensordot(shares, [x.second for x in laws], 1)))
    return Teacher([x.times(white) for x in laws], shares, groups, float(shares @ resolutions))


@lru_cache(maxsize=64)
def _rule(K: int, count: int, scramble: int) -> tuple[Array, Array]:
    """With the first two moments exact."""
    x, weights = sobol_rule(K, 1 << (count // 2 - 1).bit_length(), scramble)
    x = np.linalg.solve(np.linalg.cholesky((x * weights) @ x.T), x)
    return np.hstack([x, -x]), np.tile(weights / 2, 2)
