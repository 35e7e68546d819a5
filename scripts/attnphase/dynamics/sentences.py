"""The sampled sentences that stand for the averages, in independent replicas.

Each replica solves the equations on its own, and their scatter is the sampling error. Arrays have
the replicas first and the sentences last: fields are (replicas, R, L, n).
"""

import numpy as np

from attnphase.model.arrays import Array, power
from attnphase.model.estimate import SCRAMBLES
from attnphase.theory.system import System

# Of a typical field, in the difference that gives the Hessian. It is wide enough for some
# sentences to straddle a jump of the gradient, such as a ReLU's.
NUDGE = 0.02


class SentenceSample:
    def __init__(self, system: System, n: int) -> None:
        self.system, self.n = system, n
        rules = [system.sentences(n, scramble) for scramble in range(SCRAMBLES)]
        u, y, xi, self.weights = map(np.stack, zip(*rules, strict=True))
        self.u, self.xi = (np.ascontiguousarray(x.swapaxes(1, 3)) for x in (u, xi))
        self.y = np.concatenate(y)
        self._labels = np.ascontiguousarray(np.moveaxis(self.y, 0, -1), float)

    def fields(self, a: Array, B2: Array | None = None) -> Array:
        """a u; with B², those of fresh sentences, a u + B ξ."""
        z = times(a, self.u)
        return z if B2 is None else z + times(np.stack([power(x, 0.5) for x in B2]), self.xi)

    def losses(self, z: Array) -> tuple[Array, Array]:
        """E loss for each replica, and g = ∇ loss."""
        lanes = np.ascontiguousarray(z.transpose(2, 1, 0, 3)).reshape(*z.shape[2:0:-1], -1)
        value, g = self.system.proximal.loss(self._labels, lanes)
        g = g.reshape(*lanes.shape[:2], SCRAMBLES, -1).transpose(2, 1, 0, 3)
        return self._mean(value), np.ascontiguousarray(g)

    def hessians(self, z: Array) -> Array:
        """∂g/∂z, of shape (replicas, R, L, R, L, n)."""
        step, shape = NUDGE * self.system.proximal.field, z.shape[1:3]
        nudges = step * np.eye(shape[0] * shape[1]).reshape(-1, *shape, 1)
        slopes = [self.losses(z + dz)[1] - self.losses(z - dz)[1] for dz in nudges]
        return np.stack(slopes, 1).reshape(SCRAMBLES, *shape, *shape, -1) / (2 * step)

    def test_errors(self, a: Array, B2: Array) -> Array:
        z = self.fields(a, B2).swapaxes(1, 3).reshape(len(self.y), self.system.L, -1)
        return self._mean(self.system.errors(self.y, z))

    def moment(self, first: Array, second: Array) -> Array:
        """E Σ_l first_l second_lᵀ."""
        weighted = first * self.weights[:, None, None].astype(first.dtype)
        return np.stack([x.dot(y.T).T for x, y in zip(flat(second), flat(weighted), strict=True)])

    def _mean(self, values: Array) -> Array:
        return (values.reshape(SCRAMBLES, -1) * self.weights).sum(1)


def flat(x: Array) -> Array:
    return x.reshape(*x.shape[:2], -1) if x.size else x.reshape(*x.shape[:2], np.prod(x.shape[2:]))


def times(matrices: Array, x: Array) -> Array:
    """Each replica's matrix on the second axis of x."""
    return (matrices.astype(x.dtype) @ flat(x)).reshape(*matrices.shape[:2], *x.shape[2:])
