"""The inner problem for two tokens at rank one, in closed scalar form.

With s₁ = S₁₁ = logistic(z₁(z₁ − z₂)) and s₂ = S₂₂ = logistic(z₂(z₂ − z₁)), the objective is
(W/2) ‖z − μ‖² + σ² [(s₁ − T₁₁)² + (s₂ − T₂₂)²].

Many descents advance in lockstep, one in each lane, so that the compiler can use vector
instructions. A lane that finishes takes the next start.
"""

import math

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.compiled import compiled, inlined
from attnphase.theory.lanes import NONE

LANES, ROWS = 32, 13
# Offsets into one flat array: the point, its value, the Newton step and the share of it to try,
# the problem (μ and T's diagonal), the tries left, and s at the point that is tried.
X, Y, VALUE, DX, DY, SHARE, MX, MY, T1, T2, LEFT, S1, S2 = range(0, ROWS * LANES, LANES)


@inlined
def _logistic(x: float) -> float:
    """To 10⁻¹¹, by e⁻ˣ = (e^(−x/256))²⁵⁶: a call to exp would stop the loop from vectorising."""
    y = max(-30.0, min(30.0, x)) * (-1 / 256)
    e = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(8):
        e *= e
    return 1.0 / (1.0 + e)


@inlined
def _advance(lane: Array, w: float) -> None:
    """One try of damped Newton in every lane, on the objective over σ², with w = W/σ²."""
    for i in range(LANES):
        x = lane[X + i] + lane[SHARE + i] * lane[DX + i]
        y = lane[Y + i] + lane[SHARE + i] * lane[DY + i]
        lane[S1 + i], lane[S2 + i] = x * (x - y), y * (y - x)
    for i in range(2 * LANES):  # in a short loop of its own, its long chain of products overlaps
        lane[S1 + i] = _logistic(lane[S1 + i])
    for i in range(LANES):
        x = lane[X + i] + lane[SHARE + i] * lane[DX + i]
        y = lane[Y + i] + lane[SHARE + i] * lane[DY + i]
        s1, s2 = lane[S1 + i], lane[S2 + i]
        ex, ey, e1, e2 = x - lane[MX + i], y - lane[MY + i], s1 - lane[T1 + i], s2 - lane[T2 + i]
        value = 0.5 * w * (ex * ex + ey * ey) + e1 * e1 + e2 * e2

        d1, d2 = s1 * (1 - s1), s2 * (1 - s2)
        g1, g2 = 2 * e1 * d1, 2 * e2 * d2
        h1, h2 = 2 * d1 * d1 + g1 * (1 - 2 * s1), 2 * d2 * d2 + g2 * (1 - 2 * s2)
        a, b = 2 * x - y, 2 * y - x
        gx, gy = w * ex + g1 * a - g2 * y, w * ey - g1 * x + g2 * b
        hxx = w + h1 * a * a + h2 * y * y + 2 * g1
        hyy = w + h1 * x * x + h2 * b * b + 2 * g2
        hxy = -h1 * a * x - h2 * b * y - g1 - g2
        lowest = 0.5 * (hxx + hyy) - math.sqrt(0.25 * (hxx - hyy) * (hxx - hyy) + hxy * hxy)
        shift = max(0.0, 1e-3 * w - 1.5 * lowest)
        hxx, hyy = hxx + shift, hyy + shift
        inverse = 1.0 / (hxx * hyy - hxy * hxy)
        dx, dy = (hxy * gy - hyy * gx) * inverse, (hxy * gx - hxx * gy) * inverse
        size, norm = dx * dx + dy * dy, x * x + y * y
        # At most 0.5 long, and far out at most the width of a logistic's step.
        share = min(1.0, 0.5 / math.sqrt(size * max(1.0, norm * (1 / 9)) + 1e-300))

        better = value <= lane[VALUE + i] + 1e-14
        last = 1.0 if better & (shift == 0.0) & (size < 1e-8 * norm + 1e-30) else 0.0
        lane[X + i] = x + last * dx if better else lane[X + i]
        lane[Y + i] = y + last * dy if better else lane[Y + i]
        lane[VALUE + i] = value + last * 0.5 * (gx * dx + gy * dy) if better else lane[VALUE + i]
        lane[DX + i] = dx if better else lane[DX + i]
        lane[DY + i] = dy if better else lane[DY + i]
        lane[SHARE + i] = share if better else 0.4 * lane[SHARE + i]
        lane[LEFT + i] = (lane[LEFT + i] - 1.0) * (1.0 - last)


