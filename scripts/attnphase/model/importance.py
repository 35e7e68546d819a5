"""Importance sampling, for means that rare sentences or heavy tails decide.

Each random number of a sentence is a function of one standard normal x_i. Nodes draw x_i from a
normal of width w_i, and carry the ratio of the two densities as their weight:

    ρ(x) = Π_i w_i exp(−½ x_i² (1 − 1/w_i²))

The mean of s on such nodes has the second moment E s² ρ. That is least where
w_i² = E s² ρ x_i² / E s² ρ, which a pilot sample estimates.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.fresh import Fresh, drawn_with, sizes
from attnphase.model.memory import remembered
from attnphase.model.random import FARTHEST, Pilot

GAIN = 12  # the factor on the variance from which wider nodes repay their uneven weights
MORE_NODES = 4  # the factor on the number of wider nodes, which makes up for those weights
WIDEST = 6.0
ROUNDS = 20  # of the iteration for the widths
FAINT = 1e-3  # a tail that does not fall counts as falling by this fraction

Integrands = Callable[[Fresh], Array]  # for n sentences, an array (number of means, n)


class Proposal(NamedTuple):
    """A proposal has the widths w of the nodes, which are empty if plain nodes will do.

    `unresolved` is the largest fraction of a mean that lies at the very end of a tail. It is far
    from zero if that mean is infinite.
    """

    widths: tuple[int, ...] = ()
    unresolved: float = 0.0


PLAIN = Proposal()


def proposal(model: Model, integrands: Integrands, count: int) -> Proposal:
    """Choose the widths for the means of these integrands, from a pilot of `count` sentences.

    The widths are whole numbers, so that neighbouring fixed points share their nodes.
    """
    plain = (1,) * (sizes(model)[1] + sizes(model)[0] * len(model.columns))
    widths = plain
    for size in (count, MORE_NODES * count):
        x, sentences = _pilot(model, size, widths)
        values = np.nan_to_num(np.abs(integrands(sentences)), posinf=0)
        fractions = values / (values @ sentences.weights + 1e-300)[:, None]
        squares = sentences.weights * (1 + (fractions**2).sum(0))
        best = _best_widths(x, squares)
        if squares.sum() < GAIN * squares @ _ratio(x, best):
            return PLAIN
        widths = tuple(int(width) for width in best)
    return Proposal(widths, _unresolved(x, fractions * sentences.weights))


def _unresolved(x: Array, terms: Array) -> float:
    """Extrapolate the last two standard deviations of the tail as a geometric series."""
    depth = FARTHEST - np.abs(x).max(0)
    last, before = terms @ (depth < 1), terms @ ((depth >= 1) & (depth < 2))
    ratio = np.minimum(last / (before + 1e-300), 1 - FAINT)
    return float(np.minimum(1, last / (1 - ratio)).max())


def _best_widths(x: Array, squares: Array) -> Array:
    """Minimise Σ `squares` · ρ over the pilot's x, of shape (random numbers, n)."""
    widths = np.ones(len(x))
    for _ in range(ROUNDS):
        terms = squares * _ratio(x, widths)
        wanted = np.sqrt(x**2 @ terms / terms.sum())
        widths = np.sqrt(widths * wanted).clip(1, WIDEST)  # a whole step would oscillate
    return widths.round()


def _ratio(x: Array, widths: Array) -> Array:
    return np.exp(np.log(widths).sum() - (1 - widths**-2) @ x**2 / 2)


@remembered(4)
def _pilot(model: Model, count: int, widths: tuple[int, ...]) -> tuple[Array, Fresh]:
    random = Pilot(count, np.array(widths, float))
    return random.x, drawn_with(model, random)
