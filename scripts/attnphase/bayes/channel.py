"""All that the Bayes-optimal line asks of a model: how a label comes from u.

Here u is in units of σ, and so standard normal. Many candidates for it are held with the sentences
and the draws last, (L, K, n, M). `defined.Defined` answers from a model's own methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.fresh import Fresh

MOST_DIRECTIONS = 3
# L times the overlap, below which proposals stay centred on zero. A step in the likelihood would
# otherwise turn a faint ω into noise.
FAINT = 0.2


class Weighted(NamedTuple):
    """Candidates (L, K, sets, n, M), each with the logarithm of a weight, (sets, n, M)."""

    u: Array
    logs: Array


def widening(dim: int) -> float:
    """Of a proposal, so that it covers the tails of what it stands for."""
    return 1 + 0.7 / max(dim, 1)


class Channel(ABC):
    L: int
    directions: Sequence[str]
    # The directions along which a label leaves u open. Without noise it fixes the others.
    free: list[int]
    positions = False  # whether the tokens carry any

    @property
    def K(self) -> int:
        return len(self.directions)

    @property
    def is_exact(self) -> bool:
        """Whether enough labels can give the teacher exactly."""
        return len(self.free) < self.K

    @property
    def left_out(self) -> str:
        """Why the line does not cover this model, if it does not."""
        return f"the line takes at most {MOST_DIRECTIONS} directions" * (self.K > MOST_DIRECTIONS)

    @abstractmethod
    def sentences(self, count: int, scramble: int) -> Fresh:
        """With ξ of the shape of u."""

    def seen(self, labels: Array) -> Array:
        """y, from the labels of a training set."""
        return labels

    @abstractmethod
    def explain(self, y: Array, u: Array) -> Weighted:
        """For each u (L, K, sets, n, M), the candidates that share its free directions.

        Their weights are P(y | u), with the Jacobian of the directions that y has fixed.
        """

    @abstractmethod
    def errors(self, y: Array, u: Array) -> Array:
        """Of the best prediction of each y, from draws of its u; NaN if the model has none."""

    def proposals(self, y: Array, omega: Array, V: Array, eta: Array) -> Weighted:
        """Where to look for u, from standard normal η (L, K, n, M); the weights are 1/density."""
        centre, variance = self.around(omega, V)
        width = np.sqrt(variance) * widening(self.L * len(self.free))
        u = centre[..., None] + width[:, None, None] * eta
        logs = (eta[:, self.free] ** 2).sum((0, 1)) / 2
        return Weighted(u[:, :, None], logs)

    def around(self, omega: Array, V: Array) -> tuple[Array, Array]:
        """The belief's mean and variances, or along a direction where it is faint, the prior's."""
        is_known = self.L * (1 - np.diag(V)) > FAINT
        return omega * is_known[:, None], np.where(is_known, np.diag(V), 1)