@inlined
def _start(
    mu: Array, first: Array, kicks: Array, follows: bool, node: int, k: int
) -> tuple[float, float, bool]:
    """The node's k-th start, and whether it is its last."""
    mx, my, count = mu[node, 0, 0], mu[node, 1, 0], kicks.shape[1]
    if follows:
        last = k == 1 or kicks[node, 0, 0] == NONE
    else:
        # Far from the origin the logistics are steps, with a narrow minimum along each of them.
        last = k == count + (3 if count and mx * mx + my * my > 4.0 else 0)
    if k == 0:
        return first[node, 0, 0], first[node, 1, 0], last
    if k <= count:
        return kicks[node, k - 1, 0], kicks[node, k - 1, 1], last
    if k == count + 1:
        return 0.5 * (mx + my), 0.5 * (mx + my), last
    return (mx, 0.0, last) if k == count + 2 else (0.0, my, last)


@inlined
def _record(x: float, y: float, value: float, j: int, z: Array, M: Array, rival: Array) -> None:
    """Keep node j's lowest minimum in z and M, and its next in `rival`, as (x, y, value)."""
    is_other = M[j] < NONE and (x - z[j, 0, 0]) ** 2 + (y - z[j, 1, 0]) ** 2 > 1e-6
    if value < M[j] * (1 - 1e-9):  # a tie keeps the first
        x, z[j, 0, 0] = z[j, 0, 0], x
        y, z[j, 1, 0] = z[j, 1, 0], y
        value, M[j] = M[j], value
    if is_other and value < rival[j, 0, 2]:
        rival[j, 0, 0], rival[j, 0, 1], rival[j, 0, 2] = x, y, value


@compiled
def minimise_pair(
    mu: Array, T: Array, W: Array, sigma2: float, first: Array, kicks: Array, follows: bool
) -> tuple[Array, Array, Array]:
    """As `inner.Kernel.minimise`."""
    n = len(mu)
    z, M, rival = np.zeros_like(mu), np.full(n, NONE), np.full((n, 1, 3), NONE)
    lane, owner = np.zeros(ROWS * LANES), np.full(LANES, -1)
    node, k, busy = 0, 0, 0
    while node < n or busy:
        for i in range(LANES):
            if lane[LEFT + i] > 0.0:
                continue
            if owner[i] >= 0:
                _record(lane[X + i], lane[Y + i], sigma2 * lane[VALUE + i], owner[i], z, M, rival)
                owner[i], busy = -1, busy - 1
            if node < n:
                lane[X + i], lane[Y + i], last = _start(mu, first, kicks, follows, node, k)
                lane[MX + i], lane[MY + i] = mu[node, 0, 0], mu[node, 1, 0]
                lane[T1 + i], lane[T2 + i] = T[node, 0, 0], T[node, 1, 1]
                lane[VALUE + i], lane[SHARE + i], lane[LEFT + i] = NONE, 0.0, 150.0
                owner[i], busy = node, busy + 1
                node, k = (node + 1, 0) if last else (node, k + 1)
        _advance(lane, W[0, 0] / sigma2)
    return z, M, rival


def hessian_pair(z: Array, T: Array, sigma2: float) -> Array:
    """∇²ℓ = σ² Σ_l (h_l ∇a_l ∇a_lᵀ + g_l ∇²a_l), where s_l = logistic(a_l): (n, 2, 2).

    g and h are the first two derivatives of (s − T)² in a.
    """
    curvatures = np.array([[[2, -1], [-1, 0]], [[0, -1], [-1, 2]]])
    slopes = np.einsum("lab,nb->nla", curvatures, z[..., 0])
    s = 0.5 * (1 + np.tanh(np.einsum("nla,na->nl", slopes, z[..., 0]) / 4))
    g = 2 * (s - T.diagonal(axis1=1, axis2=2)) * s * (1 - s)
    h = 2 * (s * (1 - s)) ** 2 + g * (1 - 2 * s)
    outer = np.einsum("nl,nla,nlb->nab", h, slopes, slopes)
    return sigma2 * (outer + np.tensordot(g, curvatures, 1))
