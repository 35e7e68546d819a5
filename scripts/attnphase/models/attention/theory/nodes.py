"""The family's nodes, which use what is known of its symmetries."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.fresh import Fresh
from attnphase.model.gaussian import sobol_rule
from attnphase.model.memory import remembered
from attnphase.models.attention.model import Family
from attnphase.theory.nodes import Nodes


@remembered(8)
def make_nodes(model: Family, count: int, mixed: bool = False) -> Nodes:
    """`count` nodes, closed under ξ → −ξ, and under η → −η as well if `mixed`.

    T is even in η and f is odd in μ. So the pairing makes m = 0 and θ = 0 exactly stationary on
    finite nodes, and where one of the two is imposed, half of the η are enough.
    """
    L, r_star, columns = model.L, model.teacher_rank, model.teacher_rank + model.R
    signs = [(1, 1), (-1, 1), (1, -1), (-1, -1)][: 4 if mixed else 2]
    size, parts = count // (SCRAMBLES * len(signs)), []
    for k in range(SCRAMBLES):
        x, weights = sobol_rule(L * columns + model.noise_dim, size, k, folded=(0, L * r_star))
        # Attention follows differences between tokens: give those the best Sobol coordinates.
        noise = x[L * columns :].reshape(L, model.noise_dim // L, size)
        noise = noise.transpose(1, 2, 0) @ _contrasts(L)
        x = (x[: L * columns].T.reshape(size, columns, L) @ _contrasts(L)).transpose(0, 2, 1)
        eta, xi = x[..., :r_star], x[..., r_star:]
        u = np.ascontiguousarray(model.sigma * model.geometry.correlate(eta.transpose(1, 2, 0)))
        T = model.T(u, noise.transpose(0, 2, 1)).transpose(2, 0, 1)
        xi, eta = xi.transpose(1, 2, 0), eta.transpose(1, 2, 0)
        parts += [Nodes(a * xi, b * eta, weights, T) for a, b in signs]
    return Nodes.pooled(parts)


def fresh_sentences(model: Family, count: int, scramble: int) -> Fresh:
    """As `model.fresh` gives them, but without torch."""
    L, R, r, K = model.L, model.R, model.teacher_rank, len(model.directions)
    x, weights = sobol_rule(L * (K + R) + model.noise_dim, count, scramble)
    # The first Sobol coordinates are the most even, and go to what matters most.
    teacher, xi, places, noise = np.split(x, L * np.cumsum([r, R, L - 1]))
    u = model.sigma * np.concatenate([teacher, places]).reshape(K, L, count).T
    T = model.T(np.ascontiguousarray(u[..., :r].transpose(1, 2, 0)), noise)
    u[..., r:] += model.geometry.P
    return Fresh(u, T.transpose(2, 0, 1), xi.reshape(R, L, count).T, weights)


def _contrasts(L: int) -> Array:
    """An orthogonal L × L matrix whose last row is constant."""
    return np.linalg.qr(np.column_stack([np.ones(L), np.eye(L)[:, :-1]]))[0].T[::-1]
