"""Quadrature nodes for the averages of state evolution."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES


@dataclass(frozen=True)
class Nodes:
    """Sentences: ξ (n, L, R), η (n, L, K), labels y, and what the inner problem starts from."""

    xi: Array
    eta: Array
    weights: Array
    y: Array
    kicks: Array

    @classmethod
    def pooled(cls, parts: Sequence["Nodes"]) -> "Nodes":
        """Each part has the same weight. Those of one scramble stand together."""
        xi, eta, weights, y, kicks = (
            np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)
        )
        return cls(*map(np.ascontiguousarray, (xi, eta, weights / len(parts), y, kicks)))

    @cached_property
    def token_weights(self) -> Array:
        return np.repeat(self.weights, self.xi.shape[1])

    def scramble(self, k: int) -> "Nodes":
        """One of the independent rules that these nodes pool."""
        size = len(self.weights) // SCRAMBLES
        part = slice(k * size, (k + 1) * size)
        weights = self.weights[part] * SCRAMBLES
        return Nodes(self.xi[part], self.eta[part], weights, self.y[part], self.kicks[part])
