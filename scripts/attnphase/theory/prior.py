"""This module has the coordinates' half of state evolution, for any spectrum and any penalty.

That half maps the conjugates â, q̂ and V̂ to the overlaps. A coordinate has the variance σ² v, and
the entries e in the directions. Its row w of the weights solves a proximal problem in a random
field h, where ζ is standard normal. With ω = σ √v w,

    w = argmin  r(w) + ½ wᵀ (Γ + σ² v V̂) w − σ √v wᵀ h            h = â e + q̂^½ ζ

    a = E ω eᵀ        S Sᵀ = E (ω − a e)(ω − a e)ᵀ        V = E ∂ω/∂h        gram = E w wᵀ
    Ψ_w = E min + â·a + ½ tr(q̂ V − V̂ q − Γ gram)

Here r is the whole penalty, Ψ_w is the weights' part of the potential, and Γ = 2 α E ∂loss/∂gram.
If the columns' norms are held fixed, the diagonal of Γ is their Lagrange multiplier.

V no longer determines V̂, so the state has a further unknown F₀. The matrix (F₀ F₀ᵀ)⁻¹ is the least
curvature (λ + Γ)/(σ² v) + V̂ of any coordinate. It is positive by construction, so no step of the
solver can make a coordinate unstable.

Positions count as further entries, with √κ σ c as their part of a.

A fit on the sentences of earlier fits has further columns C of a, which multiply those fits'
forces. The entries ζ₀ that go with them are the noises in those fits' fields h. With the columns
L = α E f f₀ᵀ of â,

    h = â e + (q̂ − L Lᵀ)^½ ζ        C = E ω ζ₀ᵀ − V L

In this module C and L mean those matrices, and not the tokens' correlation or their number.

The loss may ignore some combinations of the columns, such as a common shift of all class scores.
They come last in a layout's basis, after the first `seen_rank`, and only the penalty acts on them.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from attnphase.model.arguments import sees_gram
from attnphase.model.arrays import Array, symmetric_power
from attnphase.model.coordinates import Coordinates
from attnphase.model.estimate import SCRAMBLES, calibrated_weights
from attnphase.model.penalty import Penalty, penalty_for
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.equations import MEAN_FIELDS, Conjugates, conjugates
from attnphase.theory.ridge import Changes, Ridge
from attnphase.theory.state import State, joined

if TYPE_CHECKING:
    from attnphase.theory.system import System

FIELD_STEP = 1e-2  # the relative step in the field h, in the finite differences for a response
# Where an L1 penalty sets all weights to zero, S is kept at this fraction of a typical field, and F
# at this fraction of F₀, so that both stay invertible.
FLOOR = 1e-7
ROUNDING = 1e-12  # a relative margin for rounding errors
# The fraction of q̂ that always counts as new noise. A fit that repeats an earlier one has none.
LEAST_NEW_NOISE = 1e-5
SOFTEST = 0.1  # in a start, the least curvature (F₀ F₀ᵀ)⁻¹ is at least this fraction of V⁻¹


class CoordinateSolution(NamedTuple):
    """This class holds the solution of the coordinates' proximal problem at each of n nodes."""

    nodes: Coordinates
    h: Array  # (scrambles, k, n): the field
    w: Array  # (scrambles, R, n): the weights, in the model's columns
    omega: Array  # (scrambles, k, n): σ √v w, in the state's columns

    def mean(self, first: Array, second: Array) -> Array:
        """Return E first secondᵀ on each scramble, for two arrays (scrambles, rows, n)."""
        return (first * self.nodes.weights) @ second.mT


def independent_root(q_hat: Array, shared: Array) -> Array:
    """Return (q̂ − L Lᵀ)^½, the size of the noise that is independent of earlier fits' forces.

    `q_hat` is (…, k, k), and `shared` is the covariance L (…, k, forces) with those forces.
    """
    if not shared.shape[-1]:
        return symmetric_power(q_hat, 0.5)
    independent = symmetric_power(q_hat - shared @ shared.mT, 1)  # this clips negative eigenvalues
    return symmetric_power(independent + LEAST_NEW_NOISE * q_hat, 0.5)


