"""A law as a mixture of Gaussians, whose posterior under a Gaussian observation has a closed form.

A component may have no variance, so sparse and binary laws are exact.
"""

from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array

MOST_ATOMS = 16  # of one entry. With more, it counts as continuous.
COMPONENTS, ROUNDS, FITTED = 8, 80, 2**13  # in expectation–maximisation, and its points
GAIN = 3e-3  # in nats for each dimension, below which one Gaussian will do


class Conditioned(NamedTuple):
    """For each component: its probability (C, n), its mean (C, D, n) and its covariance."""

    shares: Array
    means: Array
    covariances: Array

    @property
    def mean(self) -> Array:
        return (self.shares[:, None] * self.means).sum(0)

    def covariance(self, weights: Array) -> Array:
        """Summed over the observations with these weights."""
        gap, own = self.means - self.mean, self.shares * weights
        return ((gap * own[:, None]) @ gap.mT + own.sum(1)[:, None, None] * self.covariances).sum(0)


class Mixture(NamedTuple):
    shares: Array  # (C,)
    means: Array  # (C, D)
    covariances: Array  # (C, D, D)

    @property
    def second(self) -> Array:
        return np.einsum("c,cab->ab", self.shares, self.covariances + _outer(self.means))

    def times(self, matrix: Array) -> "Mixture":
        return Mixture(self.shares, self.means @ matrix.T, matrix @ self.covariances @ matrix.T)

    def given(self, b: Array, precision: Array) -> Conditioned:
        """Under the likelihood exp(bᵀx − ½ xᵀ precision x), for each column of b."""
        gain = np.eye(len(b)) + self.covariances @ precision
        M, mu = np.linalg.solve(gain, self.covariances), self.means[..., None]
        shift = M @ (rest := b - precision @ mu)
        logs = ((rest * shift + mu * (b + rest)).sum(1) - np.linalg.slogdet(gain)[1][:, None]) / 2
        shares = self.shares[:, None] * np.exp(logs - logs.max(0))
        return Conditioned(shares / shares.sum(0), mu + shift, (M + M.mT) / 2)


def fitted(x: Array, weights: Array) -> Mixture:
    """To points (D, n). A value that many share is an atom, and each pattern of atoms is fitted."""
    marks = np.zeros(x.shape, int)
    for mark, row in zip(marks, x, strict=True):
        _, own, counts = np.unique(row, return_inverse=True, return_counts=True)
        if (is_atom := counts > 2).sum() <= MOST_ATOMS:
            mark[:] = np.where(is_atom[own], 1 + own, 0)
    patterns, parts = np.unique(marks, axis=1, return_inverse=True), []
    for k, pattern in enumerate(patterns[0].T):
        own = patterns[1] == k
        parts.append(_continuous(x[:, own], weights[own], pattern == 0))
    return Mixture(*map(np.concatenate, zip(*parts, strict=True)))


def _continuous(x: Array, weights: Array, is_free: Array) -> Mixture:
    """One Gaussian, or several if they are clearly better. Its shares sum to the weights'."""
    one = _estimated(x, weights[None], is_free)
    if not is_free.any() or x.shape[1] < 64 * COMPONENTS:
        return one
    few, own = x[:, :FITTED], weights[:FITTED] / weights[:FITTED].sum()
    rng, count = np.random.default_rng(0), COMPONENTS + int(is_free.sum())
    centres = few[:, rng.choice(len(own), count, False, own)].T
    found = Mixture(np.ones(count), centres, np.repeat(one.covariances, count, 0))
    for _ in range(ROUNDS):
        shares = _densities(found, few, is_free)
        found = _estimated(few, own * shares / shares.sum(0), is_free)
    # On all the points, so that a fit to the noise of the first gains nothing.
    first, second = (_densities(each, x, is_free) for each in (one, found))
    gain = np.average(np.log(second.sum(0) / first[0] * weights.sum()), weights=weights)
    if gain < GAIN * is_free.sum():
        return one
    return _estimated(x, weights * second / second.sum(0), is_free)


def _estimated(x: Array, weights: Array, is_free: Array) -> Mixture:
    """From the weight (C, n) that each component gives each point."""
    shares = weights.sum(1) + 1e-300
    means = weights @ x.T / shares[:, None]
    gap = (x - means[..., None]) * is_free[:, None]
    return Mixture(shares, means, (gap * weights[:, None]) @ gap.mT / shares[:, None, None])


def _densities(mixture: Mixture, x: Array, is_free: Array) -> Array:
    """Each component's, times its share, up to a constant."""
    floor = np.diag(np.where(is_free, 1e-6 * x.var(1), 1))
    root = np.linalg.cholesky(mixture.covariances + floor)
    white = np.linalg.inv(root) @ (x - mixture.means[..., None])
    sizes = mixture.shares / np.diagonal(root, 0, 1, 2).prod(1)
    return sizes[:, None] * np.exp(-(white * white).sum(1) / 2) + 1e-300


def _outer(x: Array) -> Array:
    return x[:, :, None] * x[:, None]
