"""Quadrature nodes for the averages of state evolution."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES


@dataclass(frozen=True, eq=False)
class Nodes:
    """Sentences: ξ (L, R, n), η (L, K, n), and labels (n, …). Each scramble is in one run."""

    xi: Array
    eta: Array
    weights: Array
    labels: Array
    downhill: dict[tuple[int, bytes], Array] = field(default_factory=dict)  # filled by searches

    @classmethod
    def pooled(cls, parts: Sequence["Nodes"]) -> "Nodes":
        """Each part has the same weight."""
        xi, eta, weights = (
            np.ascontiguousarray(np.concatenate([getattr(part, name) for part in parts], -1))
            for name in ("xi", "eta", "weights")
        )
        # With the sentences last in memory, `y` is no copy.
        labels = np.empty((*parts[0].labels.shape[1:], len(weights)), parts[0].labels.dtype)
        labels = np.concatenate([x.labels for x in parts], out=np.moveaxis(labels, -1, 0))
        return cls(xi, eta, weights / len(parts), labels)

    @cached_property
    def y(self) -> Array:
        """The labels as a compiled loss takes them."""
        return np.ascontiguousarray(np.moveaxis(self.labels, 0, -1), float)

    def part(self, k: int) -> slice:
        size = len(self.weights) // SCRAMBLES
        return slice(k * size, (k + 1) * size)

    def scramble(self, k: int) -> "Nodes":
        """One of the independent rules that these nodes pool."""
        own = self.part(k)
        return Nodes(
            self.xi[..., own], self.eta[..., own], SCRAMBLES * self.weights[own], self.labels[own]
        )
