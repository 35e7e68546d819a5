"""BFGS on many inner problems in lockstep, one in each lane, so that the loops vectorise.

The caller evaluates the loss at every lane's trial point, and `advance` does the rest. A lane that
finishes records its minimum and takes the next start. Arrays have a column for each lane, and z is
flattened to n entries.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.compiled import compiled, inlined

NONE = 1e300  # the value in an empty place
KEPT = 3  # minima for each node
LONGEST = 0.5  # step
PRECISION = 1e-9  # a descent ends at a step whose square is this share of ‖z − μ‖²
SAME, BOUND_FOR = 1e-5, 4e-4  # squared distances to a known minimum
# The rows of `Lanes.vectors`, and of `Lanes.scalars`.
TRIAL, NEW_GRAD, Z, GRAD, STEP, MU, KNOWN, Y, HY = range(9)
NEW_VALUE, VALUE, RADIUS, LEFT, OWNER, SY, SLOPE, YHY, GOOD, SIZE, AWAY, APART = range(12)

# (z, T, the lanes in use, the value's row, the gradient's rows), which it fills
Loss = Callable[[Array, Array, int, Array, Array], None]


class Minima(NamedTuple):
    """For each node, some points z with their inverse Hessians H and their values M."""

    z: Array  # (nodes, places, n)
    H: Array  # (nodes, places, n²), or (1, 1, n²) for all
    M: Array  # (nodes, places)

    @classmethod
    def empty(cls, nodes: int, n: int) -> "Minima":
        shape = nodes, KEPT
        return cls(np.empty((*shape, n)), np.empty((*shape, n * n)), np.full(shape, NONE))


def descend(
    loss: Loss, lanes: int, mu: Array, T: Array, metric: Array, starts: Minima, found: Minima
) -> None:
    """Minimise ½ (z − μ)ᵀ metric (z − μ) + loss from each start, and add the ends to `found`."""
    n, (count, L, _) = len(metric), T.shape
    vectors, scalars = np.zeros((HY + 1, n, lanes)), np.zeros((APART + 1, lanes))
    H, T_lanes = np.zeros((n * n, lanes)), np.zeros((L, L, lanes))
    z, grad = (vectors[row].reshape(L, -1, lanes) for row in (TRIAL, NEW_GRAD))
    scalars[OWNER] = -1
    state = vectors, scalars, H, T_lanes.reshape(L * L, lanes)
    problems = mu.reshape(count, n), T.reshape(count, L * L), *starts, *found
    width, cursor, value = lanes, 0, scalars[NEW_VALUE]
    while True:
        width, cursor = _exchange(*state, width, cursor, *problems)
        if width == 0:
            return
        loss(z, T_lanes, width, value, grad)
        _advance(vectors, scalars, H, metric, width)


@compiled
def _advance(v: Array, x: Array, H: Array, metric: Array, width: int) -> None:
    """Judge the trial point, learn from it, and choose the next."""
    n, lanes = len(metric), range(width)
    x[SY:, :width] = 0.0
    for a in range(n):
        for b in range(n):
            weight = metric[a, b]
            if weight != 0.0:
                for i in lanes:
                    force = weight * (v[TRIAL, b, i] - v[MU, b, i])
                    v[NEW_GRAD, a, i] += force
                    x[NEW_VALUE, i] += 0.5 * force * (v[TRIAL, a, i] - v[MU, a, i])
    _learn(v, x, H, n, width)
    for a in range(n):
        for i in lanes:
            v[Z, a, i] = v[TRIAL, a, i] if x[GOOD, i] > 0.0 else v[Z, a, i]
        for i in lanes:
            v[GRAD, a, i] = v[NEW_GRAD, a, i] if x[GOOD, i] > 0.0 else v[GRAD, a, i]
    x[SLOPE, :width] = 0.0
    for a in range(n):
        for i in lanes:
            v[STEP, a, i] = 0.0
        for b in range(n):
            for i in lanes:
                v[STEP, a, i] -= H[a * n + b, i] * v[GRAD, b, i]
        for i in lanes:
            x[SIZE, i] += v[STEP, a, i] ** 2
        for i in lanes:
            x[SLOPE, i] += v[STEP, a, i] * v[GRAD, a, i]
        for i in lanes:
            x[AWAY, i] += (v[Z, a, i] - v[MU, a, i]) ** 2
        for i in lanes:
            x[APART, i] += (v[Z, a, i] + v[STEP, a, i] - v[KNOWN, a, i]) ** 2
    for i in lanes:
        small = PRECISION * x[AWAY, i] + 1e-26
        arrived = x[SIZE, i] < small
        known = (x[SIZE, i] < 0.01) & (x[APART, i] < BOUND_FOR)
        stuck = x[RADIUS, i] ** 2 < 0.01 * small
        x[VALUE, i] = NONE if known else x[VALUE, i] + (0.5 * x[SLOPE, i] if arrived else 0.0)
        x[LEFT, i] = 0.0 if arrived | known | stuck else x[LEFT, i] - 1.0
        share = min(1.0, x[RADIUS, i] / math.sqrt(x[SIZE, i] + 1e-300))
        x[GOOD, i] = 1.0 if arrived else share if x[LEFT, i] > 0.0 else 0.0
    for a in range(n):
        for i in lanes:
            v[STEP, a, i] *= x[GOOD, i]
        for i in lanes:
            v[TRIAL, a, i] = v[Z, a, i] + v[STEP, a, i]


@inlined
def _learn(v: Array, x: Array, H: Array, n: int, width: int) -> None:
    """Update H along the step s that was tried, with y the change of the gradient."""
    lanes = range(width)
    for a in range(n):
        for i in lanes:
            v[Y, a, i] = v[NEW_GRAD, a, i] - v[GRAD, a, i]
        for i in lanes:
            x[SY, i] += v[STEP, a, i] * v[Y, a, i]
        for i in lanes:
            x[SLOPE, i] += v[STEP, a, i] * v[GRAD, a, i]
        for i in lanes:
            x[SIZE, i] += v[STEP, a, i] ** 2
    for a in range(n):
        for i in lanes:
            v[HY, a, i] = 0.0
        for b in range(n):
            for i in lanes:
                v[HY, a, i] += H[a * n + b, i] * v[Y, b, i]
        for i in lanes:
            x[YHY, i] += v[Y, a, i] * v[HY, a, i]
    for i in lanes:
        good = x[NEW_VALUE, i] <= x[VALUE, i] * (1 + 1e-13)
        length = math.sqrt(x[SIZE, i])
        convex = x[SY, i] > -0.05 * x[SLOPE, i] + 1e-200
        inverse = 1.0 / (x[SY, i] if convex else 1e-200 - x[SLOPE, i])
        # Flat or concave along the step: take longer ones in its direction.
        longer = 2 * inverse if good & (length < 0.99 * x[RADIUS, i]) else 0.0
        x[SY, i] = inverse if convex else 0.0
        x[YHY, i] = inverse * (1 + inverse * x[YHY, i]) if convex else longer
        x[RADIUS, i] = min(LONGEST, 2 * x[RADIUS, i]) if good else 0.4 * length
        x[VALUE, i] = x[NEW_VALUE, i] if good else x[VALUE, i]
        x[GOOD, i] = 1.0 if good else 0.0
        x[SIZE, i] = 0.0
    for a in range(n):
        for b in range(n):
            for i in lanes:
                s_a, s_b = v[STEP, a, i], v[STEP, b, i]
                cross = s_a * v[HY, b, i] + v[HY, a, i] * s_b
                H[a * n + b, i] += x[YHY, i] * s_a * s_b - x[SY, i] * cross


@inlined
def _record(v: Array, x: Array, H: Array, i: int, z: Array, Hs: Array, M: Array) -> None:
    """Keep lane i's end in the place of the same minimum, or else of the highest."""
    node, n, place = int(x[OWNER, i]), v.shape[1], 0
    for k in range(KEPT):
        if M[node, k] == NONE:
            place = k
            break
        distance = 0.0
        for a in range(n):
            distance += (v[TRIAL, a, i] - z[node, k, a]) ** 2
        if distance < SAME:
            place = k
            break
        if M[node, k] > M[node, place]:
            place = k
    if x[VALUE, i] < M[node, place]:
        M[node, place] = x[VALUE, i]
        for a in range(n):
            z[node, place, a] = v[TRIAL, a, i]
        for a in range(n * n):
            Hs[node, place, a] = H[a, i]


