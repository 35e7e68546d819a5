"""The posterior of a sentence's u, given its label and a Gaussian belief N(ω, V) for each token.

    g_l = V⁻¹ E[u_l − ω_l | y, ω]

The directions that the label leaves open are integrated by importance sampling. A mean over M
draws has a bias of order 1/M, so each is also taken over the two halves of the draws.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.gaussian import inside_cube
from attnphase.model.sobol import normal_quantile
from attnphase.theory.bayes.channel import Channel, Weighted

ENTRIES = 2**15  # of the candidates in hand, so that they stay in the cache
FINER = 4  # times the usual draws, where those are too few
RULES = 37  # of draws, which the sentences take in turn. With one, its error would add up over all.
PREDICTING = 32  # draws behind one prediction


class Posterior(NamedTuple):
    g: Array  # (L, K, n)
    halves: Array  # the same from each half of the draws, (2, L, K, n)
    covariance: Array  # of u, summed over the tokens and the sentences
    inverse_participation: Array  # for each sentence, Σ weight². Near 1, one draw carries it all.


def draws(channel: Channel) -> int:
    dim = channel.L * len(channel.free)
    return 2 if dim == 0 else 64 if dim <= 2 else 256


def posterior(
    channel: Channel,
    y: Array,
    omega: Array,
    V: Array,
    scramble: int = 0,
    finer: int = 1,
    near: tuple[Array, Array] | None = None,
) -> Posterior:
    """ω has the shape (L, K, n). `finer` multiplies the draws, which are for the belief `near`."""
    centre, spread = near or (omega, V)
    eta = _rules(channel.L, channel.K, tuple(channel.free), finer * draws(channel), scramble)
    parts = [
        _posterior(
            channel,
            y[part],
            omega[..., part],
            V,
            channel.proposals(y[part], centre[..., part], spread, own),
        )
        for part, own in _pieces(eta, len(y), ENTRIES)
    ]
    g, halves, covariances, inverse_participation = zip(*parts, strict=True)
    joined = (np.concatenate(x, -1) for x in (g, halves))
    return Posterior(
        next(joined), next(joined), np.sum(covariances, 0), np.concatenate(inverse_participation)
    )


def _posterior(channel: Channel, y: Array, omega: Array, V: Array, proposed: Weighted) -> Posterior:
    W = np.linalg.inv(V)
    u, logs = channel.explain(y, proposed.u)
    gap = u - omega[:, :, None, :, None]
    scaled = (W @ gap.reshape(*gap.shape[:2], -1)).reshape(gap.shape) if len(W) > 1 else W * gap
    logs = logs + proposed.logs - np.einsum("lksnm,lksnm->snm", gap, scaled) / 2
    logs = logs.reshape(*logs.shape[:2], 2, -1)
    top = logs.max((0, 3), keepdims=True)
    weights = np.exp(logs - top)
    totals = weights.sum((0, 3), keepdims=True)
    weights /= totals
    halves = np.einsum("lksnhm,snhm->hlkn", scaled.reshape(*u.shape[:2], *logs.shape), weights)
    shares = totals * np.exp(top - top.max(2, keepdims=True))
    shares /= shares.sum(2, keepdims=True)
    g, weights = np.einsum("hlkn,nh->lkn", halves, shares[0, :, :, 0]), weights * shares
    flat = gap.reshape(*gap.shape[:2], -1)
    second = np.einsum("lji,lki->jk", flat * weights.ravel(), flat)
    covariance = second - V @ np.einsum("ljn,lkn->jk", g, g) @ V
    return Posterior(g, halves, covariance, np.einsum("snhm,snhm->n", weights, weights))


def test_errors(channel: Channel, y: Array, omega: Array, V: Array, scramble: int = 0) -> Array:
    """Of each sentence, less the bias of its few draws."""
    eta = _rules(channel.L, channel.K, tuple(range(channel.K)), PREDICTING, scramble)
    parts = []
    for part, noise in _pieces(eta, len(y), ENTRIES // channel.L):
        u, own = channel.predictive(omega[..., part], V, noise), y[part]
        halves = [channel.errors(own, half) for half in np.split(u, 2, -1)]
        parts.append(2 * channel.errors(own, u) - np.mean(halves, 0))
    return np.concatenate(parts)


def _pieces(eta: Array, n: int, entries: int) -> Iterator[tuple[slice, Array]]:
    """Some of the sentences at a time, each with its own of the rules."""
    step = max(1, entries // eta[:, :, 0].size)
    for first in range(0, n, step):
        own = np.arange(first, min(first + step, n)) % RULES
        yield slice(first, first + step), eta.take(own, 2)


@lru_cache(maxsize=4 * SCRAMBLES)
def _rules(L: int, K: int, free: tuple[int, ...], count: int, scramble: int) -> Array:
    """Standard normal (L, K, rules, count). Each half is closed under a flip of any free direction.

    So where a symmetry hides a direction, its g vanishes with ω exactly, and has no noise there.
    """
    eta, signs = np.zeros((L, K, RULES, count)), np.array(list(product((1, -1), repeat=len(free))))
    if free:
        size, first = count // 2 // len(signs), 2 * RULES * (1 + scramble)
        cube = [inside_cube(L * len(free), size, first + k) for k in range(2 * RULES)]
        halves = normal_quantile(np.stack(cube, 1)).reshape(L, len(free), -1, 1)
        eta[:, free] = (halves * signs.T[:, None]).reshape(L, len(free), RULES, count)
    return eta
