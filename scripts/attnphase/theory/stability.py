"""The stability of a fixed point: its growth factors and its replicon.

An overlap or a column that is zero at a fixed point is multiplied by its growth factor in one round
of state evolution, as long as it is small. A factor above 1 marks a saddle. The factors are the
eigenvalues of state evolution, linearised around the fixed point.

The replicon measures the stability of replica symmetry, which holds only if it is below 1.

A collapsed column is left out of a state. To find its growth factor, it is put back at a tiny size.
A state has such columns if its rank is below `system.seen_rank`, which is the number of independent
combinations of the columns that the loss depends on.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES, calibrated_weights
from attnphase.theory import equations as eq
from attnphase.theory.correlations import (
    joint_growth_matrix,
    largest_eigenvalue,
    overlaps_tied_to_correlations,
)
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.modes import (
    UnconstrainedFlow,
    fastest_turning_mode,
    growth_of_entries,
    symmetry_breaking_growth,
)
from attnphase.theory.proximal import DECREMENT
from attnphase.theory.state import State
from attnphase.theory.system import System

# The replicon of one scramble uses about this many sentences' Hessians, or entries of them.
HESSIANS, HESSIAN_ENTRIES = 600, 2**16
# The size of a small perturbation, in typical fields. The equations are linear in it to 10⁻⁶.
LINEAR_SIZE = 1e-3
FINE_DECREMENT = 1e-13  # the Newton decrement at which the proximal problem resolves that size
FAST_GROWTH = 1.5  # a growth factor above this, or below its inverse, is far from any threshold
MOST_ROUNDS = 40  # the most iterations of V⁻¹ = λ/σ² + V̂ in a collapsed column


class Linearised(NamedTuple):
    """This class holds a fixed point whose collapsed columns are put back at a tiny size."""

    state: State  # with those columns, and with their self-consistent V
    minima: ProximalMinima  # the proximal problem of that state
    growth: float  # the growth factor of those columns


class Response(NamedTuple):
    """A `Response` is one round of state evolution, linearised in what is zero at a fixed point."""

    state: State  # the fixed point, with any collapsed columns put back at a tiny size
    rank: int  # the number of columns that have not collapsed. They come first.
    matrix: Array  # the linearised round, as a square matrix that acts on `state.overlaps`
    # The growth factor of each overlap that is zero, and as "columns" that of collapsed columns.
    growth: dict[str, float]


def response(alpha: float, system: System, state: State, minima: ProximalMinima) -> Response:
    """Linearise state evolution at a fixed point, and return it with its growth factors.

    `minima` is the proximal problem on the nodes over which the means are taken.
    """
    rank = state.rank
    growth: dict[str, float] = {}
    if rank < system.seen_rank:
        state, minima, growth["columns"] = linearise_collapsed_columns(alpha, system, state, minima)
    projectors = _zero_overlaps(system, state)
    if state.layout.ties:  # a large group lets one mode stand for many
        flow = UnconstrainedFlow(alpha, system, state, _finely_solved(minima), rank)
        matrix, factors = symmetry_breaking_growth(flow, projectors)
        return Response(state, rank, matrix, growth | factors)

    matrix = np.zeros((len(state.overlaps),) * 2)
    bases = {name: _range_basis(projector) for name, projector in projectors.items()}
    if bases:
        entries = np.any([np.abs(basis).max(1) > 1e-9 for basis in bases.values()], 0)
        matrix = _linearised_round(alpha, system, state, minima, entries)
        for name, basis in bases.items():
            growth[name] = largest_eigenvalue(basis.T @ matrix @ basis)
    return Response(state, rank, matrix, growth)


class Turning(NamedTuple):
    """A `Turning` mode breaks a symmetry between columns, by moving an overlap among them.

    It brings in none of the named overlaps that are zero, so it stays on the same branch.
    """

    state: State  # the fixed point, with any collapsed columns put back at a tiny size
    rank: int  # the number of columns that have not collapsed. They come first.
    growth: float
    vectors: Array  # the changes of `state.overlaps` that grow by this factor, as rows


def turning(alpha: float, system: System, state: State, minima: ProximalMinima) -> Turning | None:
    """Return the fastest `Turning` mode of a fixed point, or None if its symmetries allow none.

    That is the fastest perturbation that makes equal columns differ, without bringing in an overlap
    that is zero. The result holds its growth factor, and the changes of the overlaps that grow so.
    """
    rank = state.rank
    if rank < system.seen_rank:
        state, minima, _ = linearise_collapsed_columns(alpha, system, state, minima)
    flow = UnconstrainedFlow(alpha, system, state, _finely_solved(minima), rank)
    mode = fastest_turning_mode(flow, _zero_overlaps(system, state))
    return Turning(state, rank, *mode) if mode else None


def _zero_overlaps(system: System, state: State) -> dict[str, Array]:
    """Return by name the projector on each of the model's overlaps that is zero in this state.

    The projectors act on the flat vector `state.overlaps`. One of rank zero is left out, since it
    belongs to an overlap that the state's columns cannot have.
    """
    # An overlap is zero if it is negligible beside the noise S, which has the same units.
    tolerance = 1e-9 * np.abs(state.S).max()
    return {
        name: projector
        for name, projector in system.overlaps(state).items()
        if np.allclose(projector @ state.overlaps, 0, 0, tolerance) and np.trace(projector) > 0.5
    }


def _range_basis(projector: Array) -> Array:
    """Return an orthonormal basis of the projector's range, as columns."""
    eigenvalues, eigenvectors = np.linalg.eigh(projector)
    return eigenvectors[:, eigenvalues > 0.5]


