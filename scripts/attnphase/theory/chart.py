"""This module gives local coordinates around a state, and writes the equations in them.

Newton's method needs the unknowns as one vector δ, whose entries are of comparable size and cannot
leave the domain. So δ = 0 is the state itself, and each entry of δ is a relative change:

    overlaps                      overlaps + unit · δ
    factors S, F, F₀ and G        S (I + δ), where δ is lower triangular, with e^δ on the diagonal
    scalars, symmetric matrices   value + unit · δ

The entries come in that order. Those that the branch's symmetries fix are left out.

An overlap that a symmetry could hold at zero always has a fixed point at zero, which belongs to
another branch. The unit of such an overlap is at most its current size, and its residual is divided
by that unit. This removes the root at zero, and leaves the growth factor minus 1.

A fit on the sentences of an earlier fit may add almost no new noise, and log S would then plunge.
There the chart uses the Cholesky factor of S Sᵀ + A Aᵀ in place of S, where A is the student's
overlap with the earlier fits' noise.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from attnphase.model.arguments import scalars_of
from attnphase.model.arrays import Array
from attnphase.model.earlier import earlier_of
from attnphase.theory import equations as eq
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.prior import LEAST_NEW_NOISE
from attnphase.theory.ridge import Changes
from attnphase.theory.state import State, joined
from attnphase.theory.system import System
from attnphase.theory.weak import WEAK, reweighted, signal_to_noise

WIDE_STEP = 0.04  # the step of a finite difference that spans the jumps of f at many nodes
NARROW_STEP = 1e-6  # the step of a finite difference where f is smooth
LOG_ALPHA_STEP = 1e-3  # the step of the finite difference in log α
COLLAPSED = 0.005  # a column whose field is below this fraction of a typical field may be zero
RUNAWAY_FACTOR = 50  # a scalar that has moved by so many times its usual size has no minimum
LONGEST_OVERLAP_STEP = 0.6  # the greatest length of one step in the overlaps
LONGEST_LOG = 1.0  # the largest change of any other coordinate in one step


class Chart:
    """A `Chart` maps a vector of `size` local coordinates to a state near its centre, `state`.

    The first `overlap_count` coordinates are the unknown overlaps. Those up to `factors_end` are
    the entries of the triangular factors, and the extra ones after that are the scalars and
    symmetric matrices.

    `weak` holds the indices of those of the branch's overlaps that are small beside the noise B.
    Where the force f jumps, they are not added to the nodes' μ. The nodes are reweighted instead,
    which has the same effect with less noise (see the module `weak`). An overlap that is listed in
    `previously_weak` stays weak a little longer, or Newton's steps could alternate between plain
    and reweighted nodes.
    """

    def __init__(
        self, system: System, branch: str, state: State, previously_weak: tuple[int, ...] = ()
    ) -> None:
        """Find the state's weak overlaps, and lay out its local coordinates with their units."""
        state = system.prior.completed(state)
        self.system = system
        self.branch = branch
        self.state = state

        projectors = system.projectors(state, branch)
        # For each of the branch's overlaps, its squared field over that of the noise.
        self.signals = signal_to_noise(system, state, projectors @ state.overlaps)
        # (branch's overlaps, unknowns): how much of each unknown lies within each overlap.
        fractions = (state.to_unknowns @ projectors * state.from_unknowns.T).sum(2)
        # This marks the unknowns that lie wholly within each overlap.
        self.overlap_masks = fractions > 0.99
        # An overlap can be treated as weak only if no unknown lies partly within it.
        shares_no_unknown = self.overlap_masks.sum(1) > fractions.sum(1) - 0.01
        bounds = [WEAK * (1.5 if k in previously_weak else 1) for k in range(len(projectors))]
        self.weak = tuple(np.flatnonzero(shares_no_unknown & (self.signals < bounds)).tolist())

        self.inherited_noise = _inherited_noise(system, state)
        self.lower = state.unknowns.lower  # marks the unknown entries of each factor
        self.overlap_count = len(state.to_unknowns)
        self.factors_end = self.overlap_count + len(state.factors) * int(self.lower.sum())
        # This marks the unknown entries of each symmetric matrix. Unless the loss sees the Gram
        # matrix, the only such matrix is Γ, and it is diagonal.
        self.symmetric_mask = (
            np.eye(system.R, dtype=bool) if state.G is None else np.tri(system.R) > 0
        )
        self.units = self._overlap_units(state)
        self.extra_units = self._extra_units(state)
        self.size = self.factors_end + len(self.extra_units)
        self.scalar_slice = slice(self.factors_end, self.factors_end + len(state.scalars))

    def moved(self, step: Array) -> State:
        """Return the state that has the local coordinates `step`, of shape (size,)."""
        state = self.state
        a, c = state.split(
            state.overlaps + state.from_unknowns @ (self.units * step[: self.overlap_count])
        )
        changed: Any = self._moved_factors(step[self.overlap_count : self.factors_end])
        if self.size > self.factors_end:
            changed |= self._moved_extras(step[self.factors_end :])
        return replace(state, a=a, c=c, **changed)

    def _moved_factors(self, step: Array) -> dict[str, Array]:
        """Return the state's triangular factors by name, after this step in their coordinates."""
        state = self.state
        ratios = np.zeros((len(state.factors), *self.lower.shape))
        ratios[:, self.lower] = step.reshape(len(ratios), -1)
        if state.layout.ties:  # entries that a symmetry makes equal copy the first of them
            ratios = ratios.reshape(len(ratios), -1)[:, state.unknowns.leaders] * state.coupled
        diagonal = np.arange(state.rank)
        ratios[:, diagonal, diagonal] = np.exp(ratios[:, diagonal, diagonal])
        old = self._factors(state).items()
        factors = {name: factor @ ratio for (name, factor), ratio in zip(old, ratios, strict=True)}
        if self.inherited_noise is not None:
            factors["S"] = _without_inherited_noise(factors["S"], self.inherited_noise)
        return factors

    def _moved_extras(self, step: Array) -> dict[str, Array]:
        """Return the scalars and symmetric matrices by name, after this step in their entries."""
        state = self.state
        values = self._extras(state) + self.extra_units * step
        scalars, entries = np.split(values, [len(state.scalars)])
        matrices = np.zeros((len(state.symmetric), *self.symmetric_mask.shape))
        entries = entries.reshape(len(matrices), self.symmetric_mask.sum())
        matrices[:, self.symmetric_mask] = entries
        matrices.mT[:, self.symmetric_mask] = entries
        return {"scalars": scalars} | dict(zip(state.symmetric, matrices, strict=True))

    def recentred(self, step: Array) -> "Chart":
        """Return a new chart, centred on the state that has the local coordinates `step`.

        Each step of the solver makes a new chart, since a chart's units suit only states near its
        centre.
        """
        return Chart(self.system, self.branch, self.moved(step), self.weak)

    def between(self, other: State, fraction: float) -> "Chart":
        """Return the chart that lies this fraction of the way to another state of the same layout.

        The interpolation is linear in the local coordinates.
        """
        state = self.state
        ratios = np.linalg.solve([*self._factors(state).values()], [*self._factors(other).values()])
        diagonal = np.arange(state.rank)
        ratios[:, diagonal, diagonal] = np.log(ratios[:, diagonal, diagonal])
        overlaps = state.to_unknowns @ (other.overlaps - state.overlaps) / self.units
        extras = (self._extras(other) - self._extras(state)) / self.extra_units
        whole_step = np.concatenate([overlaps, ratios[:, self.lower].ravel(), extras])
        return self.recentred(fraction * whole_step)

    def step_fraction(self, step: Array) -> float:
        """Return the largest fraction of a step, up to 1, that is short enough for one chart."""
        overlap_length = float(np.linalg.norm(step[: self.overlap_count]))
        largest_other = np.abs(step[self.overlap_count :]).max(initial=0)
        return 1 / max(1.0, overlap_length / LONGEST_OVERLAP_STEP, largest_other / LONGEST_LOG)

    def new_minima(self, count: int) -> ProximalMinima:
        """Return the proximal problem, not yet solved, on `count` nodes that suit this state."""
        nodes = self.system.nodes(count, self.branch, bool(self.weak))
        return ProximalMinima(self.system.proximal, nodes)

    def conjugates(self, minima: ProximalMinima, state: State | None = None) -> eq.Conjugates:
        """Return the conjugates at a state, by default the chart's centre. This updates `minima`.

        Weak overlaps act through the nodes' weights, but only if the force f has jumps. That is not
        known until `minima` has been searched, so the reweighted nodes are tried first.
        """
        state = state or self.state
        if self.weak and (minima.has_jumps or not minima.is_searched):
            weak_entries = (
                np.abs(state.from_unknowns) @ self.overlap_masks[list(self.weak)].sum(0) > 0
            )
            nodes = reweighted(self.system, state, minima.nodes, weak_entries)
            hats = eq.conjugates(self.system, state, nodes, minima)
            if minima.has_jumps:
                return hats
        return eq.conjugates(self.system, state, minima.nodes, minima)

    def residuals(self, alpha: float, hats: eq.Conjugates, state: State | None = None) -> Array:
        """Return the residuals of the equations in local coordinates, as (scrambles, size).

        `hats` are the conjugates at `state`, which is by default the chart's centre. The residuals
        vanish at a fixed point. They are also the velocity of a flow whose stable points are the
        minima of the risk.
        """
        state = state or self.state
        hats = hats.at(alpha)
        changes = self.system.prior.changes(alpha, state, hats)
        units = self.units if state is self.state else self._overlap_units(state)
        flows = self._matrix_flows(state, changes)
        # A step δ in a factor changes its square by δ + δᵀ, in which the diagonal counts twice.
        halves = np.where(np.eye(state.rank), 0.5, 1.0)[self.lower]
        parts = [changes.overlaps @ self.state.to_unknowns.T / units]
        parts += [self.state.averaged(flows[x])[:, self.lower] * halves for x in state.factors]
        parts.append(self._scalar_flows(state, hats))
        parts += [flows[name][:, self.symmetric_mask] for name in state.symmetric]
        return np.hstack(parts)

    def _matrix_flows(self, state: State, changes: Changes) -> dict[str, Array]:
        """Return the flow of each factor and symmetric matrix by name, with the scrambles first.

        Let Δs² and ΔV be the relative changes that one round of state evolution asks for. Following
        them spirals in S and F, and so does ascent of the potential in V⁻¹ with descent in S. Where
        one spiral is undamped the other is damped, so the flow is the sum of the two: S follows
        Δs² + ΔV, and F follows ΔV − Δs².
        """
        S = self._factors(state)["S"]
        s2_change = changes.s2
        if self.inherited_noise is not None:  # make it relative to the chart's S, not the state's
            frame = np.linalg.solve(S, state.S)
            s2_change = frame @ s2_change @ frame.T
        # The two changes are in different frames. This rotates that of F, or F₀, into that of S.
        rotation = np.eye(state.rank)
        # Without correlations between columns, the factors are diagonal and need no rotation.
        if state.coupled.sum() > state.rank:
            left, _, right = np.linalg.svd(np.linalg.solve(S, state.factors.get("F0", state.F)))
            rotation = left @ right
        V_flow = changes.V - rotation.T @ s2_change @ rotation
        S_flow = s2_change + rotation @ changes.V @ rotation.T
        flows = {"S": S_flow, "F": V_flow, "F0": V_flow} | changes.others
        if state.F0 is not None:  # F moves along with F₀, so that it does not lag behind
            flows["F"] = flows["F"] + V_flow
        return flows

    def _scalar_flows(self, state: State, hats: eq.Conjugates) -> Array:
        """Return the flow of the model's scalars, as an array (scrambles, scalars).

        It is minus the loss's mean derivative in each scalar, over the root mean square of that
        derivative. It also undoes any shift that the loss ignores, and it leads no further than to
        the values that stand for ±∞.
        """
        flows = -(hats.in_arguments / (hats.gradient_sizes + 1e-300))[:, : len(state.scalars)]
        units = self.extra_units[: len(state.scalars)]
        flows = flows - self.system.ignored_shift(state.scalars) / units
        lowest, highest = (self.system.infinities - state.scalars) / units
        mean = flows.mean(0)
        return np.where((lowest < mean) & (mean < highest), flows, mean.clip(lowest, highest))

    def jacobian(
        self,
        alpha: float,
        minima: ProximalMinima,
        hats: eq.Conjugates,
        entries: Array | None = None,
    ) -> Array:
        """Return the Jacobian of the mean residuals, as (size, size + 1), by finite differences.

        The last column is for log α. `hats` are the conjugates at the chart's centre. A mask
        `entries` keeps only the columns of some coordinates, and that of log α.

        The differences are wide, since a derivative would miss the jumps of the force f. If f has
        no jumps, they are improved in two ways.

        First, the step is kept well below `_noise_ratio`, since the residuals are far from linear
        over a longer one. Second, beside a peak of the test error or a sharp transition, one mode
        is softer than wide one-sided differences resolve. A narrow step then serves where the
        proximal problems of both the sentences and the coordinates are solved to rounding error,
        and central differences serve elsewhere.
        """
        is_smooth = not (minima.has_jumps or self.weak)
        width = WIDE_STEP
        if is_smooth:
            width = float(np.clip(self._noise_ratio() / 4, NARROW_STEP, WIDE_STEP))
        J = self._finite_differences(alpha, minima, hats, entries, width)
        if not (is_smooth and entries is None and self.size and np.isfinite(J).all()):
            return J
        if np.linalg.svd(J[:, :-1], compute_uv=False).min() > WIDE_STEP:
            return J
        if not (self.system.proximal.is_newton and self.system.prior.is_linear):
            backward = self._finite_differences(alpha, minima, hats, entries, -width)
            return (J + backward) / 2
        narrow = self._finite_differences(alpha, minima, hats, entries, NARROW_STEP)
        # Where B is tiny beside the overlaps, so narrow a step is lost in their rounding. So a
        # narrow column is used only if it roughly agrees with the wide one.
        agrees = np.abs(narrow - J).max(0) < 10 * WIDE_STEP * np.abs(J).max(0) + WIDE_STEP
        return np.where(agrees, narrow, J)

    def _noise_ratio(self) -> float:
        """Return the ratio of the smallest singular value of S to the largest, within a sector.

        With several sectors, the least of their ratios is returned. It is tiny where a combination
        of columns is about to collapse. A step in F or in the overlaps mixes the columns, and a
        step of this size would add to that combination about as much noise as it already has.
        """
        state = self.state
        S = self._factors(state)["S"]
        variances = state.principal_axes(S @ S.T)[1].clip(1e-300)
        return float(np.sqrt(np.divide.outer(variances, variances)[state.coupled].min(initial=1)))

    def difference_steps(self, width: float) -> Array:
        """Return the step (size,) of a finite difference in each coordinate.

        It is `width`, but is shortened for the overlaps and the scalars, so that it moves the field
        by no more than about that fraction of the noise B.
        """
        state = self.state
        widths = np.full(self.size, width)
        noise = self._overlaps_giving(np.sqrt(np.diag(state.B2)))
        widths[: self.overlap_count] *= np.minimum(1, noise / self.units)
        if len(state.scalars) and state.rank:
            noise_fraction = np.trace(state.B2) / np.trace(self._field_moment(state))
            widths[self.scalar_slice] *= np.sqrt(noise_fraction)
        return widths

    def _finite_differences(
        self,
        alpha: float,
        minima: ProximalMinima,
        hats: eq.Conjugates,
        entries: Array | None,
        width: float,
    ) -> Array:
        """Return forward differences of the mean residuals: in each coordinate, then in log α.

        `hats` are the conjugates at the chart's centre, divided by α. `width` is the length of a
        step in the chart, and a mask `entries` (size,) keeps only some coordinates. The result has
        a row for each residual, and a column for each difference.
        """
        at_centre = self.residuals(alpha, hats).mean(0)
        widths = self.difference_steps(width)
        columns = []
        for k in range(self.size) if entries is None else np.flatnonzero(entries):
            moved = self.moved(widths[k] * np.eye(self.size)[k])
            can_reuse = _has_same_conjugates(self.state, moved)  # if only F₀ or Γ has moved
            moved_hats = hats if can_reuse else self.conjugates(minima, moved)
            at_moved = self.residuals(alpha, moved_hats, moved).mean(0)
            columns.append((at_moved - at_centre) / widths[k])
        at_larger_alpha = self.residuals((1 + LOG_ALPHA_STEP) * alpha, hats).mean(0)
        return np.column_stack([*columns, (at_larger_alpha - at_centre) / LOG_ALPHA_STEP])

    def has_left_branch(self, margin: float = 1.0) -> bool:
        """Return True if the state is no longer on the chart's branch.

        As a rule that is because one of the branch's overlaps has faded, to below `margin` times
        the size at which the system counts it as zero.
        """
        least_signal = self.system.L * (margin * self.system.faint) ** 2
        has_faded = bool((self.signals < least_signal).any())
        return has_faded or self.system.has_left_branch(self.state, self.branch)

    def has_run_away(self) -> bool:
        """Return True if a scalar has moved very far, toward a side where the loss has no limit.

        An example is an inverse temperature that grows without bound and makes attention hard.
        """
        system = self.system
        if not len(self.state.scalars):
            return False
        starts = np.abs([*scalars_of(system.model).values()])
        usual_sizes = np.maximum(system.scalar_units, starts)
        shifts = self._scalar_shifts(self.state)
        has_limit = np.isfinite(np.where(shifts < 0, *system.infinities))
        # If the weights are held at a small norm, a scalar may have to be large to make up for it.
        allowance = (system.proximal.field / system.sigma) ** 2 / (system.task.norm or np.inf)
        is_far = np.abs(shifts) > RUNAWAY_FACTOR * usual_sizes * max(1, allowance)
        return bool((~has_limit & is_far).any())

    def without_collapsed(self, margin: float = 1.0) -> "Chart":
        """Return the chart without the columns that have shrunk to zero, or itself if none has.

        The columns are taken along the principal axes of the field. One is kept if its field is
        large, or if the loss has a gradient that would pull it away from zero. `margin` multiplies
        the size that counts as large.
        """
        state = self.state
        proximal = self.system.proximal.at(state.arguments)
        axes, mean_squares = state.principal_axes(self._field_moment(state))
        # The norm is 0 if none is held, and then sets no limit.
        field_at_held_norm = self.system.sigma * self.system.task.norm**0.5 or np.inf
        least_field = margin * COLLAPSED * min(proximal.field, field_at_held_norm)
        is_large = mean_squares > least_field**2
        if is_large.all():
            return self
        # Compare the loss's gradient at typical random fields, with and without the small columns.
        nodes = self.system.nodes(self.system.counts.coarse, self.branch)
        columns = state.basis @ axes
        large = columns[:, is_large]
        z = proximal.field * nodes.xi
        gradient_without = proximal.loss(nodes.y, large @ large.T @ z)[1]
        usual_gradient = proximal.loss(nodes.y, z)[1]
        gradient_sizes = np.abs(columns.T @ gradient_without).mean((0, 2))
        gradient_sizes = np.diag(state.averaged(np.diag(gradient_sizes)))
        keep = is_large | (gradient_sizes > COLLAPSED * np.nanmean(np.abs(usual_gradient)))
        return self if keep.all() else Chart(self.system, self.branch, state.rotated_to(axes, keep))

    def _factors(self, state: State) -> dict[str, Array]:
        """Return the state's triangular factors by name, with any inherited noise included in S."""
        if self.inherited_noise is None:
            return state.factors
        return state.factors | {"S": np.linalg.cholesky(state.s2 + self.inherited_noise)}

    def _field_moment(self, state: State) -> Array:
        """Return E μ_l μ_lᵀ (k, k) of the field on a fresh sentence, averaged over the tokens."""
        return (
            state.a @ self.system.law.direction_moment @ state.a.T
            + state.B2
            + state.m.T @ state.m / self.system.L
        )

    def _overlaps_giving(self, field_sizes: Array) -> Array:
        """Return for each unknown overlap the value at which it alone gives a field of this size.

        `field_sizes` (k,) has one size for each column, and the result has `overlap_count` entries.
        """
        field_per_a, field_per_c = self.system.fields_per_overlap
        overlaps = joined(field_sizes[:, None] / field_per_a, field_sizes / field_per_c[:, None])
        return (self.state.to_unknowns * self.state.from_unknowns.T) @ overlaps

    def _overlap_units(self, state: State) -> Array:
        """Return the unit (overlap_count,) of each unknown overlap.

        It is the value that would give its column's whole field. If the unknown is part of an
        overlap that a symmetry could hold at zero, its unit is at most the size of that overlap.
        """
        per_field = self._overlaps_giving(np.ones(state.rank))
        fields = self.state.to_unknowns @ state.overlaps / per_field
        overlap_sizes = np.sqrt(self.overlap_masks @ fields**2)
        smallest = np.where(self.overlap_masks, overlap_sizes[:, None], np.inf).min(
            0, initial=np.inf
        )
        whole = self._overlaps_giving(np.sqrt(self._field_moment(state).diagonal()))
        # The tiny term keeps the unit positive where an overlap is exactly zero.
        return np.minimum(whole, smallest * per_field + 1e-100 * whole)

    def _scalar_shifts(self, state: State) -> Array:
        """Return how far each scalar is from the value at which the solver starts it."""
        return state.scalars - self.system.initial_scalars

    def _extras(self, state: State) -> Array:
        """Return the scalars and the unknown entries of the symmetric matrices, as one vector."""
        entries = (matrix[self.symmetric_mask] for matrix in state.symmetric.values())
        return np.concatenate([state.scalars, *entries])

    def _extra_units(self, state: State) -> Array:
        """Return the unit of each scalar, and of each unknown entry of the symmetric matrices."""
        scalar_units = np.maximum(self.system.scalar_units, np.abs(self._scalar_shifts(state)))
        matrix_units = [self.system.prior.unit_of(name, state) for name in state.symmetric]
        return np.append(scalar_units, np.repeat(matrix_units, self.symmetric_mask.sum()))


def _inherited_noise(system: System, state: State) -> Array | None:
    """Return A Aᵀ (k, k), where A is the student's overlap with the noise of earlier fits.

    Return None unless this fit is trained on the same sentences as an earlier one.
    """
    if not state.geometry.forces:
        return None
    earlier = earlier_of(system.model)
    assert earlier is not None
    A = state.along_directions[:, len(earlier.named) :]
    return A @ A.T


def _without_inherited_noise(root: Array, inherited: Array) -> Array:
    """Return S, given the Cholesky factor `root` of S Sᵀ + `inherited`. All are (k, k).

    If a step has taken root rootᵀ below the inherited noise, S Sᵀ is kept slightly positive.
    """
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(np.eye(len(root)) - inverse @ inherited @ inverse.T)
    return root @ np.linalg.cholesky(vectors * values.clip(LEAST_NEW_NOISE / 10) @ vectors.T)


def _has_same_conjugates(first: State, second: State) -> bool:
    """Return True if the two states have an F₀, and differ only in F₀ or Γ.

    The average over sentences depends on neither, so its conjugates can be reused.
    """
    names = "overlaps", "S", "F", "arguments"
    return first.F0 is not None and all(
        np.array_equal(getattr(first, name), getattr(second, name)) for name in names
    )
