"""The values of a scalar that stand for −∞ and ∞, where the loss has a finite limit there.

A bias that shuts a gate for good is a result, and its limit is a model like any other. The theory
and training both hold such a scalar at the value past which the loss no longer changes.
"""

import numpy as np

from attnphase.compiler.loss import agree
from attnphase.model import calls
from attnphase.model.arguments import scalars_of
from attnphase.model.arrays import Array
from attnphase.model.base import Model, has
from attnphase.model.compiled import SENTENCES, examples, loss_of
from attnphase.model.description import SCALAR
from attnphase.model.fresh import measured
from attnphase.model.intercept import typical_arguments
from attnphase.model.memory import remembered
from attnphase.model.scale import scale

DISTANCES = 2 ** (np.arange(56) / 2)  # from the start, in the scalar's units
REACHED = 1e-6  # the change that is left in any sentence's loss, against the typical loss
ARRIVED = 0.98  # of the way to the value that stands for infinity
STEEPEST = 30  # the factor by which the slope in z may rise. If it rises more, the limit is a step.


@remembered(16)
def scalar_units(model: Model) -> Array:
    """Return the change of each scalar that moves the loss as much as a typical field does."""
    (y, z), loss = examples(model), loss_of(model)
    in_z, in_scalars = np.abs(loss(y, z)[1]).sum((0, 1)), np.abs(loss.in_arguments(y, z))
    count = len(scalars_of(model))
    return scale(model).field * in_z.mean() / (in_scalars[:count].mean(1) + 1e-300)


@remembered(16)
def infinities(model: Model) -> Array:
    """Return the values (2, scalars) that stand for −∞ and ∞. Without a limit they are ±∞."""
    each = range(len(scalars_of(model)))
    with np.errstate(all="ignore"):
        return np.array([[_infinity(model, k, sign) for k in each] for sign in (-1, 1)])


def is_infinite(model: Model, scalars: Array) -> Array:
    """Tell for each of these scalars (…, scalars) whether it has reached one of those values."""
    start = typical_arguments(model)[: scalars.shape[-1]]
    fractions = (scalars[..., None, :] - start) / (infinities(model) - start)
    return (fractions > ARRIVED).any(-2)


def infinite_columns(model: Model, scalars: Array) -> dict[str, float]:
    """Return ±∞ in the table's column of each scalar that has reached infinity."""
    signs = np.sign(scalars - typical_arguments(model)[: len(scalars)])
    each = zip(scalars_of(model), signs, is_infinite(model, scalars), strict=True)
    return {SCALAR + name: float(sign * np.inf) for name, sign, is_there in each if is_there}


def _infinity(model: Model, k: int, sign: int) -> float:
    (y, z), start = examples(model), typical_arguments(model)
    step = sign * scalar_units(model)[k] * np.eye(len(start))[k]
    steepest = STEEPEST * np.nanmax(np.abs(loss_of(model)(y, z)[1]))
    for near, far in ((start + x * step, start + 2 * x * step) for x in DISTANCES):
        (losses, slopes), (further, _) = (loss_of(model).at(x)(y, z) for x in (near, far))
        if not np.abs(slopes).max() <= steepest:
            break
        if np.abs(further - losses).max() <= REACHED * scale(model).loss:
            return float(near[k]) if _error_stays(model, near, far) else sign * np.inf
    return sign * np.inf


def _error_stays(model: Model, near: Array, far: Array) -> bool:
    """Tell whether the test error has a limit too."""
    if not has(model, "error"):
        return True
    y, z = calls.sentences(model, SENTENCES, 0)[1].numpy(), examples(model)[1].transpose(2, 0, 1)
    first, second = (measured(model, "error", y, z, x) for x in (near, far))
    return bool(np.isfinite(second).all()) and agree(first, second, REACHED**0.5)
