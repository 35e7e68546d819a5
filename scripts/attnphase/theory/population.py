"""The minima of the population risk, which are the starts for minima that no other curve meets.

With much data a student is its overlaps, and its risk is E loss(y, a η + B ξ) plus the ridge over
α. That is a function of a few numbers, so dozens of descents cost less than one curve does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnphase.model.arguments import sees_gram, usual
from attnphase.model.arrays import Array
from attnphase.model.fresh import fresh
from attnphase.model.scale import scale
from attnphase.theory.nodes import Nodes
from attnphase.theory.system import System

RANDOM_STARTS = 24
STEPS = 50
LAST_STEP = 0.02  # in typical fields. A descent with longer steps is still on its way.
SAME = 1e-5  # of the typical loss
FIRST_STEP, LONGEST_STEP = 0.1, 0.3  # in typical fields, and in the units of the scalars
SIZES = (0.1, 4.0)  # of a start's field, against the typical one


class Descended(NamedTuple):
    """A descent ends at these a (R, K) and B (R, R), in the model's columns, and scalars."""

    a: Array
    B: Array
    scalars: Array


def descents(
    system: System, alpha: float, known: Sequence[Descended]
) -> tuple[list[Descended], list[Descended]]:
    """Descend from each single overlap with both signs, and from random starts.

    Return first where the `known` students lead, and then the other ends, from the lowest up.
    The steps follow the signs of the gradient (Rprop),
    and so need no scale of the loss.
    """
    R, K, rng = system.R, system.K, np.random.default_rng(0)
    nodes = Nodes.of(fresh(system.model, system.counts.coarse // 8, 0), system.sigma)
    of_W = system.proximal.field / np.append(system.fields_per_overlap[0], np.ones(R))
    units = np.append(np.tile(of_W, R), system.scalar_units)

    single = np.eye(R * K).reshape(-1, R, K)
    a = np.concatenate([single, -single, rng.standard_normal((RANDOM_STARTS, R, K)) / K**0.5])
    a[-RANDOM_STARTS:] *= np.geomspace(*SIZES, RANDOM_STARTS)[:, None, None]
    W = np.concatenate([a, np.broadcast_to(FIRST_STEP * np.eye(R), (len(a), R, R))], 2) * of_W
    scalars = np.tile(system.first_scalars, (len(a), 1))
    scalars[::2] += 2 * system.scalar_units * rng.standard_normal(scalars[::2].shape)

    earlier = [np.append(np.hstack([x.a, x.B]), x.scalars) for x in known]
    x = np.vstack([*earlier, np.hstack([W.reshape(len(a), -1), scalars])])
    risk = _Risk(system, alpha, nodes, len(x))
    x = risk.held(x)
    steps, before = np.full(x.shape, FIRST_STEP), np.zeros(x.shape)
    for _ in range(STEPS):
        values, slopes = risk(x)
        signs = np.sign(np.nan_to_num(slopes))
        steps = np.where(signs * before < 0, steps / 2, np.minimum(1.2 * steps, LONGEST_STEP))
        x, before = risk.held(x - units * steps * signs), signs

    W, scalars = risk.split(x)
    ends = [Descended(w[:, :K], w[:, K:], s) for w, s in zip(W, scalars, strict=True)]
    has_stopped = steps[:, : W[0].size].max(1) < LAST_STEP
    order = [k for k in np.argsort(values) if np.isfinite(values[k]) and has_stopped[k]]
    # Descents that have reached one minimum have one risk.
    is_new = np.diff(values[order], prepend=-np.inf) > SAME * scale(system.model).loss
    order = [k for k in np.compress(is_new, order) if k >= len(known)]
    return ends[: len(known)], [ends[k] for k in order]


class _Risk:
    """Many students are evaluated at once. Each is a row of x: W = (a, B), then its scalars."""

    def __init__(self, system: System, alpha: float, nodes: Nodes, count: int) -> None:
        self.system, self.weights = system, nodes.weights
        self.inputs = np.concatenate([nodes.eta, nodes.xi], 1)  # (L, K + R, n)
        self.y = np.concatenate([nodes.y] * count, -1)
        self.ridge = system.ridge / (alpha * system.sigma**2)

    def split(self, x: Array) -> tuple[Array, Array]:
        R, size = self.system.R, self.inputs.shape[1]
        return x[:, : R * size].reshape(len(x), R, size), x[:, R * size :]

    def held(self, x: Array) -> Array:
        """Scale each column to its norm, if that is held, and stop each scalar at ±∞."""
        system, (W, scalars) = self.system, self.split(x)
        if system.task.norm:
            W = W * system.sigma * np.sqrt(system.task.norm / (W * W).sum(2, keepdims=True))
        return np.hstack([W.reshape(len(x), -1), np.clip(scalars, *system.infinities)])

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return the risks (students,), and their gradients, which have the shape of x."""
        system, (W, scalars), n = self.system, self.split(x), len(self.weights)
        (count, R, _), L, loss = W.shape, system.L, system.proximal.loss
        by_column = W.swapaxes(0, 1).reshape(R * count, -1)
        z = (by_column @ self.inputs).reshape(L, R, count * n)
        of_arguments = np.zeros((count, len(usual(system.model))))
        if of_arguments.size and not loss.eager:  # an eager loss has one value of each for all
            gram = (W @ W.mT).reshape(count, -1) / system.sigma**2
            arguments = np.hstack([scalars, gram]) if sees_gram(system.model) else scalars
            loss = loss.at(arguments.T.repeat(n, 1))
            of_arguments = (loss.in_arguments(self.y, z).reshape(-1, count, n) @ self.weights).T
        values, slopes = loss(self.y, z)
        of_W = (slopes.reshape(L, R * count, n) @ (self.inputs * self.weights).mT).sum(0)
        of_W = of_W.reshape(R, count, -1).swapaxes(0, 1) + self.ridge * W
        of_scalars, of_gram = np.split(of_arguments, [scalars.shape[1]], 1)
        if of_gram.size:
            of_gram = of_gram.reshape(count, R, R)
            of_W += (of_gram + of_gram.mT) @ W / system.sigma**2
        if system.task.norm:
            of_W -= W * ((of_W * W).sum(2) / (W * W).sum(2))[..., None]
        risks = values.reshape(count, n) @ self.weights + self.ridge * (W * W).sum((1, 2)) / 2
        return risks, np.hstack([of_W.reshape(count, -1), of_scalars])
