"""The inner problem for two tokens at rank one, in closed scalar form.

With s₁ = S₁₁ = logistic(z₁(z₁ − z₂)) and s₂ = S₂₂ = logistic(z₂(z₂ − z₁)), the objective is
(W/2) ‖z − μ‖² + σ² [(s₁ − T₁₁)² + (s₂ − T₂₂)²].
"""

import math

import numpy as np
from numba import njit

from attnphase.model.task import Array


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _logistic(x: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-x, 300.0)))


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _descend(
    x: float, y: float, mx: float, my: float, t1: float, t2: float, w: float, kx: float, ky: float
) -> tuple[float, float, float]:
    """Damped Newton from (x, y) on the objective over σ², with w = W/σ².

    Gives up, with an infinite value, on coming close to the known minimum (kx, ky).
    """
    s1, s2 = _logistic(x * (x - y)), _logistic(y * (y - x))
    value = 0.5 * w * ((x - mx) ** 2 + (y - my) ** 2) + (s1 - t1) ** 2 + (s2 - t2) ** 2
    for _ in range(100):
        d1, d2 = s1 * (1 - s1), s2 * (1 - s2)
        g1, g2 = 2 * (s1 - t1) * d1, 2 * (s2 - t2) * d2
        h1, h2 = 2 * d1 * d1 + g1 * (1 - 2 * s1), 2 * d2 * d2 + g2 * (1 - 2 * s2)
        a, b = 2 * x - y, 2 * y - x
        gx, gy = w * (x - mx) + g1 * a - g2 * y, w * (y - my) - g1 * x + g2 * b
        hxx = w + h1 * a * a + h2 * y * y + 2 * g1
        hyy = w + h1 * x * x + h2 * b * b + 2 * g2
        hxy = -h1 * a * x - h2 * b * y - g1 - g2
        lowest = 0.5 * (hxx + hyy) - math.sqrt(0.25 * (hxx - hyy) ** 2 + hxy * hxy)
        shift = max(0.0, 1e-3 * w - 1.5 * lowest)
        hxx, hyy = hxx + shift, hyy + shift
        inverse = 1.0 / (hxx * hyy - hxy * hxy)
        dx, dy = (hxy * gy - hyy * gx) * inverse, (hxy * gx - hxx * gy) * inverse
        size = dx * dx + dy * dy
        if shift == 0.0:
            if size < 1e-8 * (x * x + y * y) + 1e-30:
                return x + dx, y + dy, value + 0.5 * (gx * dx + gy * dy)
            if size < 0.01 and (x + dx - kx) ** 2 + (y + dy - ky) ** 2 < 4e-4:
                return kx, ky, 1e300
        reach = min(0.5, 1.5 / math.sqrt(x * x + y * y + 1e-9))  # the width of a step
        step = 1.0 if size < reach * reach else reach / math.sqrt(size)
        for _ in range(30):
            nx, ny = x + step * dx, y + step * dy
            s1, s2 = _logistic(nx * (nx - ny)), _logistic(ny * (ny - nx))
            new = 0.5 * w * ((nx - mx) ** 2 + (ny - my) ** 2) + (s1 - t1) ** 2 + (s2 - t2) ** 2
            if new <= value:
                break
            step *= 0.4
        else:
            break
        x, y, value = nx, ny, new
    return x, y, value


@njit(cache=True, fastmath=True, error_model="numpy")
def minimise_pair(
    mu: Array, T: Array, W: Array, sigma2: float, first: Array, kicks: Array
) -> tuple[Array, Array, Array]:
    """See `inner.minimise`."""
    n, count = len(mu), kicks.shape[1]
    z, M, split = np.empty_like(mu), np.empty(n), np.zeros(n, np.bool_)
    w = W[0, 0] / sigma2
    for i in range(n):
        mx, my, t1, t2 = mu[i, 0, 0], mu[i, 1, 0], T[i, 0, 0], T[i, 1, 1]
        x, y, best = 1e9, 1e9, 1e300
        # Far from the origin the logistics are steps, with a narrow minimum along each of them.
        starts = 1 + count + (3 if count and mx * mx + my * my > 4.0 else 0)
        for k in range(starts):
            if k == 0:
                nx, ny = first[i, 0, 0], first[i, 1, 0]
            elif k <= count:
                nx, ny = kicks[i, k - 1, 0], kicks[i, k - 1, 1]
            elif k == count + 1:
                nx = ny = 0.5 * (mx + my)
            else:
                nx, ny = (mx, 0.0) if k == count + 2 else (0.0, my)
            nx, ny, value = _descend(nx, ny, mx, my, t1, t2, w, x, y)
            if value < 1e300 and (nx - x) ** 2 + (ny - y) ** 2 > 1e-6:
                split[i] = k > 0
                if value < best:
                    x, y, best = nx, ny, value
        z[i, 0, 0], z[i, 1, 0], M[i] = x, y, sigma2 * best
    return z, M, split
