"""The test error E error(y, z) of a model's student, with z = a u + B ξ."""

import numpy as np

from attnphase.errors import InputError
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.model.estimate import SCRAMBLES, Estimate
from attnphase.model.fresh import Fresh, fields, fresh, measured, power, sizes
from attnphase.model.memory import remembered

NODES = (2**13, 2**16)  # in each scramble: at first, and if that misses the target
TARGET = 0.02
# A column that is zero stands for a random one of this size, in units of σ. An error that counts
# mistakes has no meaning at zero itself, and single precision can still tell this from zero.
INFINITESIMAL = 1e-6


def test_error(model: Model, a: Array, B2: Array) -> Estimate:
    B = power(B2, 0.5) + INFINITESIMAL * model.sigma * np.diag(np.diag(B2) == 0)
    for count in NODES:
        means = [
            x.weights @ errors(model, x.y, fields(x.u, a) + fields(x.xi, B))
            for x in _nodes(model, count)
        ]
        if (found := Estimate.of(means)).error <= TARGET * abs(found.value):
            break
    return found


def errors(model: Model, y: Array, z: Array) -> Array:
    """Of each sentence, from its fields (n, L, R)."""
    values = measured(model, "error", y, z)
    size = np.abs(z[np.isnan(values)]).max((1, 2))
    if len(size := size[np.isfinite(size)]):
        raise InputError(
            f"the model {type(model).__name__}: error returned NaN for {len(size):,} of "
            f"{len(z):,} sentences, at fields z of size {size.min():.2g} and more."
        )
    return values


@remembered(2)
def _nodes(model: Model, count: int) -> list[Fresh]:
    """A long sentence averages over its own tokens, and needs fewer."""
    share = sentences_at_once(sizes(model)[0]) / sentences_at_once(1)
    return [fresh(model, max(count // 16, int(count * share)), k) for k in range(SCRAMBLES)]