def _finely_solved(minima: ProximalMinima) -> ProximalMinima:
    """Return a copy of the proximal problem whose tolerance is tight enough for finite differences.

    That tolerance is `decrement`. If some node has two minima, the force jumps. The effect of an
    overlap is then found without moving the nodes' μ, and the tolerance stays as it is.
    """
    minima = copy(minima)
    if not len(minima.two_minima_nodes):
        minima.decrement = FINE_DECREMENT
    return minima


def _linearised_round(
    alpha: float, system: System, state: State, minima: ProximalMinima, entries: Array
) -> Array:
    """Return the derivative of one round of state evolution in `state.overlaps`, a square matrix.

    It is valid at least on the overlaps that the boolean mask `entries` marks. Gaussian integration
    by parts in ξ includes the jumps of the force. With g = C^½ f and h_k = B⁻¹ ξ_k, and with χ for
    the derivative of the overlaps in their conjugates, one round gives

        a' = α χ E Σ_lk g_l h_kᵀ a (η_k η_lᵀ − δ_lk)
        m'_j = α χ E Σ_lk (P Pᵀ)_jl f_l (C^−½ h)_kᵀ m_k

    Where the force has no jump, a finite difference in a is less noisy, and is used instead.
    """
    nodes, geometry = minima.nodes, system.geometry
    minima = _finely_solved(minima)
    g = eq.forces(state, nodes, minima)
    h = np.linalg.inv(state.B) @ nodes.xi[:, : state.rank]
    weighted_g = nodes.alpha_weights(alpha) * g
    n, a_size = len(nodes.weights), state.a.size
    chi = system.prior.susceptibility(alpha, state, _conjugates_if_needed(system, state, minima))

    # First find the derivative of the conjugates in the overlaps: for a, and then for c.
    matrix = np.zeros((len(entries),) * 2)
    delta = np.diag(1.0 - state.is_force)  # the identity on the directions that are not forces
    if len(minima.two_minima_nodes):
        g_eta = np.einsum("lan,ljn->ajn", weighted_g, nodes.eta).reshape(-1, n)
        h_eta = np.einsum("lan,ljn->ajn", h, nodes.eta).reshape(-1, n)
        V_hat = -np.einsum("lan,lbn->ab", weighted_g, h)
        a_block = g_eta @ h_eta.T + np.kron(V_hat, delta)
    else:
        a_block = np.kron(system.prior.V_hat(state), delta)
        for index in np.flatnonzero(entries[:a_size]).tolist():
            a_block[:, index] += _force_moment_derivative(alpha, system, state, minima, index)
    matrix[:a_size, :a_size] = a_block * np.kron(state.coupled, np.ones_like(delta))
    if entries[a_size:].any():
        positions = geometry.correlate(geometry.P, -0.5)
        g_positions = np.tensordot(positions, weighted_g, (0, 0)).reshape(-1, n)
        h_positions = np.tensordot(positions, h, (0, 0)).reshape(-1, n)
        coupled = np.tile(state.coupled, (len(state.c),) * 2)
        matrix[a_size:, a_size:] = g_positions @ h_positions.T * coupled
    return _with_correlations(alpha, system, state, minima, entries, chi @ matrix)


def _force_moment_derivative(
    alpha: float, system: System, state: State, minima: ProximalMinima, index: int
) -> Array:
    """Return the derivative of α E Σ_l g_l η_lᵀ in one entry of a, by a central difference.

    `index` counts the entries of the flattened a (k, K), and the result is flattened likewise.
    """
    nodes = minima.nodes
    column = index // state.a.shape[1]
    step = min(LINEAR_SIZE * system.proximal.field, state.B[column].max())
    shift = step * np.eye(state.a.size)[index].reshape(state.a.shape)
    above, below = (
        eq.forces(replace(state, a=state.a + x), nodes, minima) for x in (shift, -shift)
    )
    derivative = nodes.alpha_weights(alpha) * (above - below) / (2 * step)
    return eq.moments(derivative, nodes.eta).sum(0).ravel()


