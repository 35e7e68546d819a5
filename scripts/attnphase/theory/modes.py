"""The growth factors of the modes that break a fixed point's symmetries, for many columns.

The solver's flow is the residual of state evolution, which is zero at a fixed point. Its Jacobian
commutes with the fixed point's symmetry group. So by Schur's lemma it has one small block for each
irreducible representation, which is the same for each component of that representation. Measuring
these blocks takes a few passes over the nodes, however many columns there are.

The overlaps of a representation grow together with the entries of B² and V that lie in the same
representation. `correlations` has the formula that accounts for this.

A representation can occur several times in a space. Each occurrence is called a copy, and the basis
vectors of one copy are its components.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.caching import model_cache
from attnphase.model.group import Group
from attnphase.model.representations import Action, irreducible_parts
from attnphase.theory.chart import Chart
from attnphase.theory.correlations import (
    DIFFERENCE_STEP,
    growth_matrix,
    largest_eigenvalue,
    mean_residual,
)
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System


def symmetry_breaking_growth(
    flow: "UnconstrainedFlow", zero_overlaps: Mapping[str, Array]
) -> tuple[Array, dict[str, float]]:
    """Return one linearised round of state evolution, and the growth factor of each zero overlap.

    `zero_overlaps` has by name the projector on each overlap that is zero at the fixed point. The
    matrix acts on `State.overlaps`, and is zero on representations that contain none of those.
    """
    size = len(flow.state.overlaps)
    matrix = np.zeros((size, size))
    growths: dict[str, float] = {}
    for part in flow.parts:
        names = _overlaps_in(part, zero_overlaps)
        if not names:
            continue
        block = flow.growth_block(part)
        vectors = part.overlaps.reshape(-1, size)
        matrix += vectors.T @ (block @ part.overlaps).reshape(vectors.shape)
        for name in names:
            growths[name] = max(growths.get(name, -np.inf), largest_eigenvalue(block))
    return matrix, growths


def fastest_turning_mode(
    flow: "UnconstrainedFlow", zero_overlaps: Mapping[str, Array]
) -> tuple[float, Array] | None:
    """Return the fastest symmetry-breaking mode that involves none of the `zero_overlaps`, if any.

    Such a mode moves an overlap that the state has already into other columns. The result is its
    growth factor, and its vectors in `State.overlaps`: one row for each component of its
    irreducible representation.
    """
    blocks = [
        (part, flow.growth_block(part))
        for part in flow.parts
        if not _overlaps_in(part, zero_overlaps)
    ]
    if not blocks:
        return None
    part, block = max(blocks, key=lambda pair: largest_eigenvalue(pair[1]))
    eigenvalues, eigenvectors = np.linalg.eig(np.nan_to_num(block, posinf=0))
    fastest = eigenvectors[:, eigenvalues.real.argmax()].real
    return largest_eigenvalue(block), fastest @ part.overlaps


def growth_of_entries(flow: "UnconstrainedFlow", entries: Array) -> float:
    """Return the largest growth factor of some overlaps that the state's layout allows.

    They are the unknowns that involve the boolean mask `entries` of `State.overlaps`.
    """
    span = flow.state.from_unknowns[:, flow.state.from_unknowns[entries].any(0)]
    vectors = (span / np.linalg.norm(span, axis=0)).T
    no_other_steps = np.empty((0, flow.chart.size - len(entries)))
    return largest_eigenvalue(flow.one_round(vectors, [no_other_steps]))


class IrreduciblePart(NamedTuple):
    """An `IrreduciblePart` holds all the copies of one irreducible representation, in three spaces.

    Each field is an array (components, copies, size of the space) of orthonormal vectors.
    """

    overlaps: Array  # in `State.overlaps`
    state_matrices: Array  # in the flattened symmetric k × k matrices of the state's columns
    model_matrices: Array  # in the flattened symmetric R × R matrices of the model's columns


def _overlaps_in(part: IrreduciblePart, projectors: Mapping[str, Array]) -> list[str]:
    """List the names of the overlaps whose projectors are not orthogonal to the part."""
    return [name for name, x in projectors.items() if np.abs(part.overlaps[0] @ x).max() > 1e-6]


class UnconstrainedFlow:
    """This class differentiates the solver's flow at a fixed point, with no symmetry imposed.

    `self.rank` counts the columns that have not collapsed, which come first. The collapsed ones
    have been put back into the state at a tiny size, so `state.rank` counts them too.
    """

    def __init__(
        self, alpha: float, system: System, state: State, minima: ProximalMinima, rank: int
    ) -> None:
        """Set up a chart at the state in which every overlap and every correlation is free."""
        old = state.layout
        layout = Layout(
            old.basis, np.ones_like(old.free_a), np.ones_like(old.free_c), 0 * old.sectors
        )
        # The chart of the most symmetric branch gives no overlap a special treatment.
        self.chart = Chart(system, system.group.most_symmetric, replace(state, layout=layout))
        self.alpha = alpha
        self.state = state
        self.minima = minima
        self.rank = rank

    @property
    def parts(self) -> list[IrreduciblePart]:
        """List the nontrivial representations of the state's group that occur in its overlaps."""
        return _nontrivial_parts(_SymmetryKey(self.chart.system.group, self.state))

    def growth_block(self, part: IrreduciblePart) -> Array:
        """Return the matrix (copies, copies) of one linearised round on a part's overlaps."""
        other_steps = self._matrix_steps(part.state_matrices[0], part.model_matrices[0])
        return self.one_round(part.overlaps[0], other_steps)

    def _matrix_steps(self, state_matrices: Array, model_matrices: Array) -> list[Array]:
        """Turn perturbations of the state's matrices into steps in the chart's coordinates.

        Each row of an argument is a flattened symmetric matrix, one for each copy of an irreducible
        representation. `state_matrices` (copies, k²) are relative changes of S Sᵀ, F Fᵀ and their
        like. `model_matrices` (copies, R²) are changes of unknowns such as Γ.

        The result has an array (steps, coordinates) for each unknown after the overlaps, in the
        chart's order. A step that comes out as zero is left out.
        """
        chart, state = self.chart, self.chart.state
        k, R = state.rank, chart.system.R
        # A step δ of a Cholesky factor changes its square by δ + δᵀ. So δ is the lower triangle of
        # the change, with half of the diagonal.
        weights = np.where(np.eye(k), 0.5, 1.0)
        # The entries between two collapsed columns are of second order, and move no overlap.
        weights[self.rank :, self.rank :] = 0
        # The masks `lower` and `symmetric_mask` pick the entries that are coordinates of the chart.
        factor_steps = (state_matrices.reshape(-1, k, k) * weights)[:, chart.lower]
        factor_steps = factor_steps[np.linalg.norm(factor_steps, axis=1) > 1e-6]
        matrix_steps = model_matrices.reshape(-1, R, R)[:, chart.symmetric_mask]
        matrix_steps = matrix_steps[np.linalg.norm(matrix_steps, axis=1) > 1e-6]
        scalar_steps = np.empty((0, len(state.scalars)))  # no symmetry-breaking mode moves a scalar
        return [
            *[factor_steps] * len(state.factors),
            scalar_steps,
            *[matrix_steps] * len(state.symmetric),
        ]

    def one_round(self, vectors: Array, other_steps: list[Array]) -> Array:
        """Return the square matrix of one linearised round on the span of some overlaps.

        The rows of `vectors` are orthonormal vectors in `State.overlaps`. `other_steps` are blocks
        of steps in the chart's remaining coordinates, which adjust to the overlaps.
        """
        from scipy.linalg import block_diag  # slow to load, and few models get here

        # A step of the chart is relative to each column's field, which differs between copies.
        steps = vectors / self.chart.units
        lengths = np.linalg.norm(steps, axis=1)
        jacobian = self._jacobian(block_diag(steps / lengths[:, None], *other_steps))
        return growth_matrix(jacobian, 1 / lengths)

    def _jacobian(self, steps: Array) -> Array:
        """Return the flow's Jacobian in the basis of the rows of `steps`, by central differences.

        All its entries are ∞ if any difference is not finite.
        """
        widths = self._difference_widths()
        columns = []
        for step in steps:
            width = widths[np.abs(step) > 1e-9].min()
            above = mean_residual(self.alpha, self.chart, self.minima, width * step)
            below = mean_residual(self.alpha, self.chart, self.minima, -width * step)
            columns.append((above - below) / (2 * width))
        derivatives = np.transpose(columns)
        if not np.isfinite(derivatives).all():
            return np.full((len(steps),) * 2, np.inf)
        return np.linalg.lstsq(steps.T, derivatives)[0]

    def _difference_widths(self) -> Array:
        """Return the width of a finite difference in each coordinate of the chart.

        An entry of V between two columns passes the force of one to the other, and must not swamp a
        small column. So the widths of such entries shrink by the ratio of the two columns' noises.
        """
        chart = self.chart
        noise = np.sqrt(np.diag(chart.state.B2))
        ratios = (np.minimum.outer(noise, noise) / np.maximum.outer(noise, noise))[chart.lower]
        widths = chart.difference_steps(DIFFERENCE_STEP)
        widths[chart.overlap_count : chart.factors_end] *= np.tile(ratios, len(chart.state.factors))
        return widths


