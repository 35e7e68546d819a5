"""A model's own loss in the inner problem, with the starts from which that finds other minima."""

import numpy as np
import torch

from attnphase.model import calls
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.model.fresh import fields
from attnphase.theory.inner import Kernel
from attnphase.theory.lanes import STRAGGLERS, lanes_for, shielded

NUDGE = 1e-3  # of z, in the finite difference that gives the curvature at zero
POWERS = 12  # steps toward the most negative curvature
KICK = 1.7  # the root mean square of a kicked field, in units of σ


def autograd_kernel(model: Model, basis: Array, L: int) -> Kernel:
    turn = None if np.array_equal(basis, np.eye(len(basis))) else basis

    def loss(z: Array, y: Array, width: int, value: Array, grad: Array) -> None:
        own = z[..., :width] if turn is None else turn @ z[..., :width]
        labels = torch.from_numpy(y[..., :width]).movedim(-1, 0)
        values, slope = calls.with_gradient(model, labels, torch.from_numpy(own))
        value[:width] = values.numpy()
        grad[..., :width] = slope.numpy() if turn is None else turn.T @ slope.numpy()

    def kicked(z: Array, kicks: Array) -> Array:
        """z itself, then z with each column in turn replaced by ± its kick."""
        starts = [z]
        for column, kick in zip(basis, kicks.transpose(2, 0, 1), strict=True):
            if column.any():
                rest = z - fields(z, np.outer(column, column))
                starts += [rest + sign * kick[..., None] * column for sign in (1, -1)]
        return np.stack(starts, 1)

    return Kernel(shielded(loss), kicked, lanes_for(L, basis.shape[1], 4104), STRAGGLERS)


def losses(model: Model, y: Array, z: Array) -> tuple[Array, Array]:
    """The loss and its gradient, at fields (n, L, R)."""
    step, values, slopes = sentences_at_once(z.shape[1]), [], []
    for part in (slice(first, first + step) for first in range(0, len(z), step)):
        own = torch.from_numpy(np.ascontiguousarray(z[part].transpose(1, 2, 0)))
        value, slope = calls.with_gradient(model, torch.from_numpy(y[part]), own)
        values.append(value.numpy())
        slopes.append(slope.numpy().transpose(2, 0, 1))
    return np.concatenate(values), np.concatenate(slopes)


def kicks_for(model: Model, y: Array, L: int) -> Array:
    """For each column, the fields along which the loss curves down the most at z = 0: (n, L, R).

    The other minima lie that way. Where the loss is flat, a kick stays the random one that it was.
    """
    shape = len(y), L, len(model.columns)
    kicks, at_zero = (
        np.random.default_rng(0).standard_normal(shape),
        losses(model, y, np.zeros(shape)),
    )
    for column in np.eye(shape[2]):
        v, top = _unit(kicks * column), np.zeros((len(y), 1, 1))
        for _ in range(POWERS if L > 1 else 0):
            curved = (losses(model, y, NUDGE * v)[1] - at_zero[1]) * column / NUDGE
            top = np.maximum(top, np.linalg.norm(curved, axis=(1, 2), keepdims=True))
            v = _unit((top + 1e-12) * v - np.nan_to_num(curved))
        kicks = np.where(column, v, kicks)
    return KICK * model.sigma * np.sqrt(L) * kicks


def _unit(v: Array) -> Array:
    return v / (np.linalg.norm(v, axis=(1, 2), keepdims=True) + 1e-300)
