"""BFGS on many inner problems in lockstep, one in each lane, so that the loops vectorise.

The caller evaluates the loss at every lane's trial point, and `_advance` does the rest. A lane that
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
REMEMBERED = 12  # the largest n at which a node keeps the inverse Hessians of its minima
LONGEST = 0.5  # step, and its share of ‖z − μ‖ where that is above 1
PRECISION = 1e-9  # a descent ends at a step whose square is this share of ‖z − μ‖²
SAME, BOUND_FOR = 1e-5, 4e-4  # squared distances to a known minimum
STRAGGLERS, LAST_TRIES = 0.003, 4  # a round costs as much as some hundreds of nodes in it
LANE_BYTES = 2**24  # for the inverse Hessians, or for the L × L matrices, of all lanes

# (z, y, the lanes in use, the value's row, the gradient's rows), which it fills
Loss = Callable[[Array, Array, int, Array, Array], None]


class Minima(NamedTuple):
    """For each node, some points z with their inverse Hessians H and their values M."""

    z: Array  # (nodes, places, n)
    H: Array  # (nodes, places, n²); or (1, 1, n²) for all; or empty, beyond `REMEMBERED`
    M: Array  # (nodes, places)
    are_kicks: bool = False  # a descent from one ends once it is bound for a known minimum

    @classmethod
    def empty(cls, nodes: int, n: int) -> "Minima":
        shape, entries = (nodes, KEPT), n * n if n <= REMEMBERED else 0
        return cls(np.empty((*shape, n)), np.empty((*shape, entries)), np.full(shape, NONE))


class Vectors(NamedTuple):
    """Each (n, lanes). They are views of one array, which costs less to hand to compiled code."""

    trial: Array
    trial_grad: Array
    z: Array  # the best point so far
    grad: Array
    step: Array  # from z to the trial
    mu: Array
    rival: Array  # the node's known minimum
    change: Array  # of the gradient over the step: BFGS's y
    H_change: Array


class Scalars(NamedTuple):
    """Each (lanes,)."""

    trial_value: Array
    value: Array
    radius: Array  # of the next step, at most
    tries: Array  # left; none in a lane that is free
    node: Array
    # The rest is made anew in each round. First, of the step that was tried:
    curvature: Array  # step · change
    slope: Array  # step · grad
    length2: Array
    change_H_change: Array
    accepted: Array
    outer_weight: Array  # of step stepᵀ, in the update of H
    cross_weight: Array  # of step H_changeᵀ and its transpose
    # Then, of the full step that H proposes next:
    next_length2: Array
    next_slope: Array
    from_mu2: Array  # ‖z − μ‖²
    from_rival2: Array
    share: Array  # of that step, which is taken


LASTING = Scalars._fields.index("curvature")


def lanes_for(L: int, k: int, most: int) -> int:
    """No power of two, or all rows would compete for the same cache lines."""
    return min(most, 8 + 16 * max(1, LANE_BYTES // (16 * 8 * (L * k) ** 2)))


def shielded(loss: Loss) -> Loss:
    """A NaN is a step too far, from which BFGS comes back."""

    def finite(z: Array, y: Array, width: int, value: Array, grad: Array) -> None:
        loss(z, y, width, value, grad)
        if not np.isfinite(value[:width].sum() + grad[..., :width].sum()):
            lost = ~np.isfinite(value + grad.sum((0, 1)))
            value[lost], grad[..., lost] = 1e30, 0.0

    return finite


def descend(
    loss: Loss,
    lanes: int,
    stragglers: float,
    mu: Array,
    y: Array,
    metric: Array,
    starts: Minima,
    found: Minima,
) -> None:
    """Minimise ½ (z − μ)ᵀ metric (z − μ) + loss from each start, and add the ends to `found`.

    Once only the share `stragglers` of the nodes is left, those get `LAST_TRIES` more steps. The
    next solve takes them further.
    """
    n, (count, L, _) = len(metric), mu.shape
    vectors = np.zeros((len(Vectors._fields), n, lanes))
    scalars, H = np.zeros((len(Scalars._fields), lanes)), np.zeros((n * n, lanes))
    v, x, labels = Vectors(*vectors), Scalars(*scalars), np.zeros((*y.shape[1:], lanes))
    z, grad = v.trial.reshape(L, -1, lanes), v.trial_grad.reshape(L, -1, lanes)
    x.node[:] = -1
    state = vectors, scalars, H, labels.reshape(-1, lanes)
    own = mu.reshape(count, n), y.reshape(count, -1).astype(float, copy=False)
    problems, width, cursor = (*own, *starts, *found[:3]), lanes, 0
    while True:
        width, cursor = _exchange(*state, width, cursor, *problems)
        if width == 0:
            return
        if width <= min(stragglers * count, lanes - 1):
            np.minimum(x.tries, LAST_TRIES, out=x.tries)
        loss(z, labels.astype(y.dtype, copy=False), width, x.trial_value, grad)
        _advance(vectors, scalars, H, metric, width)


@inlined
def _named(v: Array, x: Array) -> tuple[Vectors, Scalars]:
    vectors = Vectors(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8])
    lasting, tried = (x[0], x[1], x[2], x[3], x[4]), (x[5], x[6], x[7], x[8], x[9], x[10], x[11])
    return vectors, Scalars(*lasting, *tried, x[12], x[13], x[14], x[15], x[16])


@compiled
def _advance(vectors: Array, scalars: Array, H: Array, metric: Array, width: int) -> None:
    """Judge the trial point, learn from it, and choose the next."""
    (v, x), n, lanes = _named(vectors, scalars), len(metric), range(width)
    scalars[LASTING:, :width] = 0.0
    for a in range(n):
        for b in range(n):
            weight = metric[a, b]
            if weight != 0.0:
                for i in lanes:
                    force = weight * (v.trial[b, i] - v.mu[b, i])
                    v.trial_grad[a, i] += force
                    x.trial_value[i] += 0.5 * force * (v.trial[a, i] - v.mu[a, i])
    _learn(v, x, H, n, width)
    for a in range(n):
        for i in lanes:
            v.z[a, i] = v.trial[a, i] if x.accepted[i] > 0.0 else v.z[a, i]
        for i in lanes:
            v.grad[a, i] = v.trial_grad[a, i] if x.accepted[i] > 0.0 else v.grad[a, i]
    _propose(v, x, H, n, width)
    for i in lanes:
        small = PRECISION * x.from_mu2[i] + 1e-26
        arrived = x.next_length2[i] < small
        known = (x.next_length2[i] < 0.01) & (x.from_rival2[i] < BOUND_FOR)
        stuck = x.radius[i] ** 2 < 0.01 * small
        x.value[i] = NONE if known else x.value[i] + (0.5 * x.next_slope[i] if arrived else 0.0)
        x.tries[i] = 0.0 if arrived | known | stuck else x.tries[i] - 1.0
        x.radius[i] = min(x.radius[i], LONGEST * math.sqrt(max(1.0, x.from_mu2[i])))
        share = min(1.0, x.radius[i] / math.sqrt(x.next_length2[i] + 1e-300))
        x.share[i] = 1.0 if arrived else share if x.tries[i] > 0.0 else 0.0
    for a in range(n):
        for i in lanes:
            v.step[a, i] *= x.share[i]
        for i in lanes:
            v.trial[a, i] = v.z[a, i] + v.step[a, i]


@inlined
def _learn(v: Vectors, x: Scalars, H: Array, n: int, width: int) -> None:
    """Accept or reject the step that was tried, and update H along it."""
    lanes = range(width)
    for a in range(n):
        for i in lanes:
            v.change[a, i] = v.trial_grad[a, i] - v.grad[a, i]
        for i in lanes:
            x.curvature[i] += v.step[a, i] * v.change[a, i]
        for i in lanes:
            x.slope[i] += v.step[a, i] * v.grad[a, i]
        for i in lanes:
            x.length2[i] += v.step[a, i] ** 2
    for a in range(n):
        for i in lanes:
            v.H_change[a, i] = 0.0
        for b in range(n):
            for i in lanes:
                v.H_change[a, i] += H[a * n + b, i] * v.change[b, i]
        for i in lanes:
            x.change_H_change[i] += v.change[a, i] * v.H_change[a, i]
    for i in lanes:
        good = x.trial_value[i] <= x.value[i] + 1e-13 * abs(x.value[i])
        length = math.sqrt(x.length2[i])
        convex = x.curvature[i] > -0.05 * x.slope[i] + 1e-200
        inverse = 1.0 / (x.curvature[i] if convex else 1e-200 - x.slope[i])
        # Flat or concave along the step: take longer ones in its direction.
        longer = 2 * inverse if good & (length < 0.99 * x.radius[i]) else 0.0
        x.cross_weight[i] = inverse if convex else 0.0
        x.outer_weight[i] = inverse * (1 + inverse * x.change_H_change[i]) if convex else longer
        x.radius[i] = 2 * x.radius[i] if good else 0.4 * length
        x.value[i] = x.trial_value[i] if good else x.value[i]
        x.accepted[i] = 1.0 if good else 0.0
    for a in range(n):
        for b in range(n):
            for i in lanes:
                s_a, s_b = v.step[a, i], v.step[b, i]
                cross = s_a * v.H_change[b, i] + v.H_change[a, i] * s_b
                H[a * n + b, i] += x.outer_weight[i] * s_a * s_b - x.cross_weight[i] * cross


@inlined
def _propose(v: Vectors, x: Scalars, H: Array, n: int, width: int) -> None:
    """The step −H grad, and where it would lead."""
    lanes = range(width)
    for a in range(n):
        for i in lanes:
            v.step[a, i] = 0.0
        for b in range(n):
            for i in lanes:
                v.step[a, i] -= H[a * n + b, i] * v.grad[b, i]
        for i in lanes:
            x.next_length2[i] += v.step[a, i] ** 2
        for i in lanes:
            x.next_slope[i] += v.step[a, i] * v.grad[a, i]
        for i in lanes:
            x.from_mu2[i] += (v.z[a, i] - v.mu[a, i]) ** 2
        for i in lanes:
            x.from_rival2[i] += (v.z[a, i] + v.step[a, i] - v.rival[a, i]) ** 2


@inlined
def _record(end: Array, value: float, H: Array, i: int, node: int, found: Minima) -> None:
    """Keep lane i's end in the place of the same minimum, or else of the highest."""
    place = 0
    for k in range(KEPT):
        if found.M[node, k] == NONE:
            place = k
            break
        distance = 0.0
        for a in range(len(end)):
            distance += (end[a, i] - found.z[node, k, a]) ** 2
        if distance < SAME:
            place = k
            break
        if found.M[node, k] > found.M[node, place]:
            place = k
    if value < found.M[node, place]:
        found.M[node, place] = value
        for a in range(len(end)):
            found.z[node, place, a] = end[a, i]
        for a in range(found.H.shape[2]):
            found.H[node, place, a] = H[a, i]


