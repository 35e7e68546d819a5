"""ℓ(z) = (σ²/2) tr (S(z) − T) C (S(z) − T)ᵀ and its gradient, in the lanes of `theory.lanes`.

z has the shape (L, k, lanes), in a `basis` (R, k) of the columns that have not collapsed.
"""

import numpy as np

from attnphase.family.model import Family
from attnphase.model.arrays import Array
from attnphase.theory.compiled import compiled, inlined
from attnphase.theory.lanes import Loss, shielded


def any_loss(model: Family, basis: Array) -> Loss:
    """Through the attention's own definition: for a user's function, by autograd."""

    def loss(z: Array, T: Array, width: int, value: Array, grad: Array) -> None:
        S, pull = model.student.linearise(basis @ z[..., :width])
        gap = S - T[..., :width]
        dS = model.sigma**2 * model.geometry.correlate(gap, 1, axis=1)
        value[:width] = 0.5 * (gap * dS).sum((0, 1))
        grad[..., :width] = basis.T @ pull(dS)

    return shielded(loss)


def softmax_loss(model: Family, basis: Array) -> Loss:
    """Compiled, for the softmax with any heads, pairing, mask and correlation."""
    B = basis.T @ model.student.pairings(model.R) @ basis
    B[np.abs(B) < 1e-12] = 0
    C, work = model.sigma**2 * model.geometry.C, np.empty((0, 0, 0, 0))

    def loss(z: Array, T: Array, width: int, value: Array, grad: Array) -> None:
        nonlocal work
        if work.shape[2:] != T.shape[1:]:
            work = np.empty((model.heads + 3, 1, *T.shape[1:]))
        _softmax_loss(z, T, width, value, grad, B, C, model.causal, work)

    return loss


@inlined
def _exp(x: float) -> float:
    """For x ≤ 0, as (e^(x/256))²⁵⁶: a call to exp would stop the loop from vectorising."""
    y = max(-30.0, x) * (1 / 256)
    e = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(8):
        e *= e
    return e


@inlined
def _softmax_row(z: Array, B: Array, l: int, seen: int, width: int, P: Array, top: Array) -> None:
    """P = the softmax of z_l B zᵀ over the first `seen` tokens."""
    lanes = range(width)
    for m in range(seen):
        for i in lanes:
            P[m, i] = 0.0
        for a in range(len(B)):
            for b in range(len(B)):
                weight = B[a, b]
                if weight != 0.0:
                    for i in lanes:
                        P[m, i] += weight * z[l, a, i] * z[m, b, i]
        for i in lanes:
            top[0, i] = P[m, i] if m == 0 else max(top[0, i], P[m, i])
    for m in range(seen):
        for i in lanes:
            P[m, i] = _exp(P[m, i] - top[0, i])
        for i in lanes:
            top[1, i] = P[m, i] if m == 0 else top[1, i] + P[m, i]
    for i in lanes:
        top[1, i] = 1.0 / top[1, i]
    for m in range(seen):
        for i in lanes:
            P[m, i] *= top[1, i]


@compiled
def _softmax_loss(
    z: Array,
    T: Array,
    width: int,
    value: Array,
    grad: Array,
    B: Array,
    C: Array,
    causal: bool,
    work: Array,
) -> None:
    """Row by row. `work` holds each head's softmax, then S − T, ∂ℓ/∂S and two spare rows."""
    (heads, k, _), L, lanes = B.shape, len(z), range(width)
    gap, dS, spare, share = work[heads, 0], work[heads + 1, 0], work[heads + 2, 0], 1.0 / heads
    for i in lanes:
        value[i] = 0.0
    for l in range(L):
        for a in range(k):
            for i in lanes:
                grad[l, a, i] = 0.0
    for l in range(L):
        seen = l + 1 if causal else L
        for h in range(heads):
            _softmax_row(z, B[h], l, seen, width, work[h, 0], spare)
        for m in range(seen):
            for i in lanes:
                gap[m, i] = share * work[0, 0, m, i] - T[l, m, i]
            for h in range(1, heads):
                for i in lanes:
                    gap[m, i] += share * work[h, 0, m, i]
        for m in range(seen):
            for i in lanes:
                dS[m, i] = C[m, m] * gap[m, i]
            for j in range(seen):
                weight = C[m, j]
                if j != m and weight != 0.0:
                    for i in lanes:
                        dS[m, i] += weight * gap[j, i]
            for i in lanes:
                value[i] += 0.5 * gap[m, i] * dS[m, i]
        for h in range(heads):
            P = work[h, 0]
            for m in range(seen):
                for i in lanes:
                    spare[0, i] = P[m, i] * dS[m, i] + (0.0 if m == 0 else spare[0, i])
            for m in range(seen):
                for i in lanes:
                    spare[1, i] = share * P[m, i] * (dS[m, i] - spare[0, i])
                for a in range(k):
                    for b in range(k):
                        weight = B[h, a, b]
                        if weight != 0.0:
                            for i in lanes:
                                grad[l, a, i] += weight * spare[1, i] * z[m, b, i]
                            for i in lanes:
                                grad[m, b, i] += weight * spare[1, i] * z[l, a, i]
