"""What each of several heads carries."""

from typing import TypedDict, cast

import numpy as np

from attnphase.model.arrays import Array

MAX_HEADS = 3
APART = 0.5  # the `split` from which heads count as having divided the work


class HeadColumns(TypedDict, total=False):
    theta_head1: float
    theta_head2: float
    theta_head3: float
    m_head1: float
    m_head2: float
    m_head3: float
    split: float


def by_head(theta: Array, m: Array, heads: int) -> HeadColumns:
    """From θ (R, r*) and m (L, R). One head has none of these columns.

    `split` is sin² of the angle between the heads' θ and their m. It is 1 if no head carries both,
    and 0 if all carry them in one proportion.
    """
    if heads == 1:
        return {}
    theta = np.linalg.norm(theta.reshape(heads, -1), axis=1)
    m = np.linalg.norm(m.T.reshape(heads, -1), axis=1) / np.sqrt(len(m))
    row = {f"theta_head{h}": float(x) for h, x in enumerate(theta, 1)}
    row |= {f"m_head{h}": float(x) for h, x in enumerate(m, 1)}
    if theta.any() and m.any():
        row["split"] = max(0.0, float(1 - (theta @ m) ** 2 / (theta @ theta * (m @ m))))
    return cast(HeadColumns, row)
