"""The Hessian's density, outliers and lowest eigenvalue, at a fixed point or at a start."""

from collections.abc import Callable, Mapping
from heapq import nsmallest
from itertools import groupby

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.earlier import earlier_of
from attnphase.model.estimate import SCRAMBLES, is_precise, standard_error
from attnphase.model.hessian import ALL_ZERO, GRADIENT_JUMPS, POINTS, Hessian, eigenvalue_grid
from attnphase.model.rotations import flat_rotations, penalty_keeps_rotations
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.hessian.bulk import Bulk, Resolvent
from attnphase.theory.hessian.expansion import Expansion, expansion_at_minimum, expansion_at_start
from attnphase.theory.hessian.outliers import Outliers
from attnphase.theory.nodes import Nodes
from attnphase.theory.point import FixedPoint
from attnphase.theory.system import Start, System

MOST_FIELDS = 16  # the largest L R with several columns. Each sentence costs the cube of that.
HEIGHT = 1e-6  # Im ζ for the density at x, relative to the distance of x from the lower edge
GAP_DENSITY = 1e-4  # x is in a gap if the density times that distance is below this
SMALL_EIGENVALUE = 0.1  # an error is judged against at least this fraction of the bulk's width

TOO_LARGE = (
    f"with several columns, the theory of the Hessian takes at most {MOST_FIELDS} tokens × columns"
)
NOT_AT_START = (
    "the theory does not cover the Hessian at a start with a held norm (weight_norm), or after an "
    "earlier fit"
)
UNDEFINED = "the loss has no finite second derivative on some sentences"
UNSOLVED = "the equations for the density did not converge at some eigenvalues"


def spectrum_at_point(point: FixedPoint) -> Hessian:
    """Return the Hessian's spectrum at a fixed point.

    For the error of the lowest eigenvalue, each scramble is expanded around its own solution.
    """
    system, alpha = point.system, point.alpha
    nodes = system.nodes(_node_count(system), point.branch)
    minima = ProximalMinima(system.proximal, nodes)

    def expand(scramble: int | None) -> Expansion:
        if scramble is None:
            return expansion_at_minimum(alpha, system, point.state, minima)
        return expansion_at_minimum(
            alpha, system, point.states[scramble], minima.scramble(scramble)
        )

    return _spectrum(system, nodes, point.state.scalars, expand, point.stretch)


def spectrum_at_start(system: System, alpha: float, start: Start) -> Hessian:
    """Return the Hessian's spectrum at a start of training, before any step is taken."""
    if system.task.norm or earlier_of(system.model):
        return Hessian("unsupported", NOT_AT_START)
    # A start need not have any symmetry, so take the nodes of the branch with the most overlaps.
    overlaps = system.group.nonzero_overlaps
    least_symmetric = max(overlaps, key=lambda branch: len(overlaps[branch]))
    nodes = system.nodes(_node_count(system), least_symmetric)

    def expand(scramble: int | None) -> Expansion:
        sample = nodes if scramble is None else nodes.scramble(scramble)
        return expansion_at_start(alpha, system, start, sample)

    return _spectrum(system, nodes, np.array(start.scalars, float), expand)


def _node_count(system: System) -> int:
    """Return twice the number of coarse nodes, times `effort` rounded up to a power of two."""
    return (2 * system.counts.coarse) << (system.effort - 1).bit_length()


