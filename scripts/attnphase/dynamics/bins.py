"""The spectrum, as the theory of descent follows it. A coordinate's row of W, times √v, is

    ω = m e + noise

m is linear in e, and has the fine bins of the static theory. The noise costs far more, and is
followed only at the nodes of a Gauss rule in log v.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from attnphase.model.arrays import Array
from attnphase.model.coordinates import Moments
from attnphase.theory.system import Start

MOST_NODES = 20


class Bins:
    """m has the shape (replicas, bins, R, K), and the noise's variance (replicas, nodes, R, R)."""

    def __init__(self, moments: Moments) -> None:
        self.second = moments.shares[:, None, None] * moments.second
        self.of_m, self.top = moments.v_of_entries[:, None, None], float(moments.v.max())
        self.v, self.shares = _gauss_rule(moments.v, moments.shares)

    def of_start(self, start: Start) -> tuple[Array, Array]:
        """m, and a root of the noise's covariance."""
        v = self.v[:, None, None]
        if start.minimum is None:
            return np.tile(start.a, (len(self.second), 1, 1)), np.sqrt(v) * start.noise
        return start.minimum(self.of_m)[0], start.minimum(v)[1]

    def a(self, m: Array) -> Array:
        return (m @ self.second).sum(1)

    def rest(self, m: Array) -> Array:
        """The part of m that lies outside the directions."""
        return m - self.a(m)[:, None]

    def covariance(self, first: Array, second: Array) -> Array:
        """Over the coordinates, of first e with second e."""
        return (first @ self.second @ second.mT).sum(1)

    def mean(self, values: Array) -> Array:
        """Over the nodes."""
        return values[:, 0] if len(self.v) == 1 else np.tensordot(self.shares, values, (0, 1))

    def gram(self, m: Array, noise: Array) -> Array:
        return self.covariance(m / self.of_m, m) + self.mean(noise / self.v[:, None, None])


def _gauss_rule(v: Array, shares: Array) -> tuple[Array, Array]:
    """By Golub and Welsch's method. It is tilted toward large v, which carry most of a field."""
    x, mean = np.log(v), shares @ v
    count = min(MOST_NODES, 3 + int(np.ptp(x)))
    if len(v) <= count:
        return v, shares
    root = np.sqrt(shares * (1 + v / mean))
    basis = np.linalg.qr(root[:, None] * chebvander(2 * (x - x.min()) / np.ptp(x) - 1, count - 1))[
        0
    ]
    nodes, vectors = np.linalg.eigh(basis.T * x @ basis)
    return np.exp(nodes), (root @ basis @ vectors) ** 2 / (1 + np.exp(nodes) / mean)
