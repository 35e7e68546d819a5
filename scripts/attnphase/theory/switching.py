"""Branch switching, which leads from a parent branch to the child that grows out of it.

At the bifurcation, an overlap that is zero on the parent has the growth factor 1. The child starts
along that eigenvector, with an amplitude ε. If ε is held fixed and α is solved for in its place,
the equations are regular at the bifurcation, and cannot fall back onto the parent. Their solutions
obey

    α = α_b + constant × ε²

The bifurcation, at α_b, is supercritical if the child leaves toward the side on which the parent is
unstable. The transition is then continuous. Otherwise the bifurcation is subcritical.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import STUDENT_T, standard_error
from attnphase.model.symmetry import Symmetry
from attnphase.theory.chart import Chart
from attnphase.theory.continuation import bordered
from attnphase.theory.curve import SAME_MINIMUM
from attnphase.theory.newton import NEAR, REGROWN, jacobian_at
from attnphase.theory.stability import Response
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System
from attnphase.theory.weak import signal_to_noise

# The values of ε, which is the size of the new overlap's field relative to the noise B.
AMPLITUDES = (0.08, 0.25, 0.6, 1.5)
MOST_STEPS = 16  # the most Newton steps at one amplitude
TOLERANCE = 2e-3  # Newton's method stops at a step that is smaller than this
LARGEST_ALPHA_RATIO = 2.0  # a solution that moves α by more belongs to another bifurcation


class BifurcationMode(NamedTuple):
    """A `BifurcationMode` is the perturbation of a parent that grows fastest toward a child."""

    system: System
    branch: str  # the child
    state: State  # the parent's fixed point, written in the child's layout
    vector: Array  # the change of `state.overlaps` at an amplitude of 1
    growth: float  # the growth factor of that change
    layout_key: bytes  # the key of the child's layout, before any column has collapsed

    def chart(self, amplitude: float) -> Chart:
        """Return the child's chart at the parent's fixed point plus `amplitude` times the mode."""
        return self.added_to(self.state, amplitude)

    def added_to(self, state: State, amplitude: float) -> Chart:
        """Return the child's chart at this state plus `amplitude` times the mode."""
        a, c = state.split(state.overlaps + amplitude * self.vector)
        return Chart(self.system, self.branch, replace(state, a=a, c=c))


class ChildSolution(NamedTuple):
    """A `ChildSolution` is the child's fixed point at a given amplitude, together with its α."""

    alpha: float
    chart: Chart
    jacobian: Array
    log_alphas: Array  # (scrambles,): the estimate of log α from each scramble


def unstable_mode(
    system: System, alpha: float, parent: Response, child: str
) -> BifurcationMode | None:
    """Return the parent's fastest growing mode among those that lead to the branch `child`.

    Its growth factor may be below 1. Return None if no mode leads to that branch.

    `parent` is state evolution, linearised at the parent's fixed point.
    """
    state, rank, matrix, _ = parent
    if not np.isfinite(matrix).all():
        return None
    modes = []
    for layout, symmetry in _embeddings(system, alpha, state, child):
        allowed = _allowed_overlaps(state, layout, _overlap_map(state, layout, symmetry))
        # The child's layout must allow all the overlaps that the parent has, so this must vanish.
        lost = state.overlaps - allowed.T @ allowed @ state.overlaps
        # The columns of `new` span the overlaps that the child allows and the parent does not.
        only_child = allowed - state.allowed(allowed)
        _, singular_values, vectors = np.linalg.svd(only_child, full_matrices=False)
        new = vectors[singular_values**2 > 0.99].T
        if new.size and np.linalg.norm(lost) <= 1e-6 * np.linalg.norm(state.overlaps):
            growths, eigenvectors = np.linalg.eig(new.T @ matrix @ new)
            vector = new @ eigenvectors[:, growths.real.argmax()].real
            modes.append((float(growths.real.max()), vector, layout, symmetry))
    if not modes:
        return None
    growth, vector, layout, symmetry = max(modes, key=lambda mode: mode[0])

    # Write the state and the mode in the child's layout, without the columns that stay collapsed.
    whole = embedded(with_regrown_column(system, state, rank, vector), layout, symmetry)
    reduced = Chart(system, child, whole).without_collapsed().state
    mode_a, mode_c = whole.split(_overlap_map(state, layout, symmetry) @ vector)
    to_reduced = reduced.basis.T @ whole.basis
    vector = replace(reduced, a=to_reduced @ mode_a, c=mode_c @ to_reduced.T).overlaps
    vector = reduced.allowed(vector)
    if not vector.any():
        return None
    squared_amplitude = signal_to_noise(system, reduced, vector[None])[0]
    unit_vector = vector / squared_amplitude**0.5
    return BifurcationMode(system, child, reduced, unit_vector, growth, layout.key)


