"""One branch at one α, on as many nodes as it takes to be sure of it."""

from dataclasses import replace

import numpy as np

from attnphase import progress
from attnphase.theory.find import (
    FixedPoint,
    descended,
    distinct,
    find,
    find_all,
    follow,
    odds_of,
    revived,
    with_errors,
)
from attnphase.theory.system import System

CONVERGENCE = 0.7  # the quadrature error falls as nodes^−0.7
CERTAIN = 4  # standard errors between a growth factor and 1
MARGIN = 0.03  # more nodes move the end of a branch by less than this share of α


def more_nodes(count: int, excess: float, at_most: int) -> int:
    """Enough nodes to cut the error by the factor `excess`: 2 to `at_most` times as many."""
    doublings = np.ceil(np.log2(max(excess, 1)) / CONVERGENCE)
    return count * int(np.clip(2**doublings, 2, at_most))


def solve(alpha: float, system: System, branch: str) -> FixedPoint:
    """The branch, on as many nodes as its error estimate asks for."""
    return _refined(_sought(find(alpha, system, branch, system.counts.first)))


def solve_all(alpha: float, system: System) -> list[FixedPoint]:
    """Every distinct fixed point that can be found, the most symmetric first."""
    found = []
    for branch in progress.over(system.branches):
        firsts = find_all(alpha, system, branch, system.counts.first)
        found += distinct([_refined(_sought(first)) for first in firsts])
    return [point for point in found if point.status != "absent"]


def sketch(first: FixedPoint) -> FixedPoint:
    """What `solve` makes of its `first` point, short of nodes that would only narrow the errors.

    Where more nodes could lose the branch, it goes all the way. So a curve agrees with `solve`.
    """
    point = _sought(first)
    if point.status == "absent" or point.count >= _most(point):
        return point
    if point.status == "converged":
        count, odds = _surest_odds(point, odds_of(point))
        # Odds that needed more nodes mean an overlap that is mostly noise on these.
        near = follow(point, min(count, 4 * point.count)) if count > point.count else point
        if near.status == "converged" and (odds >= CERTAIN or _is_far_from_its_ends(near)):
            return near
    return _refined(point)


def _refined(point: FixedPoint) -> FixedPoint:
    """Add nodes until it has converged, and its errors meet the targets."""
    first, most = point.system.counts.first, _most(point)
    if point.status != "absent" and point.count < most <= 2 * point.count:
        point = _sought(follow(point, most))  # two error estimates would cost more
    while point.status != "absent":
        point = with_errors(point)
        excess = max(error / point.system.targets[k] for k, error in point.relative_errors.items())
        no_better = point.saddle.residual > 0.1 and point.count > first
        hopeless = no_better or point.status == "kinked"
        if point.count >= most or hopeless or (excess <= 1 and point.status == "converged"):
            break
        point = _sought(follow(point, min(most, more_nodes(point.count, excess, at_most=8))))
    return point


def _sought(point: FixedPoint) -> FixedPoint:
    """An absent branch is sought on more nodes, if it is so near its onset that they could tell."""
    if point.status != "absent" or point.odds is None:
        return point
    count, odds = _surest_odds(point, point.odds)
    return revived(replace(point, count=count), odds) if count > point.count else point


def _is_far_from_its_ends(point: FixedPoint) -> bool:
    """A branch with no overlap to lose has none."""
    has_ends = point.system.overlaps(point.saddle.state)
    alphas = point.alpha * np.array([1 - MARGIN, 1 + MARGIN]) if has_ends else ()
    moved = (
        descended(alpha, point.system, point.branch, point.saddle, point.count) for alpha in alphas
    )
    return all(each.status != "absent" for each in moved)


def _surest_odds(point: FixedPoint, odds: float) -> tuple[int, float]:
    """The nodes on which its odds are certain, or else the most, and the odds on those."""
    count = point.count
    while abs(odds) < CERTAIN and count < _most(point):
        count = min(_most(point), 4 * count)
        odds = odds_of(replace(point, count=count))
    return count, odds


def _most(point: FixedPoint) -> int:
    return point.system.most_nodes(point.saddle.state)
