"""The growth factor of an overlap that grows together with a correlation between two columns.

Suppose that column s overlaps a direction. A small overlap of column r with that direction then
breaks the same symmetry as a small correlation B²_rs does. So the two grow together, along with
V_rs and Γ_rs. Let J be the Jacobian of the solver's flow in such overlaps (o) and in those matrix
entries (e). Let ρ be its largest real eigenvalue, or 0 if that is negative. Eliminating the entries
by a Schur complement shows that one round multiplies the overlaps by

    I + J_oo − J_oe (J_ee − ρ)⁻¹ J_eo
"""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory.chart import Chart
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.equations import conjugates
from attnphase.theory.state import State, joined
from attnphase.theory.system import System
from attnphase.theory.weak import with_same_fields

LEAST_NOISE_RATIO = 0.5  # where f jumps, B_r/B_s must exceed this for B²_rs to be measurable
DIFFERENCE_STEP = 0.06  # the width of a finite difference. The flow is odd here, so it may be wide.


def overlaps_tied_to_correlations(
    system: System, state: State, has_jumps: bool
) -> tuple[Array, Array]:
    """Return a mask of the zero overlaps that would grow together with a correlation of columns.

    Both results refer to `state.overlaps`. The second is a projector that removes the modes which
    only rotate two columns into each other without changing the risk. Those are no instabilities.

    If the force `has_jumps`, a column's overlaps are not marked when its noise is much smaller than
    the other column's, since their correlation could not be measured.
    """
    noise = np.sqrt(np.diag(state.B2))
    marked = np.zeros(state.a.shape, bool)
    rotation_modes = [np.zeros(len(state.overlaps))]
    # Take each column s that has an overlap, with each column r that symmetry decouples from it.
    for r, s in np.argwhere(~state.coupled & state.a.any(1)):
        column_r, column_s = state.basis[:, [r, s]].T
        plane = np.outer(column_r, column_r) + np.outer(column_s, column_s)
        cross = np.outer(column_r, column_s)
        # Rotate the plane of the two columns by an arbitrary angle, to test for an invariance.
        rotation = np.eye(system.R) - 0.2 * plane + 0.6 * (cross - cross.T)  # cos = 0.8, sin = 0.6
        if system.is_invariant(rotation):
            mode_a = np.outer(np.eye(state.rank)[r], state.a[s])
            rotation_modes.append(joined(mode_a, 0 * state.c))
        elif noise[r] > LEAST_NOISE_RATIO * noise[s] or not has_jumps:
            marked[r] |= state.a[s] != 0
    projector = np.eye(len(state.overlaps)) - np.linalg.pinv(rotation_modes) @ rotation_modes
    return joined(marked, np.zeros(state.c.shape, bool)) & ~state.free, projector


def joint_growth_matrix(
    alpha: float, system: System, state: State, minima: ProximalMinima, entries: Array
) -> Array:
    """Return the matrix of one linearised round on the overlaps that the mask `entries` marks.

    The correlations between columns that symmetry holds at zero are allowed to grow with them. The
    Jacobian in both comes from forward differences.
    """
    old = state.layout
    # Lift the branch's constraints: free all of a, and let all columns be correlated.
    layout = replace(old, free_a=np.ones_like(old.free_a), sectors=0 * old.sectors)
    chart = Chart(system, system.group.most_symmetric, replace(state, layout=layout))

    flow = partial(mean_residual, alpha, chart, minima)

    # The chart has the overlaps, the Cholesky factors, the scalars, and then matrices such as Γ.
    masks = [entries]
    masks += [~state.coupled[chart.lower]] * len(state.factors)
    masks += [np.zeros(len(state.scalars), bool)]
    masks += [np.ones(chart.symmetric_mask.sum(), bool)] * len(state.symmetric)
    varied = np.concatenate(masks)
    steps = np.diag(chart.difference_steps(DIFFERENCE_STEP))[varied]
    unperturbed = flow(np.zeros(chart.size))
    jacobian = np.transpose([(flow(step) - unperturbed)[varied] / step.sum() for step in steps])
    return growth_matrix(jacobian, chart.units[entries])


def mean_residual(alpha: float, chart: Chart, minima: ProximalMinima, step: Array) -> Array:
    """Return the mean residual (size,) at the chart's centre plus this step.

    `minima` is the proximal problem at the centre, and is left as it is.
    """
    moved = chart.moved(step)
    nodes = minima.nodes
    if minima.has_jumps:  # few nodes would cross a jump, so change their weights and not their μ
        nodes = with_same_fields(nodes, chart.state, moved)
    hats = conjugates(chart.system, moved, nodes, copy(minima))
    return chart.residuals(alpha, hats, moved).mean(0)


def growth_matrix(J: Array, units: Array) -> Array:
    """Return I + J_oo − J_oe (J_ee − ρ)⁻¹ J_eo, which is one linearised round on the overlaps.

    J is the flow's square Jacobian, and ρ is its largest real eigenvalue, or 0 if that is negative.
    The first coordinates (o) are overlaps divided by `units`, and the rest (e) are eliminated. The
    result acts on the overlaps themselves. It is all ∞ if J is not finite.
    """
    size = len(units)
    if not np.isfinite(J).all():
        return np.full((size, size), np.inf)
    eigenvalues = np.linalg.eigvals(J)
    rho = eigenvalues.real[eigenvalues.imag == 0].max(initial=0)
    J_oo, J_oe = J[:size, :size], J[:size, size:]
    J_eo, J_ee = J[size:, :size], J[size:, size:]
    response = np.linalg.lstsq(J_ee - rho * np.eye(len(J) - size), J_eo)[0]
    return np.eye(size) + units[:, None] * (J_oo - J_oe @ response) / units


def largest_eigenvalue(matrix: Array) -> float:
    """Return the largest real part of an eigenvalue, or ∞ if an entry is not finite."""
    if not np.isfinite(matrix).all():
        return np.inf
    return float(np.linalg.eigvals(matrix).real.max(initial=-np.inf))