@compiled
def _exchange(
    v: Array,
    x: Array,
    H: Array,
    T_lanes: Array,
    width: int,
    cursor: int,
    mu: Array,
    T: Array,
    start_z: Array,
    start_H: Array,
    start_M: Array,
    found_z: Array,
    found_H: Array,
    found_M: Array,
) -> tuple[int, int]:
    """Refill the finished lanes, or close the gap. All nodes get their first start first."""
    (count, places), n, shared = start_M.shape, v.shape[1], start_H.shape[:2] == (1, 1)
    place, node = divmod(cursor, count)
    i = 0
    while i < width:
        if x[LEFT, i] > 0.0:
            i += 1
            continue
        if x[OWNER, i] >= 0.0 and x[VALUE, i] < NONE:
            _record(v, x, H, i, found_z, found_H, found_M)
        while place < places and start_M[node, place] == NONE:
            place, node = (place + 1, 0) if node == count - 1 else (place, node + 1)
        if place == places:
            width -= 1
            for a in range(n):
                for row in range(len(v)):
                    v[row, a, i] = v[row, a, width]
            for rows in (x, H, T_lanes):
                for row in range(len(rows)):
                    rows[row, i] = rows[row, width]
            continue
        watched = shared and found_M[node, 0] < NONE
        for a in range(n):
            v[TRIAL, a, i], v[MU, a, i], v[STEP, a, i] = start_z[node, place, a], mu[node, a], 0.0
            v[KNOWN, a, i] = found_z[node, 0, a] if watched else 1e9
        for a in range(n * n):
            H[a, i] = start_H[0, 0, a] if shared else start_H[node, place, a]
        for a in range(len(T_lanes)):
            T_lanes[a, i] = T[node, a]
        x[VALUE, i], x[RADIUS, i], x[LEFT, i], x[OWNER, i] = NONE, LONGEST, 40 + 8 * n, node
        place, node = (place + 1, 0) if node == count - 1 else (place, node + 1)
        i += 1
    return width, place * count + node
