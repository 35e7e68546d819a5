"""The branches along α for the figures' lines, on points that no study's grid decides."""

from itertools import pairwise

import numpy as np

from attnphase import progress
from attnphase.theory.describe import Row, describe
from attnphase.theory.find import with_errors
from attnphase.theory.verdicts import is_saddle
from attnphase.thresholds.landscape import Landscape

STEPS = 4  # in an octave, before any is halved
FEW = 5  # branches. Of more, those that are only saddles get no further points.
BENT = 0.01  # a step is halved if a value at its end is this far off the chord of its neighbours
FINEST_BENT, FINEST_END = 0.04, 0.008  # the shortest step there, and where a branch begins or ends


def octave(land: Landscape, first: float) -> list[Row]:
    """Every branch from α = `first` to twice that."""
    points = []
    for branch in progress.over(land.all):
        alphas = [float(f"{first * 2 ** (k / STEPS):.12g}") for k in range(STEPS + 1)]
        rows = [_row(land, branch, alpha) for alpha in alphas]
        is_minimum = any(row["status"] != "absent" and not is_saddle(row) for row in rows)
        while (is_minimum or len(land.all) <= FEW) and (more := _middles(land, branch, alphas)):
            alphas = sorted(alphas + more)
            rows += [_row(land, branch, alpha) for alpha in more]
        points += sorted(rows, key=lambda row: row["alpha"])
    return points


def _row(land: Landscape, branch: str, alpha: float) -> Row:
    """`growth` is the largest factor of an overlap that the branch holds at zero."""
    row = describe(with_errors(land.decided(branch, alpha)), brief=True)
    factors = [x for name, x in row.items() if name.endswith("growth")]
    errors = {f"{name}_err": row.get(f"{name}_err") for name in land.system.reported}
    stability = {"growth": max(factors, default=None), "replicon": row.get("replicon")}
    return land.row(branch, alpha) | stability | errors


def _middles(land: Landscape, branch: str, alphas: list[float]) -> list[float]:
    found = [land.decided(branch, alpha) for alpha in alphas]
    there = np.array([point.status != "absent" for point in found])
    names = land.system.drawn
    # In the square, since an overlap grows from its onset as a square root.
    y = np.array([[point.values.get(name, np.nan) ** 2 for name in names] for point in found])
    x, scale = np.array(alphas)[:, None], np.nan_to_num(y).max(0)
    chord = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    bent = np.pad((np.abs(y[1:-1] - chord) > 2 * BENT * scale).any(1), 1)
    middles = []
    for k, (low, high) in enumerate(pairwise(alphas)):
        step = high / low - 1
        ends = there[k] != there[k + 1] and step > FINEST_END
        if ends or ((bent[k] or bent[k + 1]) and step > FINEST_BENT):
            middles.append(float(f"{(low * high) ** 0.5:.12g}"))
    return middles