def _spectrum(
    system: System,
    nodes: Nodes,
    scalars: Array,
    expand: Callable[[int | None], Expansion],
    stretch: float = 1.0,
) -> Hessian:
    """Return the density, the outliers and the lowest eigenvalue, or why they are `unsupported`.

    `expand` gives the risk to second order around the student: on one scramble, or on all `nodes`
    if it is passed None. `scalars` are the student's. The zero eigenvalues of flat rotations are
    left out.

    The scatter of the scrambles enters the error of the lowest eigenvalue. If each scramble's
    student was moved only 1/`stretch` of the way to its solution, that scatter is multiplied by
    `stretch`.
    """
    proximal = system.proximal
    # These sentences, with random fields, show whether the loss has kinks or flat rotations.
    y = nodes.y[..., nodes.scramble_slice(0)]
    z = (proximal.field * nodes.xi)[..., nodes.scramble_slice(0)]
    if system.R > 1 and system.L * system.R > MOST_FIELDS:
        return Hessian("unsupported", TOO_LARGE)
    if proximal.loss.gradient_jumps(y, z):
        return Hessian("unsupported", GRADIENT_JUMPS)
    expansion = expand(None)
    if not expansion.coordinates.is_free.any():  # an L1 penalty holds every weight at zero
        return Hessian("unsupported", ALL_ZERO)
    # D has each sentence's Hessian of the loss.
    if not np.isfinite(expansion.sentences.D).all():
        return Hessian("unsupported", UNDEFINED)
    rotations = np.empty((0, system.R, system.R))
    if penalty_keeps_rotations(system.task):
        rotations = flat_rotations(system.model, proximal.loss, y, z, scalars)

    with np.errstate(all="ignore"):  # Newton's method rejects a step that overflows
        bulk = Bulk.of(expansion)
        search = Outliers(expansion, bulk, rotations)
        points, densities, in_gaps = _density_and_gap_outliers(search)
        outliers = np.sort([*search.beyond_edge(-1), *in_gaps, *search.beyond_edge(1)])
        estimates = [_lowest_eigenvalue(expand(k), rotations) for k in range(SCRAMBLES)]

    lowest = min([bulk.lower_edge, *outliers])
    # An edge that rare sentences decide moves with their number. The scatter does not show that,
    # but the difference between one scramble and all of them does.
    error = float(np.hypot(stretch * standard_error(estimates), np.mean(estimates) - lowest))
    error += bulk.precision(lowest)
    is_reliable = bool(is_precise(max(abs(lowest), SMALL_EIGENVALUE * bulk.width), error))
    has_failed = np.isnan(densities).any()
    status = "not_converged" if has_failed else "converged"
    reason = UNSOLVED if has_failed else None
    return Hessian(status, reason, float(lowest), error, is_reliable, outliers, points, densities)


def _lowest_eigenvalue(expansion: Expansion, rotations: Array) -> float:
    """Return the lower edge of the bulk, or the lowest outlier below that edge."""
    search = Outliers(expansion, Bulk.of(expansion), rotations)
    return min([search.bulk.lower_edge, *search.beyond_edge(-1)])


def _density_and_gap_outliers(search: Outliers) -> tuple[Array, Array, list[float]]:
    """Return points across the bulk, the density at each, and the outliers in the bulk's gaps.

    Half of the points are added where the density changes most, so that they resolve its peaks. The
    density is NaN where the Dyson equation was not solved.
    """
    bulk = search.bulk
    low, high = bulk.lower_edge, -bulk.negated().lower_edge
    resolvents: dict[float, Resolvent | None] = {}
    densities = {low: 0.0, high: 0.0}

    def density_at(x: float) -> float:
        """Return the density at x, or zero in a gap. The solve starts from the two nearest ones."""
        solved = (other for other in resolvents if resolvents[other])
        nearest = nsmallest(2, solved, key=lambda other: abs(other - x))
        guess = _extrapolated(x, {k: nearby.G for k in nearest if (nearby := resolvents[k])})
        resolvent = bulk.solve_above_axis(x + 1j * HEIGHT * (x - low), guess)
        resolvents[x] = resolvent
        density = bulk.density(resolvent) if resolvent else np.nan
        return 0.0 if density * (x - low) < GAP_DENSITY else density

    def resolvent_in_gap(x: float) -> Resolvent | None:
        return resolvents[x] if density_at(x) == 0 else None

    for x in eigenvalue_grid(low, high, (bulk.centres.min() - low) / 2, POINTS // 2)[1:-1]:
        densities[x] = density_at(x)
    while len(densities) < POINTS:
        points, values = np.transpose(sorted(densities.items()))
        roughest = np.nan_to_num(np.abs(np.diff(values)) * np.diff(points)).argmax()
        middle = points[roughest : roughest + 2].mean()
        densities[middle] = density_at(middle)
    points, values = np.transpose(sorted(densities.items()))

    outliers: list[float] = []
    # A run of points at which the density is zero is a gap.
    for is_gap, run in groupby(points[1:-1], lambda x: not densities[x]):
        gap = list(run)
        if is_gap and len(gap) > 1:
            outliers += search.in_gap(gap[0], gap[-1], resolvent_in_gap)
    return points, values, outliers


def _extrapolated(x: float, G_by_x: Mapping[float, Array]) -> Array | None:
    """Guess G at x, linearly from its values at up to two other points. With none, return None."""
    if len(G_by_x) < 2:
        return next(iter(G_by_x.values()), None)
    (first, G_first), (second, G_second) = G_by_x.items()
    return G_first + (x - first) / (second - first) * (G_second - G_first)