def projected_on_parent(system: System, alpha: float, state: State, parent: str) -> State | None:
    """Return a child's state in the layout of the branch `parent`, without its further overlaps.

    The mirror image that keeps most of tr q is taken. Return None if even that loses much of it.
    """
    embeddings = _embeddings(system, alpha, state, parent)
    images = [embedded(state, layout, symmetry) for layout, symmetry in embeddings]
    largest = max(images, key=lambda image: float(np.trace(image.q)), default=None)
    if largest and np.trace(largest.q) > (1 - SAME_MINIMUM) * np.trace(state.q):
        return largest
    return None


def child_solutions(
    mode: BifurcationMode, alpha: float, node_count: int
) -> Iterator[ChildSolution]:
    """Yield the child's fixed point at each of the `AMPLITUDES` in turn, until a solve fails.

    `alpha` is a first guess for the bifurcation. Each solve starts from the one before.
    """
    state, last_amplitude = mode.state, 0.0
    for amplitude in AMPLITUDES:
        try:
            start = mode.added_to(state, amplitude - last_amplitude)
            solution = _solve_at_fixed_amplitude(mode, alpha, start, node_count)
        except np.linalg.LinAlgError:  # a column that the child does not need has collapsed
            return
        if not solution:
            return
        yield solution
        state = solution.chart.state
        alpha = solution.alpha
        last_amplitude = amplitude


def is_subcritical(mode: BifurcationMode, alpha: float, node_count: int, sign: int) -> bool:
    """Return True if the child leaves toward the side on which its parent is stable.

    `sign` is 1 if the parent is unstable above the bifurcation at α, and −1 if it is so below. The
    amplitude grows until the shift of α stands out from its noise. If it never does, return False.
    """
    solutions = child_solutions(mode, alpha, node_count)
    first = next(solutions, None)
    if not first:
        return False
    for solution in solutions:
        shifts = sign * (solution.log_alphas - first.log_alphas)
        if abs(shifts.mean()) > STUDENT_T * standard_error(shifts) + TOLERANCE / 2:
            return bool(shifts.mean() < 0)
    return False


def _solve_at_fixed_amplitude(
    mode: BifurcationMode, alpha: float, chart: Chart, node_count: int
) -> ChildSolution | None:
    """Solve for the state and α by Newton's method, with the overlap along the mode held fixed.

    `alpha` and the `chart` are the start. Return None if the steps fail, or move α too far.
    """
    first_alpha = alpha
    minima = chart.new_minima(node_count)
    jacobian = None
    travelled = 0.0  # the distance from where the Jacobian was computed
    for _ in range(MOST_STEPS):
        hats = chart.conjugates(minima)
        residuals = chart.residuals(alpha, hats)
        if jacobian is None:
            jacobian = jacobian_at(alpha, chart, node_count, minima, hats)
        if not (np.isfinite(jacobian).all() and np.isfinite(residuals).all()):
            return None

        # The last row of the Newton system forbids any step along the mode.
        constraint = np.zeros(chart.size + 1)
        constraint[: chart.overlap_count] = mode.vector @ chart.state.from_unknowns * chart.units
        inverse = np.linalg.inv(bordered(jacobian, constraint / np.linalg.norm(constraint)))
        by_scramble = -residuals @ inverse[:, :-1].T
        step = by_scramble.mean(0)  # in the chart's coordinates, followed by log α
        if (np.abs(step) < np.maximum(TOLERANCE, by_scramble.std(0) / 10)).all():
            last_alpha = float(alpha * np.exp(step[-1]))
            log_alphas = np.log(alpha) + by_scramble[:, -1]
            return ChildSolution(last_alpha, chart.recentred(step[:-1]), jacobian, log_alphas)

        step *= min(chart.step_fraction(step[:-1]), NEAR / (abs(step[-1]) + 1e-300))
        old_chart = chart
        chart = chart.recentred(step[:-1])
        alpha = alpha * np.exp(step[-1])
        if not 1 / LARGEST_ALPHA_RATIO < alpha / first_alpha < LARGEST_ALPHA_RATIO:
            return None
        travelled += np.abs(step).max()
        if travelled > NEAR or chart.weak != old_chart.weak:
            minima = chart.new_minima(node_count)
            jacobian, travelled = None, 0.0
    return None


