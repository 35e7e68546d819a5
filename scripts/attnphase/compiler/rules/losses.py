"""The rules of torch's own losses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import special
from attnphase.compiler import terms as t
from attnphase.compiler.arrays import each
from attnphase.compiler.rules.elementwise import maximum
from attnphase.compiler.rules.indexing import gather
from attnphase.compiler.rules.reductions import mean, total
from attnphase.compiler.terms import Array, Untraceable

NONE, MEAN, SUM = range(3)  # ATen's numbers for the values of `reduction`


def _reduced(losses: Array, reduction: int) -> Array:
    if reduction == NONE:
        return losses
    return mean(losses) if reduction == MEAN else total(losses)


def _nll(x: Array, y: Array, weight: Any, reduction: int, ignore_index: int) -> list[Array | None]:
    """The classes are the second axis of x. The second result is for torch's own use."""
    if reduction != NONE:
        raise Untraceable("nll_loss has a rule only for reduction='none'")
    if weight is not None:
        x = x * weight.reshape(-1, *[1] * (x.ndim - 2))
    losses = -gather(x, 1, y[:, None])[:, 0]
    return [xp.where(each(t.equal)(y, ignore_index), 0.0, losses), None]


def _binary(p: Array, y: Array, weight: Any, reduction: int) -> Array:
    losses = each(special.cross_entropy)(p, y)
    return _reduced(losses * (1 if weight is None else weight), reduction)


def _binary_with_logits(x: Array, y: Array, weight: Any, pos_weight: Any, reduction: int) -> Array:
    up, down = each(special.softplus)(x), each(special.softplus)(-x)
    losses = (1 - y) * up + y * (1 if pos_weight is None else pos_weight) * down
    return _reduced(losses * (1 if weight is None else weight), reduction)


def _huber(x: Array, y: Array, reduction: int, delta: float) -> Array:
    size = each(t.magnitude)(x - y)
    is_inside = each(t.less)(size, delta)
    return _reduced(xp.where(is_inside, size * size / 2, delta * (size - delta / 2)), reduction)


def _multi_margin(x: Array, y: Array, p: int, margin: float, weight: Any, reduction: int) -> Array:
    right = gather(x, 1, y[:, None])
    is_right = each(t.equal)(y[:, None], np.arange(x.shape[1]))
    hinges = xp.where(is_right, 0.0, each(special.power)(maximum(margin - right + x, 0.0, 0.0), p))
    if weight is not None:
        hinges = hinges * gather(np.broadcast_to(weight, x.shape), 1, y[:, None])
    return _reduced(mean(hinges, 1), reduction)


RULES: dict[str, Callable[..., Any]] = {
    "mse_loss": lambda x, y, reduction: _reduced((x - y) * (x - y), reduction),
    "huber_loss": _huber,
    "smooth_l1_loss": lambda x, y, reduction, beta: _huber(x, y, reduction, beta) * (1 / beta),
    "nll_loss_forward": _nll,
    "nll_loss2d_forward": _nll,
    "binary_cross_entropy": _binary,
    "binary_cross_entropy_with_logits": _binary_with_logits,
    "multi_margin_loss": _multi_margin,
}
