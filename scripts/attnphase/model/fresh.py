"""Fresh sentences as quadrature nodes: the averages that a model's definition alone gives.

A student is summed up by a = Wᵀ v/√d and B² = σ² W⊥ᵀ W⊥/d. Its fields are z_l = a u_l + B ξ_l.
"""

from typing import NamedTuple

from attnphase.errors import InputError
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.model.memory import remembered
from attnphase.model.random import Quadrature, Seeded, WeightedRandom


class Fresh(NamedTuple):
    u: Array  # (n, L, K)
    y: Array
    xi: Array  # (n, L, R)
    weights: Array


@remembered(64)
def sizes(model: Model) -> tuple[int, int]:
    """L, and how many random numbers a sentence takes."""
    from attnphase.model import calls

    random = Seeded(calls.FEWEST, 0)
    return calls.draw(model, random)[0].shape[1], random.used


def fresh(model: Model, count: int, scramble: int, widths: tuple[int, ...] = ()) -> Fresh:
    """Draw `count` nodes of one scramble, with any `widths` of `importance`."""
    L, used = sizes(model)
    return drawn_with(model, Quadrature(count, used + L * len(model.columns), scramble, widths))


def drawn_with(model: Model, random: WeightedRandom) -> Fresh:
    from attnphase.model import calls

    u, y = calls.draw(model, random)
    xi = random.normal(len(model.columns), u.shape[1]).mT
    return Fresh(u.numpy(), y.numpy(), xi.numpy(), random.weights)


def measured(
    model: Model, method: str, y: Array, z: Array, arguments: Array | None = None
) -> Array:
    """`loss` or `error` of each sentence, from fields (n, L, R)."""
    import torch

    from attnphase.model import calls

    step, parts = sentences_at_once(z.shape[1]), []
    for first in range(0, len(z), step):
        fields = torch.from_numpy(z[first : first + step].transpose(1, 2, 0).copy())
        with torch.no_grad():
            labels = torch.tensor(y[first : first + step])
            parts.append(calls.each(model, method, labels, fields, arguments))
    return torch.cat(parts).numpy()


def tried(model: Model, y: Array, z: Array, arguments: Array) -> Array | None:
    """Return the losses at fields or scalars that no answer may have, or None if the loss raises.

    A valid loss can raise far out, as when rounding makes a matrix singular or a variance zero.
    """
    try:
        return measured(model, "loss", y, z, arguments)
    except InputError:
        return None