def _with_correlations(
    alpha: float,
    system: System,
    state: State,
    minima: ProximalMinima,
    entries: Array,
    matrix: Array,
) -> Array:
    """Return the linearised round `matrix`, corrected for the correlations between columns.

    Some of the overlaps that `entries` marks grow together with such a correlation. Their block is
    overwritten by that of `correlations`. Modes that only rotate the columns are projected out.
    """
    joint, without_rotations = overlaps_tied_to_correlations(system, state, minima.has_jumps)
    joint = joint & entries
    others = entries & ~joint
    # If another mode grows fast, the point is clearly a saddle, and the costly block is skipped.
    if joint.any() and largest_eigenvalue(matrix * np.outer(others, others)) < FAST_GROWTH:
        matrix *= np.outer(~joint, ~joint)
        # Of many nodes, one scramble may be enough to show that the block is clearly stable.
        has_many_nodes = len(minima.nodes.weights) >= SCRAMBLES * system.counts.coarse
        sample = minima.scramble(0) if has_many_nodes else minima
        block = joint_growth_matrix(alpha, system, state, sample, joint)
        if has_many_nodes and largest_eigenvalue(block) > 1 / FAST_GROWTH:
            block = joint_growth_matrix(alpha, system, state, minima, joint)
        matrix[np.ix_(joint, joint)] = block
    return without_rotations @ matrix @ without_rotations


def _conjugates_if_needed(
    system: System, state: State, minima: ProximalMinima
) -> eq.Conjugates | None:
    """Return the conjugates, or None for a plain ridge, whose closed forms do not need them."""
    return None if state.F0 is None else eq.conjugates(system, state, minima.nodes, copy(minima))


def linearise_collapsed_columns(
    alpha: float, system: System, state: State, minima: ProximalMinima
) -> Linearised:
    """Put the state's collapsed columns back at a tiny size, and find their growth factor.

    That is the factor on their noise. If it is at most 1, the factor on any overlap that the branch
    allows them counts too, and the larger one is returned.
    """
    rank = state.rank
    minima = copy(minima)
    minima.decrement = FINE_DECREMENT if rank else DECREMENT
    if not rank:  # if all columns are tiny, the proximal problem has only the minimum near zero
        minima.is_searched = True
    widened, growth = _solve_collapsed_columns(alpha, system, state, minima)

    is_collapsed = np.arange(system.seen_rank) >= rank
    # This marks the entries of the flat overlaps, a and then c, that belong to collapsed columns.
    in_collapsed = np.append(
        np.repeat(is_collapsed, widened.a.shape[1]), np.tile(is_collapsed, len(widened.c))
    )
    allowed = widened.free & in_collapsed
    if growth <= 1 and allowed.any():
        if widened.layout.ties:
            flow = UnconstrainedFlow(alpha, system, widened, minima, rank)
            growth = max(growth, growth_of_entries(flow, allowed))
        else:
            matrix = _linearised_round(alpha, system, widened, minima, allowed)
            growth = max(growth, largest_eigenvalue(matrix[np.ix_(allowed, allowed)]))
    return Linearised(widened, minima, growth)


def _solve_collapsed_columns(
    alpha: float, system: System, state: State, minima: ProximalMinima
) -> tuple[State, float]:
    """Return the state with tiny columns for its collapsed ones, and the growth of their noise.

    Their V solves V⁻¹ = λ/σ² + V̂. The iteration starts from a small V, and so finds the smallest
    root. It stops early once the growth factor exceeds 1. That also ends it if there is no root,
    because V then rises without bound, and the growth factor with it.
    """
    k, nodes = state.rank, minima.nodes
    # With a general prior, V̂ is set by the further unknown F₀, and V = F Fᵀ has to follow it.
    leading = "F" if state.F0 is None else "F0"
    smallest_V = min([system.sigma**2 / system.ridge, *(state.factors[leading] ** 2).sum(1)])
    # The new columns have so little noise that the equations are linear in it. Their V starts at a
    # hundredth of any that the state or the ridge suggests.
    widened = state.widened(
        system.seen_rank, LINEAR_SIZE * system.proximal.field, 0.01 * smallest_V
    )
    change = np.inf
    for _ in range(MOST_ROUNDS if state.F0 is None else 2 * MOST_ROUNDS):
        hats = eq.conjugates(system, widened, nodes, minima)
        # These are the relative changes of s² = S Sᵀ and of V that one round makes, on each
        # scramble. With a general prior, `changes.V` is that of F₀ F₀ᵀ, and `others["F"]` that
        # of V. The block [k:, k:] belongs to the collapsed columns.
        changes = system.prior.changes(alpha, widened, hats)
        # s² is a variance, so the factor on the noise is the root of the factor on s².
        growth = max(0, 1 + largest_eigenvalue(changes.s2.mean(0)[k:, k:])) ** 0.5
        # These are the relative changes of V⁻¹ that the equation asks for.
        eigenvalues, eigenvectors = np.linalg.eigh(-changes.V.mean(0)[k:, k:])
        lag = changes.others.get("F", 0 * changes.V).mean(0)[k:, k:]  # of V, behind what F₀ gives
        # V has caught up if its lag is below the next change, clipped to between 0.05% and 1%.
        has_caught_up = np.abs(lag).max() < max(5e-4, min(1e-2, np.abs(eigenvalues).max()))
        last_change = change
        change = np.abs(eigenvalues).max() + 1e-300
        # Stop within about 0.1% of the root. If the changes shrink slowly, the root is further
        # away than one change, so the tolerance is tighter.
        if has_caught_up and (growth > 1 or change < 1e-3 * max(0.1, 1 - change / last_change)):
            break
        if has_caught_up:
            # Apply the change of V⁻¹, but let V grow at most tenfold.
            name, ratio = leading, eigenvectors / np.maximum(1 + eigenvalues, 0.1) @ eigenvectors.T
        else:
            # Move only V, toward what F₀ gives. The 10⁻⁹ keeps it positive.
            name, ratio = "F", np.eye(len(lag)) * (1 + 1e-9) + lag
        widened = replace(widened, **{name: _with_scaled_block(widened.factors[name], ratio)})
    return widened, growth


