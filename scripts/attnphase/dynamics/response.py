"""How each sentence's gradient now responds to a push on its fields at each earlier step.

    z(t) = a(t) u + h(t) + σ² Σ_{s < t} R(t, s) g(s)

so one pass backward through the steps gives ∂g(t)/∂h(s) for every s. That costs t² for each
sentence, and the whole curve the cube of its steps.
"""

import numpy as np

from attnphase.model.arrays import Array

BLOCK = 12  # steps. What later ones pass back to a block is a single product of matrices.


def responses(H: Array, past: Array, feedback: Array, probes: Array, weights: Array) -> Array:
    """E Σ probe_l ∂g_l(t)/∂h_k(s) probe_k, for one replica.

    `H` is ∂g/∂z now, (R, L, R, L, n), and `past` has it for each earlier step. `feedback` is
    σ² R(t, s), with R rows and columns for each step. `probes` are (P, L, n). The result has the
    shape (P, R, steps, P, R): g's probe and column, s, and h's probe and column.
    """
    (R, L, _, _, n), P, t = H.shape, len(probes), len(past)
    found = np.empty((t + 1, R, P * R, L, n), np.float32)
    found[t] = np.einsum("albmn,pmn->apbln", H, probes).reshape(found.shape[1:])
    rows, back = found.reshape((t + 1) * R, -1), feedback[: (t + 1) * R].T
    for end in range(t, 0, -BLOCK):
        first = max(0, end - BLOCK)
        pushes = back[first * R : end * R, end * R :] @ rows[end * R :]
        for s in range(end - 1, first - 1, -1):
            push = pushes[(s - first) * R : (s - first + 1) * R]
            near = slice((s + 1) * R, end * R)
            push += back[s * R : (s + 1) * R, near].dot(rows[near])
            np.einsum("albmn,bomn->aoln", past[s], push.reshape(found.shape[1:]), out=found[s])
    read = (probes * weights.astype(np.float32)).reshape(P, -1)
    means = found.reshape(-1, L * n) @ read.T
    return means.reshape(t + 1, R, P, R, P).transpose(2, 3, 0, 4, 1).astype(float)
