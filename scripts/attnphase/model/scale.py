"""The sizes that a model's loss sets itself, so that the theory needs no absolute one."""

from typing import NamedTuple

import numpy as np

from attnphase.model.base import Model
from attnphase.model.fresh import fresh, measured
from attnphase.model.intercept import typical_arguments
from attnphase.model.memory import remembered

SIZES = 2.0 ** np.arange(-48, 49)  # of the fields, among which the typical one is sought
SENTENCES, TRIALS = 32, 8


class Scale(NamedTuple):
    field: float
    loss: float


@remembered(64)
def scale(model: Model) -> Scale:
    """Each sentence tries some random fields of growing size, and keeps the lowest loss so far.

    The typical field is that at which they have had half of the gain, and the typical loss is the
    gain. A loss that falls without bound gains its half only at the last size, and has no scale of
    its own: it takes σ, as one with no gain does.
    """
    nodes, rng = fresh(model, SENTENCES, 0), np.random.default_rng(0)
    xi = rng.standard_normal((TRIALS // 2, *nodes.xi.shape))
    z = np.multiply.outer(np.append(0, SIZES), np.concatenate([xi, -xi]))
    y = np.concatenate([nodes.y] * (len(z) * TRIALS))
    losses = measured(model, "loss", y, z.reshape(-1, *xi.shape[2:]), typical_arguments(model))
    losses = losses.reshape(z.shape[:3])
    lowest = np.fmin.accumulate(np.fmin.reduce(np.where(np.isfinite(losses), losses, np.nan), 1))
    gains = np.mean(lowest[0] - lowest[1:], 1)
    k = int(np.argmax(gains >= gains[-1] / 2))
    if not 0 < k < len(SIZES) - 2:
        typical = losses[1 + np.searchsorted(SIZES, model.sigma)]
        return Scale(model.sigma, float(np.nanmean(np.abs(typical - losses[0]))))
    half = np.interp(gains[-1] / 2, gains[k - 1 : k + 1], SIZES[k - 1 : k + 1])
    return Scale(2 * float(half), float(gains[-1]))