def _with_scaled_block(root: Array, ratio: Array) -> Any:
    """Return a Cholesky factor whose last diagonal block X is replaced by the root of X ratio Xᵀ.

    The block has the size of the square matrix `ratio`.
    """
    scaled = root.copy()
    k = len(root) - len(ratio)
    scaled[k:, k:] = np.linalg.cholesky(root[k:, k:] @ ratio @ root[k:, k:].T)
    return scaled


def replicon(alpha: float, system: System, state: State, minima: ProximalMinima) -> float:
    """Return the replicon eigenvalue, which must be below 1 for replica symmetry to hold.

    With J = C^½ (∂f/∂μ) C^½, it is the largest eigenvalue of the map on symmetric matrices

        X → α E V (E Σ_lk J_lk X J_lkᵀ) V

    The inner mean is over sentences, and the outer one over coordinates, each with its V. For one
    column this is α V² E Σ_lk (∂f_l/∂μ_k)². Only the smooth part of f enters: where f jumps, the
    full replicon is infinite.
    """
    L, R, k = system.L, system.R, state.rank
    nodes = minima.nodes
    # A long sentence averages over its own tokens, so that a few sentences are enough.
    sample_size = np.clip(HESSIAN_ENTRIES // (L * R) ** 2, 8, HESSIANS)
    by_sentence = np.arange(len(nodes.weights)).reshape(-1, nodes.groups)
    stride = 1 | (len(by_sentence) // sample_size)  # odd, to avoid the periods of the nodes
    sample = by_sentence[::stride].ravel()
    weights = nodes.alpha_weights(alpha)[sample]
    weights = weights / weights.sum()

    F_inverse = np.linalg.inv(state.F)
    whitened = minima.proximal.response(nodes.y[..., sample], minima.z[..., sample], minima.F)
    blocks = whitened.reshape(-1, L, R, L, R)[:, :, :k, :, :k].swapaxes(2, 3)
    if not minima.has_jumps:
        # At a fixed point the mean of −tr(V Σ_l J_ll) is tr(V V̂)/α. Without this control variate,
        # sampling noise would take the replicon of a convex loss with kinks past 1.
        known_mean = np.trace(state.V @ system.prior.V_hat(state)) / alpha
        weights = calibrated_weights(weights, -np.einsum("nllaa->n", blocks), known_mean)
    J = np.einsum("ba,nlkbc,cd->nlkad", F_inverse, blocks, F_inverse, optimize=True)
    J = J.reshape(-1, k * k)
    # This is E Σ_lk J_lk ⊗ J_lk, once its indices have been reordered.
    moments = (J.T * np.repeat(weights, L * L)) @ J
    sentence_map = moments.reshape(k, k, k, k).transpose(0, 2, 1, 3).reshape(k * k, k * k)
    hats = _conjugates_if_needed(system, state, minima)
    coordinate_map = system.prior.squared_response(alpha, state, hats)
    if not state.layout.ties:
        return alpha * largest_eigenvalue(coordinate_map @ sentence_map)
    # The map keeps X positive, so its top eigenvector has the symmetries. Other X only add noise.
    units = np.eye(k * k)[np.unique(state.unknowns.leaders[state.coupled])]
    invariant = state.averaged(units.reshape(-1, k, k)).reshape(-1, k * k).T
    restricted = np.linalg.pinv(invariant) @ coordinate_map @ (sentence_map @ invariant)
    return alpha * largest_eigenvalue(restricted)
