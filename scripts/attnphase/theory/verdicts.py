"""Verdicts on fixed points, from their rows: which are minima, and which is the global one."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.row import GROWTHS

TIE = 1e-3  # losses this close are within the noise of the nodes


def lowest(losses: Array, saddles: Array | bool = False) -> Array:
    """Along the first axis, the index of the global minimum. NaN is a branch that is absent.

    A saddle has something below it, so it loses a tie. That decides just past an onset, where the
    losses of a branch and of the one that grows out of it agree within their errors.
    """
    return np.nan_to_num(losses + TIE * np.abs(losses) * saddles, nan=np.inf).argmin(0)


def is_saddle(row: Mapping[str, Any]) -> bool:
    """An overlap that the branch holds at zero would grow. Only those have a growth factor."""
    return any((row.get(name) or 0) > 1 for name in GROWTHS)


def is_past_replica_symmetry(row: Mapping[str, Any]) -> bool | None:
    """Its replicon exceeds 1. None if it has no replicon."""
    replicon = row.get("replicon")
    return None if replicon is None or math.isnan(replicon) else bool(replicon > 1)


def is_stable(row: Mapping[str, Any]) -> bool | None:
    """Neither of the two. None if that is not known."""
    if row["status"] != "converged":
        return None
    if is_saddle(row):
        return False
    return None if (is_past := is_past_replica_symmetry(row)) is None else not is_past