@compiled
def _exchange(
    vectors: Array,
    scalars: Array,
    H: Array,
    labels: Array,
    width: int,
    cursor: int,
    mu: Array,
    y: Array,
    start_z: Array,
    start_H: Array,
    start_M: Array,
    are_kicks: bool,
    found_z: Array,
    found_H: Array,
    found_M: Array,
) -> tuple[int, int]:
    """Refill the finished lanes, or close the gap. All nodes get their first start first."""
    (v, x), found = _named(vectors, scalars), Minima(found_z, found_H, found_M, False)
    (count, places), n, shared = start_M.shape, len(v.z), start_H.shape[:2] == (1, 1)
    place, node = divmod(cursor, count)
    i = 0
    while i < width:
        if x.tries[i] > 0.0:
            i += 1
            continue
        if x.node[i] >= 0.0 and x.value[i] < NONE:
            _record(v.trial, x.value[i], H, i, int(x.node[i]), found)
        while place < places and start_M[node, place] == NONE:
            place, node = (place + 1, 0) if node == count - 1 else (place, node + 1)
        if place == places:
            width -= 1
            for a in range(n):
                for row in range(len(vectors)):
                    vectors[row, a, i] = vectors[row, a, width]
            for rows in (scalars, H, labels):
                for row in range(len(rows)):
                    rows[row, i] = rows[row, width]
            continue
        watched = are_kicks and found_M[node, 0] < NONE
        for a in range(n):
            v.trial[a, i], v.mu[a, i], v.step[a, i] = start_z[node, place, a], mu[node, a], 0.0
            v.rival[a, i] = found_z[node, 0, a] if watched else 1e9
        for a in range(n * n):
            H[a, i] = start_H[0, 0, a] if shared else start_H[node, place, a]
        for a in range(len(labels)):
            labels[a, i] = y[node, a]
        x.value[i], x.radius[i], x.tries[i], x.node[i] = NONE, LONGEST, 40 + 8 * n, node
        place, node = (place + 1, 0) if node == count - 1 else (place, node + 1)
        i += 1
    return width, place * count + node
