"""Minimising a risk whose loss has kinks, by continuation in the width over which they are rounded.

A kink is the corner of a max(a, b) in the loss, and its argument is a − b. The compiled loss rounds
it as in compiler/kinks.py. A width is a fraction of the spread of the kink's argument, so that it
follows the model's scale. Q has the shape (cells, R, d), and `magnitudes` (cells,) has the
magnitude of each cell's risk, which is about |ℛ|. `losses` (cells,) has the sum of the magnitudes
of each cell's losses, with any outliers capped.
"""

from collections.abc import Callable
from copy import copy
from itertools import pairwise
from typing import Any, cast

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.convergence import SLACK, has_converged
from attnphase.training.risk import Risk

RATIO = 10**-0.5  # the ratio of each width to the one before
WIDTHS = [0.1 * RATIO**k for k in range(1, 10)]
MOST_INFLATION = 2  # the largest factor by which outliers may raise the magnitude of a risk
# The rounding is judged against at most so many times the losses. A penalty that is larger still
# would hide the rounding, as it does at low noise.
MOST_PER_LOSS = 2
# The finite differences of a rounded risk assume a typical field of at most so many `kink_length`.
LONGEST_FIELD = 10

# It takes a rounded risk, the indices of its cells, their starts and their magnitudes. It returns
# the weights at their minima.
Minimiser = Callable[[Risk, Array, Tensor, Array], Tensor]


def narrow_kinks(risk: Risk, Q: Tensor, widths: list[float], minimiser: Minimiser) -> Tensor:
    """Follow each cell's minimum through the shrinking `widths`, and return its final weights.

    Q is the minimum at the first width. A cell stops once the rounding is negligible. The minimum
    moves linearly with the width, so each search starts from an extrapolation of the last move.
    `minimiser` does that search, on the rounded risk of the cells that remain.
    """
    last_move = 0 * Q
    Q = 1 * Q  # a copy, since it is written to below
    cells = np.arange(len(Q))
    for previous_width, width in pairwise(widths):
        losses = _capped_losses(risk, Q)
        magnitudes = _without_outliers(risk, Q, risk.magnitude(Q, risk.value(Q)), losses)
        magnitudes = np.minimum(magnitudes, MOST_PER_LOSS * losses)
        cells = cells[~rounding_is_negligible(risk, previous_width, Q, magnitudes)[cells]]
        if not len(cells):
            break
        rounded = _rounded(risk.select(cells), width)
        before = Q[cells]
        guess = before + rounded.feasible_step(before, RATIO * last_move[cells], -last_move[cells])
        Q[cells] = minimiser(rounded, cells, guess, magnitudes[cells])
        last_move[cells] = Q[cells] - before
    return Q


def rounding_is_negligible(risk: Risk, width: float, Q: Tensor, magnitudes: Array) -> Array:
    """Tell for each cell whether rounding the kinks over this width hardly changes its risk."""
    return _rounding_effect(risk, width, Q) < SLACK * magnitudes


def nearly_sharp(risk: Risk, Q: Tensor) -> Risk:
    """Return one cell's risk, with any kinks rounded over the largest width that is negligible.

    If no width is negligible at Q (1, R, d), the smallest one is taken.
    """
    if not risk.has_kinks:
        return risk
    losses = _capped_losses(risk, Q)
    magnitudes = _without_outliers(risk, Q, risk.magnitude(Q, risk.value(Q)), losses)
    scales = _rounding_scales(risk, Q, magnitudes, losses)
    negligible = (x for x in WIDTHS if rounding_is_negligible(risk, x, Q, scales))
    return _rounded(risk, next(negligible, WIDTHS[-1]))


def has_converged_on_kinks(
    risk: Risk, Q: Tensor, gradient: Tensor, magnitudes: Array
) -> tuple[Array, Tensor]:
    """Tell for each cell whether it has converged, and return the gradient that shows it.

    At a minimum many sentences lie on a kink, where `gradient` picks one side and stays large. The
    gradient of the rounded risk mixes the two sides, and is a subgradient up to the change that
    rounding makes. So a run has converged if it passes the usual test either as it is, or at some
    width whose rounding is negligible.
    """
    losses = _capped_losses(risk, Q)
    magnitudes = _without_outliers(risk, Q, magnitudes, losses)
    scales = _rounding_scales(risk, Q, magnitudes, losses)
    is_converged = has_converged(risk, Q, gradient, magnitudes)
    gradient = 1 * gradient  # a copy, since it is written to below
    for width in WIDTHS:
        if is_converged.all():
            break
        cells = np.flatnonzero(~is_converged & rounding_is_negligible(risk, width, Q, scales))
        if len(cells):
            rounded = _rounded(risk.select(cells), width)
            weights = Q[cells]
            rounded_gradient = rounded.subgradient(weights, rounded.gradient(weights))
            passes = has_converged(rounded, weights, rounded_gradient, magnitudes[cells])
            is_converged[cells] = passes
            gradient[cells[passes]] = rounded_gradient[passes]
    return is_converged, gradient


def _rounding_effect(risk: Risk, width: float, Q: Tensor) -> Array:
    """Return by how much rounding the kinks over this width changes each cell's risk."""
    return np.abs(risk.rounded(width).value(Q) - risk.value(Q))


def _rounding_scales(risk: Risk, Q: Tensor, magnitudes: Array, losses: Array) -> Array:
    """Return the scale (cells,) beside which the rounding must be negligible at a final Q.

    It is the magnitude, but at most `MOST_PER_LOSS` times the losses. Losses that are smaller than
    the effect of the narrowest width set no such limit, since the student then fits exactly as far
    as single precision can tell.
    """
    fits_exactly = losses <= _rounding_effect(risk, WIDTHS[-1], Q)
    return np.where(fits_exactly, magnitudes, np.minimum(magnitudes, MOST_PER_LOSS * losses))


def _without_outliers(risk: Risk, Q: Tensor, magnitudes: Array, losses: Array) -> Array:
    """Return the magnitudes, lowered for the cells in which outliers make up most of the risk.

    The loss of an outlier is nearly a constant. It says nothing about the sentences near the kinks,
    which decide the minimum, and beside it any rounding would look negligible.
    """
    return np.minimum(magnitudes, MOST_INFLATION * risk.magnitude(Q, risk.penalty(Q) + losses))


def _capped_losses(risk: Risk, Q: Tensor) -> Array:
    """Return the sum of the magnitudes of each cell's losses, with any outliers capped."""
    capped = copy(risk)
    capped.losses = cast(Any, risk.losses).capped()
    return capped.value(Q) - risk.penalty(Q)


def _rounded(risk: Risk, width: float) -> Risk:
    """Return the risk with its kinks rounded, and with finite differences that fit within them.

    Those differences follow the typical field, which outliers can make far larger than the spreads.
    """
    rounded = risk.rounded(width)
    longest = LONGEST_FIELD * cast(Any, risk.losses).kink_length
    if 0 < longest < risk.data.typical_field:
        rounded.step_factor = longest / risk.data.typical_field
    return rounded
