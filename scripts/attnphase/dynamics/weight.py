"""One weight of the student, as a linear function of its start and of the noise ζ.

    its gradient at step t  =  λ w(t) + v (Σ_{s ≤ t} Γ(t, s) w(s) + ζ(t))

Here w includes the factor √v of its coordinate, and has a value at each node v of the spectrum.
It is held as its coefficients on its sources, of shape (replicas, nodes, size, sources). Those
are the start, and each change ζ(s) − ζ(s − 1), which ζ itself would lose to rounding near rest.
The covariance of w is then a product of matrices, and R(t, s) a difference of two coefficients.
"""

import numpy as np

from attnphase.dynamics.bins import Bins
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES

# White noise on ζ, as a share of the variance of its last change. The covariance of the sources is
# summed in single precision, and would otherwise not stay positive.
JITTER = 1e-5


class Weight:
    def __init__(self, size: int, most_steps: int, bins: Bins) -> None:
        sources = size * (most_steps + 1)
        self.size, self.shape, self.known = size, (SCRAMBLES, len(bins.v), size, sources), size
        self.bins, self.v = bins, bins.v[:, None, None]
        self.past = np.zeros((*self.shape[:2], sources, sources))  # the w of each step
        self.Z = np.zeros((SCRAMBLES, sources, sources))  # the covariance of the sources
        self.Z[:, :size, :size] = np.eye(size)
        self.jitter = np.zeros((SCRAMBLES, size, size))  # of the last ζ

    def start(self, noise: Array) -> Array:
        w = np.zeros(self.shape)
        w[..., : self.size] = noise
        return w

    def covariance(self, first: Array, second: Array) -> Array:
        return self.bins.mean(self.covariances(first, second))

    def covariances(self, first: Array, second: Array) -> Array:
        """At each node."""
        k = self.known
        left = first[..., :k].reshape(SCRAMBLES, -1, k) @ self.Z[:, :k, :k]
        return left.reshape(*first.shape[:3], k) @ second[..., :k].mT

    def norm(self, w: Array) -> Array:
        """The root mean square, for each replica."""
        return np.sqrt(np.abs(np.einsum("saa->s", self.covariance(w, w))))

    def response(self, w: Array) -> Array:
        """R(t, s) for the steps so far."""
        k, size = self.known, self.size
        return self.bins.mean(w[..., size:k] - w[..., 2 * size : k + size])

    def visit(self, w: Array) -> Array:
        """Make w the next step, and give all steps so far."""
        self.past[:, :, self.known - self.size : self.known] = w
        return self.past[:, :, : self.known]

    def force(self, Gamma: Array, noise: Array) -> Array:
        """v (Σ Γ w + ζ), given Γ(t, s) and the covariance of ζ's new change with each.

        Both have the shape (replicas, size, steps × size).
        """
        k, size = self.known, self.size
        new = slice(k, k + size)
        self.Z[:, new, size : k + size] = noise
        self.Z[:, size : k + size, new] = noise.mT
        self.Z[:, new, new] = (noise[..., -size:] + noise[..., -size:].mT) / 2  # despite rounding
        variance = np.trace(noise[..., -size:], axis1=1, axis2=2)[:, None, None]
        before, self.jitter = self.jitter, JITTER * variance * np.eye(size)
        self.Z[:, new, new] += self.jitter + before
        self.Z[:, new, k - size : k] -= before
        self.Z[:, k - size : k, new] -= before
        force = np.zeros(self.shape)
        force[..., :k] = Gamma[:, None] @ self.past[..., :k, :k]
        force[..., size : k + size] += np.tile(np.eye(size), k // size)
        self.known += size
        return self.v * force
