"""The inner problem for any number of tokens and any rank.

The loops work in preallocated arrays: at these sizes allocation would cost more than arithmetic.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.compiled import compiled, inlined


@inlined
def _copy(L: int, r: int, source: Array, target: Array) -> None:
    for l in range(L):
        for a in range(r):
            target[l, a] = source[l, a]


@inlined
def _value(
    L: int, r: int, z: Array, mu: Array, T: Array, W: Array, sigma2: float, S: Array
) -> float:
    """½ Σ_l (z_l − μ_l)ᵀ W (z_l − μ_l) + (σ²/2) ‖S(z) − T‖². Leaves S(z) in S."""
    total = 0.0
    for l in range(L):
        top, norm = -1e300, 0.0
        for k in range(L):
            score = 0.0
            for a in range(r):
                score += z[l, a] * z[k, a]
            S[l, k] = score
            top = max(top, score)
        for k in range(L):
            S[l, k] = 1.0 if S[l, k] == top else math.exp(S[l, k] - top)
            norm += S[l, k]
        norm = 1.0 / norm
        for k in range(L):
            S[l, k] *= norm
            total += sigma2 * (S[l, k] - T[l, k]) ** 2
        for a in range(r):
            for b in range(r):
                total += (z[l, a] - mu[l, a]) * W[a, b] * (z[l, b] - mu[l, b])
    return 0.5 * total


@inlined
def _derivatives(
    L: int,
    r: int,
    z: Array,
    T: Array,
    sigma2: float,
    S: Array,
    grad: Array,
    hess: Array,
    work: Array,
) -> None:
    """Gradient and Hessian of (σ²/2) ‖S(z) − T‖² in the flattened z, given S = S(z).

    In the scores of row l the gradient is g = J R, with J = diag(S_l) − S_l S_lᵀ and
    R = σ² (S_l − T_l), and the Hessian is h = σ² J² + diag(g) − g S_lᵀ − S_l gᵀ.
    `work` holds g in its last row and h z in the others.
    """
    for i in range(L * r):
        grad[i] = 0.0
        for j in range(L * r):
            hess[i, j] = 0.0
    for l in range(L):
        mean, square = 0.0, 0.0
        for k in range(L):
            mean += S[l, k] * (S[l, k] - T[l, k])
            square += S[l, k] ** 2
        for k in range(L):
            work[r, k] = sigma2 * S[l, k] * (S[l, k] - T[l, k] - mean)
            for a in range(r):
                work[a, k] = 0.0
        for k in range(L):
            s, g = S[l, k], work[r, k]
            for j in range(L):
                h = sigma2 * s * S[l, j] * (square - s - S[l, j]) - g * S[l, j] - s * work[r, j]
                if j == k:
                    h += sigma2 * s * s + g
                for a in range(r):
                    work[a, k] += h * z[j, a]
                    for b in range(r):
                        hess[k * r + a, j * r + b] += h * z[l, a] * z[l, b]
            for a in range(r):
                grad[l * r + a] += g * z[k, a]
                grad[k * r + a] += g * z[l, a]
                for b in range(r):
                    cross = z[l, a] * work[b, k] + (g if a == b else 0.0)
                    hess[k * r + a, l * r + b] += cross
                    hess[l * r + b, k * r + a] += cross
                    hess[l * r + a, l * r + b] += z[k, a] * work[b, k]


@inlined
def _newton_step(n: int, hess: Array, grad: Array, shift: float, C: Array, step: Array) -> bool:
    """step = −(hess + shift I)⁻¹ grad by Cholesky; False if that is not positive definite."""
    for i in range(n):
        for j in range(i + 1):
            s = hess[i, j] + (shift if i == j else 0.0)
            for k in range(j):
                s -= C[i, k] * C[j, k]
            if i > j:
                C[i, j] = s * C[j, j]
            elif s > 0.0:
                C[i, i] = 1.0 / math.sqrt(s)
            else:
                return False
    for i in range(n):
        s = -grad[i]
        for k in range(i):
            s -= C[i, k] * step[k]
        step[i] = s * C[i, i]
    for i in range(n - 1, -1, -1):
        s = step[i]
        for k in range(i + 1, n):
            s -= C[k, i] * step[k]
        step[i] = s * C[i, i]
    return True


@inlined
def _minimise(
    L: int, r: int, mu: Array, T: Array, W: Array, sigma2: float, first: Array, kicks: Array
) -> tuple[Array, Array, Array]:
    """Damped Newton from each start in turn."""
    count, n = len(mu), L * r
    best, M, split = np.full_like(mu, 1e9), np.full(count, 1e300), np.zeros(count, np.bool_)
    z, trial, S, work = np.empty((L, r)), np.empty((L, r)), np.empty((L, L)), np.empty((r + 1, L))
    grad, step, hess, C = np.empty(n), np.empty(n), np.empty((n, n)), np.empty((n, n))
    floor = 0.1 * np.diag(W).min()
    for i in range(count):
        mu_i, T_i = mu[i], T[i]
        for start in range(1 + r * kicks.shape[1]):
            for l in range(L):
                for a in range(r):
                    z[l, a] = first[i, l, a]
                if start > 0:
                    kick, column = divmod(start - 1, r)
                    z[l, column] = kicks[i, kick, l]
            value, apart = _value(L, r, z, mu_i, T_i, W, sigma2, S), 1.0
            for _ in range(100):
                _derivatives(L, r, z, T_i, sigma2, S, grad, hess, work)
                for l in range(L):
                    for a in range(r):
                        for b in range(r):
                            grad[l * r + a] += W[a, b] * (z[l, b] - mu_i[l, b])
                            hess[l * r + a, l * r + b] += W[a, b]
                shift = 0.0
                while not _newton_step(n, hess, grad, shift, C, step) and shift < 1e6:
                    shift = max(floor, 3.0 * shift)
                size, norm, slope, apart = 0.0, 0.0, 0.0, 0.0
                for l in range(L):
                    for a in range(r):
                        size += step[l * r + a] ** 2
                        norm += z[l, a] ** 2
                        slope += step[l * r + a] * grad[l * r + a]
                        trial[l, a] = z[l, a] + step[l * r + a]
                        apart += (trial[l, a] - best[i, l, a]) ** 2
                if shift == 0.0 and size < 0.01 and apart < 4e-4:
                    apart = 0.0  # bound for the minimum that is known already
                    break
                if shift == 0.0 and size < 1e-8 * norm + 1e-30:
                    _copy(L, r, trial, z)
                    value += 0.5 * slope
                    break
                length = 1.0 if size < 0.25 else 0.5 / math.sqrt(size)
                for _ in range(30):
                    for l in range(L):
                        for a in range(r):
                            trial[l, a] = z[l, a] + length * step[l * r + a]
                    new = _value(L, r, trial, mu_i, T_i, W, sigma2, S)
                    if new <= value:
                        break
                    length *= 0.4
                else:
                    break
                _copy(L, r, trial, z)
                value = new
            if apart > 1e-6:
                split[i] = start > 0
                if value < M[i]:
                    M[i] = value
                    _copy(L, r, z, best[i])
    return best, M, split


@cache
def minimise_matrix(L: int, r: int) -> Callable[..., tuple[Array, Array, Array]]:
    """See `inner.minimise`. Compiled for each shape, so that the short loops unroll."""

    def kernel(
        mu: Array, T: Array, W: Array, sigma2: float, first: Array, kicks: Array
    ) -> tuple[Array, Array, Array]:
        return _minimise(L, r, mu, T, W, sigma2, first, kicks)

    # A cache file for each shape: jobs that compile side by side would race on a shared index.
    kernel.__qualname__ = f"minimise_{L}x{r}"
    return compiled(kernel)


@compiled
def loss_derivatives(z: Array, T: Array, sigma2: float) -> tuple[Array, Array, Array]:
    """ℓ = (σ²/2) ‖S(z) − T‖² at each node, with its gradient and Hessian in the flattened z."""
    count, L, r = z.shape
    n = L * r
    value, grad, hess = np.empty(count), np.empty((count, n)), np.empty((count, n, n))
    S, work, zero = np.empty((L, L)), np.empty((r + 1, L)), np.zeros((r, r))
    for i in range(count):
        value[i] = _value(L, r, z[i], z[i], T[i], zero, sigma2, S)
        _derivatives(L, r, z[i], T[i], sigma2, S, grad[i], hess[i], work)
    return value, grad, hess