class _SymmetryKey:
    """This cache key is equal for states with the same subgroup and the same columns.

    It also carries what `_nontrivial_parts` needs: the subgroup as a `pattern`, the state's
    `basis`, and the `order` of its flattened overlaps.
    """

    def __init__(self, group: Group, state: State) -> None:
        self.pattern = group.subgroup(state.layout.group, state.layout.kept)
        self.basis = state.basis
        self.order = state.order
        self._key = (self.pattern, self.basis.round(9).tobytes())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SymmetryKey) and self._key == other._key


@model_cache(32)
def _nontrivial_parts(key: _SymmetryKey) -> list[IrreduciblePart]:
    """Split the overlaps and the symmetric matrices into irreducible parts under the subgroup.

    The trivial representation is left out, and so is any that does not occur in the overlaps.
    """
    symmetries = key.pattern.kept
    if not symmetries:
        return []
    on_model_columns = np.array([g.T for g in symmetries])
    on_directions = np.array([g.D for g in symmetries])
    on_state_columns = key.basis.T @ on_model_columns @ key.basis
    state_basis = _symmetric_basis(on_state_columns.shape[1])
    model_basis = _symmetric_basis(on_model_columns.shape[1])
    actions = [
        Action.on_matrices(on_state_columns, on_directions),
        Action.on_matrices(on_state_columns, on_state_columns).within(state_basis),
        Action.on_matrices(on_model_columns, on_model_columns).within(model_basis),
    ]
    # The identity matrix is invariant, so the first part is always the trivial one.
    return [
        IrreduciblePart(overlaps[..., key.order], in_state @ state_basis, in_model @ model_basis)
        for overlaps, in_state, in_model in irreducible_parts(actions)[1:]
        if overlaps.size
    ]


def _symmetric_basis(size: int) -> Array:
    """Return an orthonormal basis of the symmetric size × size matrices, flattened into rows."""
    rows, columns = np.tril_indices(size)
    basis = np.zeros((len(rows), size, size))
    basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = 1
    flat = basis.reshape(len(rows), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True)
