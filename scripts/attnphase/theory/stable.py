"""Whether a fixed point is a minimum that the equations describe, from its row."""

import math
from collections.abc import Mapping
from typing import Any

GROWTHS = ("theta_growth", "m_growth", "split_growth")


def is_saddle(row: Mapping[str, Any]) -> bool:
    """An overlap that the branch holds at zero would grow. Only those have a growth factor."""
    return any((row.get(name) or 0) > 1 for name in GROWTHS)


def is_past_replica_symmetry(row: Mapping[str, Any]) -> bool | None:
    """Its replicon exceeds 1. At Q = 0 there is none."""
    replicon = row.get("replicon")
    return None if replicon is None or math.isnan(replicon) else bool(replicon > 1)


def is_stable(row: Mapping[str, Any]) -> bool | None:
    """Neither of the two. It is not known at Q = 0, or where the solve did not converge."""
    if row["status"] != "converged" or row["q"] == 0:
        return None
    return not (is_saddle(row) or is_past_replica_symmetry(row))