class Prior(Ridge):
    """This class is the coordinates' half of state evolution in general, solved on nodes.

    It covers a spectrum of variances, an L1 or a custom penalty, held norms, a loss that sees the
    Gram matrix, and fits on shared sentences. See `Ridge` for the meaning of each public method.
    """

    def __init__(self, system: "System") -> None:
        """Collect the task's penalty, any held norm, and the spectrum of the variances."""
        super().__init__(system)
        self.penalty = penalty_for(system.task)
        self.norm = system.task.norm  # the value at which ‖w‖²/d is held in each column, or 0
        self.sees_gram = sees_gram(system.model)
        # A quadratic part of the model's penalty is absorbed into the ridge.
        self.ridge = self.ridge + self.penalty.ridge
        # Each bin of the spectrum has a variance σ² v, and a fraction of the coordinates.
        self.variances = self.sigma2 * system.law.moments.v
        self.fractions = system.law.moments.fractions
        self.least_variance = float(self.variances.min())
        self.top_variance = float(self.variances.max())
        # This counts the combinations of columns that the loss ignores.
        self.ignored_count = system.R - system.seen_rank
        self.is_linear = self.penalty.is_none

    def completed(self, state: State) -> State:
        """Return a start with first guesses for F₀ and, where they are needed, for G and Γ.

        A state that has an F₀ is returned as it is. If the norms are held, the start is scaled to
        have about that norm.
        """
        if state.F0 is not None:
            return state
        # Take the start's V̂ to be V⁻¹ − λ/σ², and work along its eigenvectors.
        values, vectors = np.linalg.eigh(state.V_inverse)
        least_curvature = np.maximum(
            values - self.ridge / self.sigma2 + self.ridge / self.top_variance, SOFTEST * values
        )
        # Each bin of the spectrum has this much more curvature than the bin of largest variance.
        added_curvature = self.ridge * (1 / self.variances - 1 / self.top_variance)[:, None]
        V_values = self.fractions @ (1 / (least_curvature + added_curvature))
        F = np.linalg.cholesky(vectors * V_values @ vectors.T)
        F0 = np.linalg.cholesky(vectors * (1 / least_curvature) @ vectors.T)

        R = self.system.R
        gram = state.q / (self.fractions @ self.variances)
        scale = (self.norm * R / np.trace(gram)) ** 0.5 if self.norm else 1.0
        Gamma = None
        if self.sees_gram or self.norm:
            # Nothing but λ + Γ confines weights that the loss ignores, so Γ must not start at zero.
            confinement = 0.0
            if self.norm and self.ignored_count:
                confinement = SOFTEST * self.sigma2 * values.min(initial=1)
            Gamma = (0 if state.Gamma is None else state.Gamma) + confinement * np.eye(R)
        return replace(
            state,
            a=scale * state.a,
            c=scale * state.c,
            S=scale * state.S,
            F=F,
            F0=F0,
            G=scale * np.linalg.cholesky(gram) if self.sees_gram else None,
            Gamma=Gamma,
            ignored_gram=np.zeros((R, R)) if self.sees_gram and self.ignored_count else None,
        )

    def V_hat(self, state: State) -> Array:
        """Return the V̂ (k, k) that the state implies: (F₀ F₀ᵀ)⁻¹ less the least (λ + Γ)/(σ² v)."""
        assert state.F0 is not None
        values, vectors = np.linalg.eigh(self.Lambda(state))
        least = values / np.where(values > 0, self.top_variance, self.least_variance)
        least -= ROUNDING * np.abs(least)  # so that a small (F₀ F₀ᵀ)⁻¹ is not lost in the sum
        return np.linalg.inv(state.F0 @ state.F0.T) - vectors * least @ vectors.T

    def changes(self, alpha: float, state: State, hats: Conjugates) -> Changes:
        """Return the changes that one round of state evolution makes, given the conjugates.

        The coordinates' problem is solved on nodes, and its moments are compared with the state.
        """
        assert state.F0 is not None
        hats = hats.at(alpha)
        V_hat = self.V_hat(state)
        a_hat, noise_root = self._field_parameters(alpha, state, hats)
        solution = self._solve(state, a_hat, noise_root, hats.nodes)
        nodes, omega = solution.nodes, solution.omega

        a = solution.mean(omega, nodes.e)
        noise = omega - (a - self._only_forces(state, a)) @ nodes.e
        gram = solution.mean(solution.w, solution.w)
        # Gaussian integration by parts in ζ gives E ∂ω/∂h, including the jumps of w.
        omega_zeta = solution.mean(omega, nodes.zeta[:, : state.rank])
        V = omega_zeta @ np.linalg.pinv(noise_root, hermitian=True)
        floor = FLOOR**2 if self.penalty.l1 else 0.0
        s2_floor = floor * self.system.proximal.field**2 * np.eye(state.rank)
        s2 = solution.mean(noise, noise) + s2_floor
        V = (V + V.mT) / 2 + floor * state.F0 @ state.F0.T

        others = {"F": _relative_change(state, V, state.F)} | self._gram_changes(state, gram)
        V_hat_excess = alpha * hats.V_hat - V_hat
        changes = Changes(
            (self._new_overlaps(state, a, a_hat) - state.overlaps) * state.free,
            _relative_change(state, s2, state.S),
            -state.F0.T @ state.averaged(V_hat_excess) @ state.F0,
            others,
        )
        corrections = np.empty(0)
        if self.norm:
            corrections = self._multiplier_corrections(state, solution, changes)
        if state.Gamma is not None:
            changes.others["Gamma"] = self._Gamma_flow(alpha, state, hats, corrections)
        return self._with_corrections(state, changes, corrections) if self.norm else changes

    def _gram_changes(self, state: State, gram: Array) -> dict[str, Array]:
        """Return the changes that take the state's Gram matrix to `gram` (scrambles, R, R).

        There is one for each of the unknowns G and `ignored_gram` that the state has.
        """
        changes = {}
        if state.G is not None:
            changes["G"] = _relative_change(state, state.basis.T @ gram @ state.basis, state.G)
        if state.ignored_gram is not None:
            ignored = gram - state.in_columns(state.basis.T @ gram @ state.basis)
            change = ignored - state.ignored_gram
            changes["ignored_gram"] = self._symmetric_flow(state, change, "ignored_gram")
        return changes

    def potential(self, alpha: float, state: State, hats: Conjugates) -> Array:  # type: ignore[override]
        """Return Ψ_w, the weights' part of the potential, on each scramble of the coordinates.

        It is stationary in the conjugates, so their mean over the scrambles is used for all.
        """
        if not state.rank:  # all weights are zero, and only the penalty on them remains
            nodes = self.nodes(hats.nodes)
            zeros = np.zeros((len(nodes.v), self.system.R, nodes.v.shape[2]))
            return (self._penalty_values(nodes, zeros) * nodes.weights).sum((1, 2))
        a_hat, noise_root = self._mean_field_parameters(alpha, state, hats)
        solution = self._solve(state, a_hat, noise_root, hats.nodes)
        nodes, h, w, omega = solution
        energies = self._penalty_values(nodes, w) - (h * omega).sum(1, keepdims=True)
        gram = solution.mean(w, w)
        V_hat_term = self.V_hat(state) * (solution.mean(omega, omega) - state.q)
        shared = self._only_forces(state, a_hat)
        q_hat = noise_root @ noise_root + shared @ shared.T

        potential = (energies * nodes.weights).sum((1, 2)) + (a_hat * state.scaled_overlaps).sum()
        potential += (V_hat_term.sum((1, 2)) + (q_hat * state.V).sum()) / 2
        potential += self.ridge * np.trace(gram, axis1=1, axis2=2) / 2
        if state.Gamma is None:
            return potential
        target_gram = state.full_gram
        if self.norm:
            target_gram = target_gram + np.diag(self.norm - np.diag(target_gram))
        Gamma = self._allowed_part(state, state.Gamma)
        return potential + (Gamma * (gram - target_gram)).sum((1, 2)) / 2

    def fields_at(self, alpha: float, state: State, minima: ProximalMinima) -> tuple[Array, Array]:
        """Return â and the root of the noise in h, from the mean conjugates on these nodes."""
        hats = conjugates(self.system, state, minima.nodes, minima).at(alpha)
        means = {name: getattr(hats, name).mean(0) for name in MEAN_FIELDS}
        return self._field_parameters(alpha, state, hats._replace(**means))

    def weights(self, state: State, nodes: Coordinates, h: Array) -> Array:
        """Return the weights (scrambles, R, n) of coordinates with fields h (scrambles, k, n)."""
        return self._solve_at(state, nodes, h).w

    def loss_scale(self, state: State) -> float:
        """Return a scale for errors of the training loss: that of `Ridge`, at the top variance."""
        ridge_term = self.ridge * np.trace(state.q) / self.top_variance
        return 0.5 * float(ridge_term + (state.V_inverse * state.s2).sum())

    def susceptibility(self, alpha: float, state: State, hats: Conjugates | None) -> Array:
        """Return the Jacobian of `state.overlaps` in their conjugates, by central differences."""
        assert hats is not None
        a_hat, noise_root = self._mean_field_parameters(alpha, state, hats)
        step = FIELD_STEP * np.abs(np.hstack([a_hat, noise_root])).max() + 1e-150
        columns = []
        for unit in np.eye(len(state.overlaps)):
            a_shift, c_shift = state.split(step * unit)
            shift = np.hstack([a_shift, c_shift.T / state.geometry.position_scale])
            up = self._solve(state, a_hat + shift, noise_root, hats.nodes)
            down = self._solve(state, a_hat - shift, noise_root, hats.nodes)
            change = up.mean(up.omega - down.omega, up.nodes.e).mean(0)
            columns.append(self._new_overlaps(state, change, 2 * shift) / (2 * step))
        return np.transpose(columns)

    def squared_response(self, alpha: float, state: State, hats: Conjugates | None) -> Array:
        """Return E J ⊗ J (k², k²) over the coordinates, with J = ∂ω/∂h from finite differences."""
        assert hats is not None
        a_hat, noise_root = self._mean_field_parameters(alpha, state, hats)
        # The step is tiny, since J is needed at each node and not only on average.
        step = FIELD_STEP**3 * np.abs(noise_root).max() + 1e-150
        k = state.rank
        nodes, h, _, omega = self._solve(state, a_hat, noise_root, hats.nodes)
        moved = [self._solve_at(state, nodes, h + step * unit[:, None]) for unit in np.eye(k)]
        J = np.array([(solution.omega - omega) / step for solution in moved])
        weights = nodes.weights[:, 0] / len(nodes.weights)
        if self.penalty.well is None:
            # Under a convex penalty w has no jumps, so E J = V. Without this control variate, the
            # noise of the nodes would take the replicon of a nearly interpolating lasso past 1.
            traces = np.einsum("ba,bsan->sn", state.V_inverse, J)
            weights = calibrated_weights(weights.ravel(), traces.ravel(), k).reshape(traces.shape)
        return np.einsum("bsan,dscn,sn->acbd", J, J, weights, optimize=True).reshape(k * k, k * k)

    def nonzero(self, alpha: float, state: State, hats: Conjugates) -> Array:
        """Return the fraction (scrambles, R) of each column's weights that are not zero."""
        if not state.rank:
            return np.zeros((SCRAMBLES, self.system.R))
        solution = self._solve(state, *self._field_parameters(alpha, state, hats), hats.nodes)
        return ((solution.w != 0) * solution.nodes.weights).sum(2)

    def unit_of(self, name: str, state: State) -> float:
        """Return the unit in which steps of the state's "Gamma" or "ignored_gram" are measured.

        For Γ it is half of its largest entry plus the coordinates' mean curvature. For the other it
        is the largest entry of the Gram matrix.
        """
        if name == "Gamma":
            return float(np.abs(state.symmetric[name]).max()) / 2 + self._mean_curvature(state)
        return float(np.abs(state.full_gram).max()) + 1e-100

    def confirm(self, alpha: float, state: State, hats: Conjugates) -> None:
        """Check the model's compiled penalty, if it has one, against torch on these weights."""
        if self.penalty.smooth_part and state.rank:
            from attnphase.model.compiled import confirm_penalty  # it loads torch

            solution = self._solve(state, *self._field_parameters(alpha, state, hats), hats.nodes)
            w = np.hstack(list(solution.w))
            confirm_penalty(self.system.model, w, self._penalty_on(solution.nodes).earlier)

    def has_found_minima(self, alpha: float, state: State, hats: Conjugates) -> bool:
        """Return True if the weights at the nodes are minima. Only a custom penalty can fail."""
        if not (self.penalty.smooth_part and state.rank):
            return True
        nodes, h, w, _ = self._solve(state, *self._field_parameters(alpha, state, hats), hats.nodes)
        problem = self._quadratic_problem(state, nodes, h)
        return self._penalty_on(nodes).is_minimum(*problem, np.hstack(list(w)))

    def has_unstable_ignored_columns(self, state: State) -> bool:
        """Return True if weights would grow in a combination of columns that the loss ignores.

        They do if λ + Γ is negative along it, and there is no other penalty to confine them.
        """
        ignored = state.layout.basis[:, self.system.seen_rank :]
        curvatures = np.linalg.eigvalsh(ignored.T @ self._Lambda_in_model_columns(state) @ ignored)
        return self.is_linear and bool((curvatures < 0).any())

    def with_ignored(self, alpha: float, state: State, hats: Conjugates) -> State:
        """Return the state with the combinations of columns that the loss ignores added to it.

        The penalty alone sets their weights. They come after the state's k columns, whose unknowns
        keep their values. The result is for reporting, and not for further steps of the solver.
        """
        if not (self.ignored_count and state.rank):
            return state
        a_hat, noise_root = self._mean_field_parameters(alpha, state, hats)
        solution = self._solve(state, a_hat, noise_root, hats.nodes)
        nodes, k = solution.nodes, state.rank
        seen, added = self.system.seen_rank, self.ignored_count
        # The order is: the state's columns, the ignored ones, and then those that have collapsed.
        layout = state.layout.reordered(np.r_[:k, seen : self.system.R, k:seen])

        omega = np.sqrt(self.sigma2 * nodes.v) * (layout.basis[:, : k + added].T @ solution.w)
        a = solution.mean(omega, nodes.e)
        noise = omega - (a - self._only_forces(state, a)) @ nodes.e
        s2 = solution.mean(noise, noise).mean(0)
        omega_zeta = solution.mean(omega, nodes.zeta[:, :k]).mean(0)
        V = omega_zeta @ np.linalg.pinv(noise_root, hermitian=True)

        # Extend S and F to the added columns, with tiny diagonals that keep them invertible.
        s2[k:, k:] += (FLOOR * self.system.proximal.field) ** 2 * np.eye(added)
        S = np.linalg.cholesky(s2 + ROUNDING * np.diag(np.diag(s2)))
        S[:k, :k] = state.S
        F = np.diag(np.full(len(S), FLOOR * np.abs(state.F).max()))
        F[:k, :k] = state.F
        F[k:, :k] = V[k:] @ np.linalg.inv(state.F).T
        a = a.mean(0) - V @ self._only_forces(state, a_hat)
        a = np.vstack([state.a, a[k:] * layout.free_a[k : len(S)]])
        G = None if state.G is None else np.pad(state.G, (0, added))
        c = np.pad(state.c, [(0, 0), (0, added)])
        return replace(state, a=a, c=c, S=S, F=F, F0=F, G=G, layout=layout)

    def _mean_curvature(self, state: State) -> float:
        """Return the harmonic mean over the coordinates of tr(λ + Γ + σ² v V̂)/k, or λ if k = 0."""
        traces = np.trace(self.Lambda(state)) + self.variances * np.trace(self.V_hat(state))
        return float(1 / (self.fractions @ (state.rank / traces))) if state.rank else self.ridge

    def _multiplier_corrections(
        self, state: State, solution: CoordinateSolution, changes: Changes
    ) -> Array:
        """Return the correction to each column's Lagrange multiplier that restores ‖w‖²/d = norm.

        The result has the shape (scrambles, R), and is in units of the mean curvature. Let q and a²
        be a column's entries on the diagonals of q and a aᵀ. Under `changes` alone, q would rise by
        some amount, and a correction δ lowers it by δ (q + a²). So δ is chosen to cancel that rise,
        and to close the gap between the column's norm and its target as well.

        The flow feels the correction at once (see `_with_corrections`). A multiplier that only
        reacted to the error of the norm would oscillate around its value.
        """

        def per_column(matrix: Array) -> Array:
            """Return the diagonal (…, R) of matrices (…, k, k) in the model's columns, never 0."""
            return np.diagonal(state.in_columns(matrix), 0, -2, -1) + 1e-100

        q = per_column(state.q)
        a = state.scaled_overlaps - self._only_forces(state, state.scaled_overlaps)
        # The solution's ratio of ‖w‖²/d to its q converts the state's q into the state's norm.
        solution_norm = np.diagonal(solution.mean(solution.w, solution.w), 0, 1, 2) + 1e-100
        solution_q = per_column(solution.mean(solution.omega, solution.omega))
        log_norm_excess = np.log(solution_norm / solution_q * q / self.norm)
        a_change = np.array([self._as_matrix(state, change) for change in changes.overlaps])
        q_rise = per_column(2 * a_change @ a.T + state.S @ (changes.s2 + changes.V) @ state.S.T)
        return (q_rise + log_norm_excess * q) / (q + per_column(a @ a.T))

    def _with_corrections(self, state: State, changes: Changes, corrections: Array) -> Changes:
        """Return the changes as they would be with the Lagrange multipliers already corrected.

        `corrections` (scrambles, R) shrink each column's overlaps, and its V, in proportion.
        """
        assert state.F0 is not None
        shrinkage = state.averaged(state.basis.T * corrections[:, None] @ state.basis)
        V_shrinkage = np.linalg.inv(state.F0) @ shrinkage @ state.F0
        return changes._replace(
            overlaps=changes.overlaps - self._as_vector(state, shrinkage @ state.scaled_overlaps),
            V=changes.V - (V_shrinkage + V_shrinkage.mT) / 2,
        )

    def _Gamma_flow(
        self, alpha: float, state: State, hats: Conjugates, corrections: Array
    ) -> Array:
        """Return the flow (scrambles, R, R) of Γ toward 2 α E ∂loss/∂gram.

        The flow is the residual of Γ's equation, in the chart's units. If the norms are held, the
        diagonal of Γ holds their Lagrange multipliers, and follows `corrections` (scrambles, R)
        instead. Those are the changes that would restore the norms, as multiples of the mean
        curvature that a weight feels.
        """
        assert state.Gamma is not None
        R = self.system.R
        change = np.zeros((SCRAMBLES, R, R))
        if self.sees_gram:
            # `in_arguments` is E ∂loss/∂argument, and the Gram matrix is the last R² arguments. Γ
            # counts only with the part that the branch's symmetries allow.
            gradient = hats.in_arguments[:, -R * R :].reshape(-1, R, R)
            change = alpha * (gradient + gradient.mT) - self._allowed_part(state, state.Gamma)
        if self.norm:
            change[:, range(R), range(R)] = corrections * self._mean_curvature(state)
        # Convert to the chart's units, and drive to zero the part that the symmetries forbid.
        return self._symmetric_flow(state, change, "Gamma")

    def _symmetric_flow(self, state: State, change: Array, name: str) -> Array:
        """Turn a change (scrambles, R, R) of the state's symmetric matrix `name` into its flow.

        The flow is in that matrix's unit, and keeps the branch's symmetries. It drives to zero the
        part of the matrix that they forbid, which has no effect and would stay undetermined.
        """
        forbidden = state.symmetric[name] - self._allowed_part(state, state.symmetric[name])
        return (self._allowed_part(state, change) - forbidden) / self.unit_of(name, state)

    def _allowed_part(self, state: State, matrix: Array) -> Array:
        """Return the part of an R × R matrix that the branch's symmetries allow."""
        basis = state.layout.basis
        return basis @ state.layout.averaged(basis.T @ matrix @ basis) @ basis.T

    def Lambda(self, state: State) -> Array:
        """Return the effective ridge λ + Γ (k, k), after minimising over any ignored columns."""
        if state.Gamma is None:
            return self.ridge * np.eye(state.rank)
        lift = self._lift(state)
        return state.averaged(lift.T @ self._Lambda_in_model_columns(state) @ lift)

    def Gamma(self, state: State) -> Array:
        """Return the part of Γ (R, R) that the symmetries allow, in the model's columns."""
        if state.Gamma is None:
            return super().Gamma(state)
        return self._allowed_part(state, state.Gamma)

    def _Lambda_in_model_columns(self, state: State) -> Array:
        """Return λ + Γ (R, R) in the model's columns, with only λ on those that have collapsed."""
        ridge = self.ridge * np.eye(self.system.R)
        if state.Gamma is None:
            return ridge
        # These are the columns that have not collapsed: the state's, and those that the loss
        # ignores.
        alive = np.hstack([state.basis, state.layout.basis[:, self.system.seen_rank :]])
        return ridge + alive @ alive.T @ self._allowed_part(state, state.Gamma) @ alive @ alive.T

    def _lift(self, state: State) -> Array:
        """Return the (R, k) matrix that takes weights in the state's columns to the model's.

        It fills in the combinations that the loss ignores so as to minimise wᵀ (λ + Γ) w.
        """
        if state.Gamma is None or not self.ignored_count:
            return state.basis
        ignored = state.layout.basis[:, self.system.seen_rank :]
        coupling = ignored.T @ self._Lambda_in_model_columns(state)
        return state.basis - ignored @ np.linalg.solve(coupling @ ignored, coupling @ state.basis)

    def _as_matrix(self, state: State, overlaps: Array) -> Array:
        """Turn a flat vector of overlaps into the matrix [a, √κ σ cᵀ] of `scaled_overlaps`."""
        a, c = state.split(overlaps)
        return replace(state, a=a, c=c).scaled_overlaps

    def _as_vector(self, state: State, matrices: Array) -> Array:
        """Turn matrices [a, √κ σ cᵀ] into flat vectors of overlaps. This undoes `_as_matrix`."""
        K = state.a.shape[1]
        return joined(matrices[..., :K], matrices[..., K:].mT / state.geometry.position_scale)

    def _field_parameters(
        self, alpha: float, state: State, hats: Conjugates
    ) -> tuple[Array, Array]:
        """Return â and the root of the noise, which give a coordinate's field h = â e + root ζ.

        Their shapes are (scrambles, k, K + positions) and (scrambles, k, k).
        """
        V_hat = self.V_hat(state)
        scale = state.geometry.position_scale
        hats = hats.at(alpha)
        a_hat = state.allowed_a(alpha * hats.pull + V_hat @ state.along_directions)
        # This is the conjugate of the overlaps with the positions, scaled as further columns of â.
        c_hat = alpha * state.geometry.P.T @ hats.m_hat / scale
        c_hat = c_hat - scale * state.c @ (alpha * hats.V_hat - V_hat)
        c_hat = c_hat * state.layout.free_c[: state.rank]
        noise_root = independent_root(alpha * hats.q_hat, a_hat[..., state.is_force])
        return np.concatenate([a_hat, c_hat.mT], -1), noise_root

    def _mean_field_parameters(
        self, alpha: float, state: State, hats: Conjugates
    ) -> tuple[Array, Array]:
        """Return â and the root of the noise in h, each averaged over the scrambles."""
        a_hat, noise_root = self._field_parameters(alpha, state, hats)
        return a_hat.mean(0), noise_root.mean(0)

    def _only_forces(self, state: State, matrix: Array) -> Array:
        """Return a matrix (…, K + positions) with zeros in all columns but those of forces."""
        return matrix * np.pad(state.is_force, (0, len(state.c)))

    def _new_overlaps(self, state: State, omega_e: Array, a_hat: Array) -> Array:
        """Return the flat overlaps that one round gives, from E ω eᵀ and the â that led to it."""
        return self._as_vector(state, omega_e - state.V @ self._only_forces(state, a_hat))

    def _penalty_on(self, nodes: Coordinates) -> Penalty:
        """Return the penalty, bound to an earlier fit's weights at these nodes if there are any.

        It takes the nodes of all scrambles on one axis, one scramble after the other.
        """
        earlier_weights = None if nodes.earlier is None else np.hstack(list(nodes.earlier))
        return self.penalty.with_earlier_weights(earlier_weights)

    def _penalty_values(self, nodes: Coordinates, w: Array) -> Array:
        """Return the penalty (scrambles, 1, n) on the weights (scrambles, R, n) of these nodes."""
        return self._penalty_on(nodes).values(np.hstack(list(w))).reshape(len(w), 1, -1)

    def _solve(
        self, state: State, a_hat: Array, noise_root: Array, count: int
    ) -> CoordinateSolution:
        """Solve the coordinates' problem in the fields h = â e + noise_root ζ.

        `count` is the number of the sentences' nodes, which sets that of the coordinates' nodes.
        """
        nodes = self.nodes(count)
        h = a_hat @ nodes.e + noise_root @ nodes.zeta[:, : state.rank]
        return self._solve_at(state, nodes, h)

    def _solve_at(self, state: State, nodes: Coordinates, h: Array) -> CoordinateSolution:
        """Solve the coordinates' problem at these nodes, given their fields h (scrambles, k, n)."""
        variances = self.sigma2 * nodes.v
        Lambda, V_hat = self.Lambda(state), self.V_hat(state)
        if self.penalty.is_none:
            # The problem is quadratic. In the basis T, both λ + Γ and V̂ are diagonal.
            root = symmetric_power(Lambda + self.top_variance * V_hat, -0.5)
            T = root @ np.linalg.eigh(root @ Lambda @ root)[1]
            D = np.diag(T.T @ Lambda @ T)[:, None] + variances * np.diag(T.T @ V_hat @ T)[:, None]
            w = self._lift(state) @ T @ (T.T @ (np.sqrt(variances) * h) / D)
        else:
            ignored = list(state.layout.basis.T[self.system.seen_rank :])
            w = self._penalty_on(nodes).argmin(*self._quadratic_problem(state, nodes, h), ignored)
            w = w.reshape(self.system.R, len(variances), -1).swapaxes(0, 1)
        return CoordinateSolution(nodes, h, w, np.sqrt(variances) * (state.basis.T @ w))

    def _quadratic_problem(self, state: State, nodes: Coordinates, h: Array) -> tuple[Array, Array]:
        """Return b (R, n) and D (R, R, n) of the part ½ wᵀ D w − bᵀ w of each node's problem.

        They are in the model's columns, and n runs over the nodes of all scrambles.
        """
        variances = self.sigma2 * nodes.v
        b = (state.basis @ (np.sqrt(variances) * h)).swapaxes(0, 1).reshape(self.system.R, -1)
        variances = variances.clip(self.least_variance, self.top_variance).ravel()
        V_hat_term = state.in_columns(self.V_hat(state))[..., None] * variances
        return b, self._Lambda_in_model_columns(state)[..., None] + V_hat_term


def _relative_change(state: State, matrices: Array, root: Array) -> Array:
    """Return root⁻¹ X root⁻ᵀ − I, the relative change from root rootᵀ to each matrix X (k, k).

    Only the part of X that the state's symmetries allow is taken.
    """
    inverse = np.linalg.inv(root)
    return inverse @ state.averaged(matrices) @ inverse.T - np.eye(len(root))