def _embeddings(
    system: System, alpha: float, state: State, branch: str
) -> Iterator[tuple[Layout, Symmetry]]:
    """Yield each distinct way to place the state in a branch, as a layout and a symmetry.

    A branch stands for all its images under the model's symmetries, such as swaps of the columns,
    but each layout of its starts describes only one of those. So a state of another branch has to
    be mapped by a symmetry before it is written in that layout. Two symmetries count as one if the
    layout then allows the same subspace of the state's overlaps.
    """
    layouts = {start.layout.key: start.layout for start in system.starts(alpha, branch)}
    for layout in layouts.values():
        # Tied entries come from a large group, such as all permutations of many columns. It has too
        # many images to list, so take the one in which the layout allows most of the overlaps.
        if layout.ties:
            pattern = system.group.subgroup(layout.group, layout.kept)
            yield layout, system.group.symmetry_toward(pattern, state.in_model_columns)
            continue
        # Walk through the group breadth first. The queue grows during the loop.
        queue = [Symmetry.identity(system.R, system.K)]
        visited = set[bytes]()
        for symmetry in queue:
            allowed = _allowed_overlaps(state, layout, _overlap_map(state, layout, symmetry))
            # The projector on the allowed subspace identifies it, whatever its basis.
            key = ((allowed.T @ allowed).round(6) + 0.0).tobytes()  # adding 0.0 turns −0.0 into 0.0
            if key not in visited:
                visited.add(key)
                queue += [symmetry.after(generator) for generator in system.group.generators]
                yield layout, symmetry


def _allowed_overlaps(state: State, layout: Layout, overlap_map: Array) -> Array:
    """Return orthonormal rows that span the overlaps which the layout allows, in the state's frame.

    `overlap_map` is the square matrix from `state.overlaps` to the overlaps in the layout.
    """
    span = replace(state, layout=layout).from_unknowns
    return (span / np.linalg.norm(span, axis=0)).T @ overlap_map


def _column_map(state: State, layout: Layout, symmetry: Symmetry) -> Array:
    """Return the matrix (k, k) of a symmetry, from the state's k columns to the layout's."""
    return layout.basis[:, : state.rank].T @ symmetry.T @ state.basis


def _overlap_map(state: State, layout: Layout, symmetry: Symmetry) -> Array:
    """Return the matrix of a symmetry, from `state.overlaps` to the overlaps in the layout."""
    flattened = np.kron(_column_map(state, layout, symmetry), symmetry.D.T)
    return flattened[np.ix_(state.order, state.order)]


def with_regrown_column(system: System, state: State, rank: int, vector: Array) -> State:
    """Return the state with a finite noise in the collapsed column in which a mode lies, if any.

    The columns past the first `rank` have collapsed, and are in the state only at a tiny size. A
    mode's amplitude is relative to the noise, and so tiny a column would be dropped again. So its
    noise is raised to `REGROWN` typical fields, both in s² = S Sᵀ and, if the state has it, in the
    Gram matrix G Gᵀ.

    The mode is a `vector` like `state.overlaps`, with a part for a and one for c.
    """
    mode_a, mode_c = state.split(vector)
    # This is the combination of columns that the mode moves most. Keep its collapsed part.
    main_column = np.linalg.svd(np.hstack([mode_a, mode_c.T]))[0][:, 0]
    column = main_column * (np.arange(state.rank) >= rank)
    noise = (REGROWN * system.proximal.field) ** 2 * np.outer(column, column)
    G = None if state.G is None else np.linalg.cholesky(state.gram + noise / system.sigma**2)
    return replace(state, S=np.linalg.cholesky(state.s2 + noise), G=G)


def embedded(state: State, layout: Layout, symmetry: Symmetry) -> State:
    """Apply a symmetry to the state, and write it in another layout. Drop what that forbids."""
    rotation = _column_map(state, layout, symmetry)
    target = replace(state, layout=layout)
    matrices: Any = {
        name: np.linalg.cholesky(target.averaged(rotation @ root @ root.T @ rotation.T))
        for name, root in state.factors.items()
    }
    matrices |= {name: symmetry.apply_to_matrix(matrix) for name, matrix in state.symmetric.items()}
    a, c = state.split(target.allowed(_overlap_map(state, layout, symmetry) @ state.overlaps))
    return replace(target, a=a, c=c, **matrices)
