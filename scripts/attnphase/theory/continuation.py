"""Pseudo-arclength continuation, which follows a fixed point along α while it is a minimum.

The fixed points form a curve r(δ, log α) = 0, where r is the residual of state evolution and δ are
the coordinates of a `Chart`. Each step has two parts. The predictor moves along the curve's tangent
t. The corrector returns to the curve at right angles to t, by Newton steps Δ that solve

    J Δ = −r        t · Δ = 0

J is the Jacobian of r. Here, J and all vectors have one last entry for log α.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.importance import Proposal
from attnphase.theory import equations as eq
from attnphase.theory.chart import Chart
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.newton import LARGEST_DT, instability
from attnphase.theory.stability import Response, Turning, response, turning

FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 0.6, 1.2, 0.1  # lengths of a step along the curve
MOST_POINTS = 150  # the most points that one call of `follow` finds
MOST_CORRECTIONS = 6  # the most Newton steps of one corrector
END_TOLERANCE = 0.05  # a curve this close to the end of the range, in log α, has reached it
CORRECTOR_TOLERANCE = 0.03  # the corrector stops after a Newton step that is smaller than this
STEEP_STEP = 0.02  # below this advance in log α, that tolerance shrinks in proportion

# A step that breaks one of these two limits may have skipped a fold, and is halved.
LARGEST_CORRECTION = 0.3  # the largest move of the corrector, in any coordinate
LEAST_COSINE = 0.8  # the least cosine between two successive tangents

UNSTABLE_EIGENVALUE = 0.15  # an eigenvalue of J above this is positive beyond the noise of J
SOFT_EIGENVALUE = -0.25  # an eigenvalue of J above this warns of a fold
CAUTIOUS_STEP = 0.35  # the longest advance in log α after that warning
ZERO_MARGIN = 2.0  # a curve ends at this multiple of the size at which an overlap or column is zero


class End(Enum):
    """An `End` is the reason for which the continuation of a curve has stopped."""

    OPEN = auto()  # the curve has reached the end of the range, and may go on
    DONE = auto()  # it has met a known curve, or has the most points allowed
    FADES = auto()  # an overlap goes to zero, at a bifurcation of the parent branch
    COLUMN = auto()  # a column collapses or starts to grow, or a scalar diverges
    FOLD = auto()  # the curve turns back in α, or stops being a minimum


@dataclass(frozen=True)
class CurvePoint:
    """A `CurvePoint` is a rough fixed point on a curve, whose properties use the coarse nodes.

    The `chart` holds its state. The `jacobian` has the shape (chart.size, chart.size + 1).
    """

    alpha: float
    chart: Chart
    jacobian: Array
    # The proximal problem on the coarse nodes, if it has been solved for a state nearby.
    nearby_minima: ProximalMinima | None = None
    next_step: float = FIRST_STEP  # the length of the next step of the continuation

    @cached_property
    def _coarse_minima(self) -> ProximalMinima:
        """Return the proximal problem on the coarse nodes, with any minima known from nearby."""
        system = self.chart.system
        return self.nearby_minima or ProximalMinima(
            system.proximal, system.nodes(system.counts.coarse, self.chart.branch)
        )

    @cached_property
    def hats(self) -> eq.Conjugates:
        """Return the conjugates on the coarse nodes, without the reweighting of a weak overlap.

        All branches share the noise of those nodes, so it largely cancels in a comparison.
        """
        return eq.conjugates(
            self.chart.system, self.chart.state, self._coarse_minima.nodes, self._coarse_minima
        )

    @cached_property
    def losses(self) -> Array:
        """Return the training loss on each scramble, as an array (scrambles,)."""
        return eq.potential(self.alpha, self.chart.system, self.chart.state, self.hats)

    @property
    def loss_scale(self) -> float:
        """Return the size of the coordinates' terms in the potential.

        Tolerances on the loss are relative to it, since a constant in the loss does not change it.
        """
        return self.chart.system.prior.loss_scale(self.chart.state)

    @cached_property
    def proposal(self) -> Proposal:
        """Choose the importance sampling with which fixed points near this one are refined.

        It widens the law of the nodes if rare sentences decide a mean, and is plain otherwise.
        """
        system, state = self.chart.system, self.chart.state
        if state.rank < system.seen_rank:
            # Rare sentences may keep a collapsed column alive, so include it at a tiny size.
            state = self.response.state
        return system.proposal_at(state)

    @cached_property
    def is_soft(self) -> bool:
        """Return True if the Jacobian has an eigenvalue near or above zero, as beside a fold."""
        return instability(self.jacobian) > SOFT_EIGENVALUE

    @property
    def column_grows(self) -> bool:
        """Return True if the state has a collapsed column that would grow again."""
        system, state = self.chart.system, self.chart.state
        return state.rank < system.seen_rank and self.growth["columns"] > 1

    @cached_property
    def response(self) -> Response:
        """Return state evolution linearised in the overlaps and columns that are zero here."""
        return response(self.alpha, self.chart.system, self.chart.state, self._coarse_minima)

    @property
    def growth(self) -> dict[str, float]:
        """Return the growth factor of each overlap that is zero, and of collapsed `columns`."""
        return self.response.growth

    @cached_property
    def turning(self) -> Turning | None:
        """Return the fastest mode that moves an overlap from some columns into others, if any."""
        return turning(self.alpha, self.chart.system, self.chart.state, self._coarse_minima)

    def tangent(self, previous: Array) -> Array:
        """Return the curve's unit tangent, oriented to have a positive product with `previous`.

        Both vectors have the chart's coordinates, followed by log α.
        """
        last_unit_vector = np.eye(len(previous))[-1]
        # Solve J t = 0 together with `previous` · t = 1.
        tangent = np.linalg.solve(bordered(self.jacobian, previous), last_unit_vector)
        return tangent / np.linalg.norm(tangent)


def bordered(jacobian: Array, constraint: Array) -> Array:
    """Return the Jacobian (n, n + 1) made square, with the `constraint` (n + 1,) as its last row.

    A tiny shift of the diagonal keeps it invertible along directions that the loss ignores.
    """
    return np.vstack([jacobian - np.eye(*jacobian.shape) / LARGEST_DT, constraint])


def follow(
    start: CurvePoint,
    way: int,
    end_alpha: float,
    is_known: Callable[[CurvePoint], bool],
    node_count: int,
) -> tuple[list[CurvePoint], End]:
    """Follow the curve from `start` toward `end_alpha`. Return the new points, and why they end.

    `way` is 1 toward larger α, and −1 toward smaller α. The continuation also stops at a point that
    `is_known` to lie on another curve. No step is shortened to land on `end_alpha`, so the points
    do not depend on where an earlier call has stopped.
    """
    if _has_reached(start, way, end_alpha):
        return [], End.OPEN
    points, reason = _take_steps(start, way, end_alpha, is_known, node_count)
    # Where a curve is steep, the noise of a step can outweigh its advance in α. Drop such points.
    monotonic = [start]
    for point in points:
        if (point.alpha - monotonic[-1].alpha) * way > 0:
            monotonic.append(point)
    return monotonic[1:], reason


def _has_reached(point: CurvePoint, way: int, end_alpha: float) -> bool:
    """Return True if the point is close to `end_alpha`, or past it in the direction `way`."""
    return way * np.log(end_alpha / point.alpha) <= END_TOLERANCE


def _take_steps(
    start: CurvePoint,
    way: int,
    end_alpha: float,
    is_known: Callable[[CurvePoint], bool],
    node_count: int,
) -> tuple[list[CurvePoint], End]:
    """Take predictor-corrector steps, and return the points after `start` and why they end.

    A step is halved if it fails, bends sharply, turns back in α or reaches a saddle. If it gets too
    short, the curve has a fold. The arguments are those of `follow`.
    """
    points = [start]
    length = start.next_step
    along_alpha = np.eye(start.chart.size + 1)[-1]
    tangent = start.tangent(way * along_alpha)
    while len(points) < MOST_POINTS:
        last = points[-1]
        if _has_reached(last, way, end_alpha):
            return points[1:], End.OPEN
        progress.doing(f"following the {last.chart.branch:.40} branch, at α = {last.alpha:.3g}")
        longest_advance = CAUTIOUS_STEP if last.is_soft else np.inf
        allowed_fraction = last.chart.step_fraction(length * tangent[:-1])
        length = min(length * allowed_fraction, longest_advance / abs(tangent[-1]))
        try:
            point, correction = _predict_and_correct(last, length * tangent, node_count)
            new_tangent = point.tangent(tangent) if point else tangent
        except np.linalg.LinAlgError:  # rounding has hidden a coordinate, so the step has failed
            point, correction, new_tangent = None, np.inf, tangent

        is_bent = new_tangent @ tangent < LEAST_COSINE and length > 3 * SHORTEST_STEP
        turns_back = way * new_tangent[-1] <= 0
        if not point or is_bent or turns_back or instability(point.jacobian) > UNSTABLE_EIGENVALUE:
            length = length / 2
            if length < SHORTEST_STEP:
                return points[1:], End.FOLD
            continue

        # `without_collapsed` returns the same chart unless a column has shrunk to zero.
        loses_column = point.chart.without_collapsed(ZERO_MARGIN) is not point.chart
        # The correction grows as the square of the step. Aim at a correction of 0.12.
        factor = np.clip((0.12 / (correction + 1e-9)) ** 0.5, 0.6, 1.6)
        length = min(LONGEST_STEP, length * factor)
        tangent = new_tangent
        point = replace(point, next_step=length)
        if loses_column or point.chart.has_run_away() or point.column_grows:
            return points[1:], End.COLUMN
        points.append(point)
        if point.chart.has_left_branch(ZERO_MARGIN):
            return points[1:], End.FADES
        if is_known(point):
            break
    return points[1:], End.DONE


def _predict_and_correct(
    last: CurvePoint, step: Array, node_count: int
) -> tuple[CurvePoint | None, float]:
    """Move by `step` from the last point, and return to the curve at right angles to the step.

    `step` has the chart's coordinates, followed by log α. Return the new point with the largest
    entry of the whole correction, or None and ∞ if the corrector does not converge.
    """
    # `recentred` gives a new chart around the state at a step, and `moved` only that state.
    chart = last.chart.recentred(step[:-1])
    alpha = last.alpha * np.exp(step[-1])
    minima = chart.new_minima(node_count)
    hats = chart.conjugates(minima)
    jacobian = chart.jacobian(alpha, minima, hats)
    if not np.isfinite(jacobian).all():
        return None, np.inf
    # The constraint's right-hand side is zero, so the last column of the inverse is not needed.
    inverse = np.linalg.inv(bordered(jacobian, step))[:, :-1]
    # Where the curve is steep, a small error would outweigh its whole advance in α.
    tolerance = CORRECTOR_TOLERANCE * min(1.0, abs(step[-1]) / STEEP_STEP)

    state = chart.state
    correction = np.zeros(len(step))
    for _ in range(MOST_CORRECTIONS):
        by_scramble = -chart.residuals(alpha * np.exp(correction[-1]), hats, state) @ inverse.T
        newton_step = by_scramble.mean(0)
        correction += newton_step
        if not np.abs(correction).max() < LARGEST_CORRECTION:
            break
        noise = by_scramble.std(0) / SCRAMBLES**0.5
        if (np.abs(newton_step) < np.maximum(tolerance, noise)).all():
            # A `CurvePoint` measures on the plain coarse nodes, so it can reuse only their minima.
            has_coarse_nodes = node_count == chart.system.counts.coarse and not chart.weak
            point = CurvePoint(
                alpha * np.exp(correction[-1]),
                chart.recentred(correction[:-1]),
                jacobian,
                minima if has_coarse_nodes else None,
            )
            return point, float(np.abs(correction).max())
        state = chart.moved(correction[:-1])
        hats = chart.conjugates(minima, state)
    return None, np.inf
