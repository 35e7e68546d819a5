"""Whether a fixed point is a minimum or a saddle, from its row."""

from collections.abc import Mapping
from typing import Any

GROWTHS = ("theta_growth", "m_growth", "split_growth")


def is_stable(row: Mapping[str, Any]) -> bool | None:
    """True if no overlap that the branch holds at zero would grow.

    A branch has a growth factor only for such an overlap. At Q = 0 the factors are not defined.
    """
    if row["status"] not in ("converged", "not_converged") or row["q"] == 0:
        return None
    return not any((row.get(name) or 0) > 1 for name in GROWTHS)
