"""The scalars at which a loss is looked at: their starts, unless one is far from its fit.

A bias that starts at 0 beside labels of 300 would make every size of the theory 300 times too
large. So each scalar is first fitted with W = 0, as the intercept of a regression is.
"""

import numpy as np

from attnphase.model.arguments import scalars_of, usual
from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.fresh import fresh, tried
from attnphase.model.memory import remembered

SENTENCES, MOST_STEPS = 128, 200
FLAT = 1e-3  # a change of the mean loss that ends a fit, against its spread over the sentences


@remembered(64)
def typical_arguments(model: Model) -> Array:
    """Return the loss's further arguments, with each scalar fitted if that gains much.

    Much is more than the standard deviation of the loss over the sentences.
    """
    arguments = usual(model)
    for k in range(len(scalars_of(model))):
        arguments = _with_fitted(model, arguments, np.eye(len(arguments))[k])
    return arguments


def _with_fitted(model: Model, start: Array, direction: Array) -> Array:
    """Search along one scalar, with a step that doubles while the loss falls."""
    nodes = fresh(model, SENTENCES, 0)

    def losses(shift: float) -> Array:
        found = tried(model, nodes.y, 0 * nodes.xi, start + shift * direction)
        if found is None:
            return np.full(len(nodes.y), np.inf)
        return np.where(np.isfinite(found), found, np.inf)

    shift, step = 0.0, 0.1 * (abs(float(start @ direction)) or 1.0)
    first = best = losses(0)
    with np.errstate(invalid="ignore"):
        for _ in range(MOST_STEPS):
            trial = losses(shift + step)
            gain = best.mean() - trial.mean()
            if gain > 0:
                shift, step, best = shift + step, 2 * step, trial
            elif -gain <= FLAT * best.std() and losses(shift - step).mean() >= best.mean():
                break
            else:
                step = -step / 2
        is_minimum = (
            losses(2 * shift).mean() - best.mean() > FLAT * first.mean() - FLAT * best.mean()
        )
        is_far = first.mean() - best.mean() > best.std()
    return start + shift * direction if is_far and is_minimum else start
