"""The numbers that theory and training both report of a student."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model

PREFIXES = A, B2, OVERLAP = "a_", "b2_", "overlap_"


def names(model: Model) -> list[str]:
    return [
        *(f"{A}{column}_{direction}" for column in model.columns for direction in model.directions),
        *(f"{B2}{column}" for column in model.columns),
        *(f"{OVERLAP}{direction}" for direction in model.directions),
    ]


def summary(model: Model, a: Array, B_squared: Array) -> dict[str, float]:
    """a, the diagonal of B², and the norm of a along each direction, which no sign changes."""
    values = np.concatenate([a.ravel(), np.diag(B_squared), np.linalg.norm(a, axis=0)])
    return dict(zip(names(model), values.tolist(), strict=True))
