"""The risk to second order around a student, on the nodes of the sentences and of the coordinates.

The Hessian's bulk needs only the second derivatives of the losses and of the penalties. Its
outliers also need J special directions in the space of weights, which an eigenvector can overlap.
These are the model's directions, then the part of the student's weights outside those, and at a
minimum the forces of the sentences, which cancel there. Each special direction has a component φ in
every token, and an entry ε in every coordinate.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from attnphase.model.arguments import sees_gram
from attnphase.model.arrays import Array, symmetric_power
from attnphase.model.coordinates import Coordinates
from attnphase.model.penalty import penalty_for
from attnphase.model.symmetry import Symmetry
from attnphase.theory import equations as eq
from attnphase.theory.envelope import ProximalMinima
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import Layout, State
from attnphase.theory.system import Start, System

DIFFERENCE_STEP = 1e-5  # the relative step of the central differences that give second derivatives
RANDOM_ELEMENTS = 32  # the number of elements over which a non-abelian group is averaged


class SentenceTerms(NamedTuple):
    """This class holds what the n sentences contribute to the expansion."""

    # (L R + P, L R + P, n): each loss's Hessian in its fields, and then in its P further arguments,
    # which are the scalars and the Gram matrix. Correlated tokens are whitened first.
    D: Array
    loads: Array  # (n,): the weights that turn a sum over the sentences into α E
    phi: Array  # (L, J, n): each token's component along each special direction
    # (J, J): the covariance of the Gaussian part of φ, which is zero for the forces.
    phi_covariance: Array


class CoordinateTerms(NamedTuple):
    """This class holds what the n coordinates contribute to the expansion."""

    s: Array  # (n,): the variances σ² v
    weights: Array  # (n,): the quadrature weights
    w: Array  # (R, n): each coordinate's row of the student's weights
    Lambda: Array  # (R, R, n): the Hessian of the penalties, plus Γ
    is_free: Array  # (R, n): false where an L1 penalty holds a weight at zero
    epsilon: Array  # (J, n): each coordinate's entry in each special direction


@dataclass(frozen=True, eq=False)
class Expansion:
    """An `Expansion` holds all that the Hessian's spectrum at one student depends on.

    The nodes may rely on the symmetries that the student keeps, so means must be averaged over that
    group. `symmetries` has elements of it, whose T acts on the columns, and whose D acts on the
    special directions.
    """

    system: System
    state: State
    sentences: SentenceTerms
    coordinates: CoordinateTerms
    is_force: Array  # (J,): true for the special directions that are forces
    symmetries: list[Symmetry]


class _StudentOnNodes(NamedTuple):
    """This class holds a student's fields on the sentences, and its weights on the coordinates."""

    nodes: Nodes
    z: Array  # (L, R, n): the fields
    forces: Array  # (L, k, n): the whitened forces at a minimum. At a start there are none.
    coordinates: Coordinates
    w: Array  # (scrambles, R, coordinates): the weights


def expansion_at_minimum(
    alpha: float, system: System, state: State, minima: ProximalMinima
) -> Expansion:
    """Expand the risk around a fixed point, on the nodes of its proximal problem `minima`.

    The forces are whitened, so that they match the standard normal noise ζ which they cause in the
    coordinates' fields.
    """
    nodes, prior, k = minima.nodes, system.prior, state.rank
    coordinates = prior.nodes(len(nodes.weights) // nodes.groups)
    if k:
        g = eq.forces(state, nodes, minima)
        a_hat, noise_root = prior.fields_at(alpha, state, minima)
        # In a chain of fits, leave out the part of the forces that follows an earlier fit's.
        inherited = a_hat[:, : state.a.shape[1]] * state.is_force
        z = minima.z
        forces = np.linalg.pinv(noise_root) @ (g - inherited @ nodes.eta)
        h = a_hat @ coordinates.e + noise_root @ coordinates.zeta[:, :k]
        w = prior.weights(state, coordinates, h)
    else:  # all columns have collapsed, so W = 0
        z = 0 * nodes.xi
        # This is an empty array (L, 0, n).
        forces = nodes.xi[:, :0]
        w = np.zeros((len(coordinates.v), system.R, coordinates.v.shape[2]))
    symmetries = system.group.subgroup(state.layout.group, state.layout.kept).kept
    student = _StudentOnNodes(nodes, z, forces, coordinates, w)
    return _expansion(system, state, prior.Gamma(state), student, alpha, list(symmetries))


def expansion_at_start(alpha: float, system: System, start: Start, nodes: Nodes) -> Expansion:
    """Expand the risk around a start of training.

    A start is independent of the sentences, so its fields are those of fresh sentences, and there
    are no forces among the special directions.
    """
    R, K = system.R, nodes.eta.shape[1]
    moments = system.law.moments
    coordinates = system.prior.nodes(len(nodes.weights))
    # Each coordinate's weights have a part along the directions, and a Gaussian part.
    w = start.a @ coordinates.e / np.sqrt(coordinates.v) + start.noise @ coordinates.zeta
    gram = ((w * coordinates.weights) @ w.mT).mean(0)
    # Write the start as a state without constraints. Its F is a placeholder, and has no effect.
    state = State(
        a=system.sigma * start.a[:, :K],
        c=start.a[:, K:].T / system.geometry.harmonic_mean**0.5,
        S=system.sigma * (moments.fractions @ moments.v) ** 0.5 * start.noise,
        F=np.eye(R),
        layout=Layout(np.eye(R), np.ones((R, K), bool), np.ones(R, bool), np.zeros(R, int)),
        geometry=system.geometry,
        scalars=np.array(start.scalars, float),
        G=symmetric_power(gram, 0.5) if sees_gram(system.model) else None,
    )
    z = eq.student_field(state, nodes)
    Gamma = np.zeros((R, R))
    if state.G is not None:  # Γ = 2 α E ∂loss/∂gram
        gradients = system.proximal.loss.at(state.arguments).gradient_in_arguments(nodes.y, z)
        gram_gradient = (gradients[-R * R :] @ nodes.alpha_weights(alpha)).reshape(R, R)
        Gamma = gram_gradient + gram_gradient.T
    student = _StudentOnNodes(nodes, z, z[:, :0], coordinates, w)
    return _expansion(system, state, Gamma, student, alpha, [])


def _expansion(
    system: System,
    state: State,
    Gamma: Array,
    student: _StudentOnNodes,
    alpha: float,
    generators: list[Symmetry],
) -> Expansion:
    """Assemble the expansion around a student, whose symmetry group has these `generators`.

    The special directions are the model's directions and any positions, as in
    `State.scaled_overlaps`. Then come the k directions of the rest of the weights, and last any
    forces. `Gamma` is Γ (R, R).
    """
    S = symmetric_power(state.s2, 0.5)  # the symmetric root, unlike `state.S`
    sentences = _sentence_terms(system, state, S, student, alpha)
    coordinates = _coordinate_terms(system, state, S, Gamma, student)
    force_count = student.forces.shape[1]
    noise_count = len(state.c) + state.rank
    is_force = np.r_[state.is_force, np.zeros(noise_count, bool), np.ones(force_count, bool)]

    def on_special_directions(g: Symmetry) -> Symmetry:
        """Return the symmetry with a D that acts on all the special directions."""
        # The rest of the weights and the forces transform as the state's columns do.
        T = state.basis.T @ g.T @ state.basis
        return Symmetry(g.T, block_diag(g.D.T, T, T[:force_count, :force_count]))

    symmetries = [on_special_directions(g) for g in _elements_to_average(generators)]
    return Expansion(system, state, sentences, coordinates, is_force, symmetries)


def _sentence_terms(
    system: System, state: State, S: Array, student: _StudentOnNodes, alpha: float
) -> SentenceTerms:
    """Return the sentences' terms. S (k, k) is the size of the weights outside the directions."""
    nodes, geometry = student.nodes, system.geometry
    force_count = student.forces.shape[1]
    # B ξ is the sum of a token's noises along the positions and along the rest of the weights.
    # Those are not drawn one by one, so each is replaced by its mean at the given ξ.
    from_xi = np.vstack([geometry.position_scale * state.c, S]) @ np.linalg.pinv(state.B, 1e-8)
    components = from_xi @ nodes.xi[:, : state.rank]
    encodings = geometry.correlate(geometry.P, -0.5)[..., None] / geometry.position_scale
    components[:, : len(state.c)] += encodings
    return SentenceTerms(
        D=_second_derivatives(system, state, nodes.y, student.z),
        loads=nodes.alpha_weights(alpha),
        phi=np.concatenate([nodes.eta, components, student.forces], 1),
        phi_covariance=block_diag(
            np.diag(1.0 - state.is_force), from_xi @ from_xi.T, np.zeros((force_count, force_count))
        ),
    )


def _coordinate_terms(
    system: System, state: State, S: Array, Gamma: Array, student: _StudentOnNodes
) -> CoordinateTerms:
    """Return the coordinates' terms. S (k, k) is the size of the weights outside the directions."""
    coordinates = student.coordinates
    force_count = student.forces.shape[1]
    s = system.sigma**2 * coordinates.v
    overlaps = state.scaled_overlaps.copy()
    overlaps[:, : state.a.shape[1]] = state.along_directions
    # What the weights have outside the model's directions, scaled to a unit variance.
    outside = np.sqrt(s) * (state.basis.T @ student.w) - overlaps @ coordinates.e
    rest = np.linalg.pinv(S, 1e-8) @ outside
    epsilon = np.concatenate([coordinates.e, rest, coordinates.zeta[:, :force_count]], 1)

    earlier = None if coordinates.earlier is None else _pooled(coordinates.earlier)
    penalty = penalty_for(system.task).with_earlier_weights(earlier)
    quadratic = (Gamma + (system.ridge + penalty.ridge) * np.eye(system.R))[..., None]
    w = _pooled(student.w)
    return CoordinateTerms(
        s=s.ravel(),
        weights=coordinates.weights.ravel() / len(s),
        w=w,
        Lambda=quadratic + penalty.curvatures(w),
        is_free=(w != 0) | (not penalty.l1),
        epsilon=_pooled(epsilon),
    )


def _elements_to_average(generators: list[Symmetry]) -> list[Symmetry]:
    """Return elements of a group, such that averaging with each in turn gives the group's mean.

    If the generators commute, they do so exactly. Otherwise the elements are the ends of random
    walks, each of which about halves whatever is not yet invariant.
    """
    pairs = combinations(generators, 2)
    if all(g.commutes(h) and np.array_equal(g.D @ h.D, h.D @ g.D) for g, h in pairs):
        return generators
    rng = np.random.default_rng(0)
    R, K = len(generators[0].T), len(generators[0].D)
    steps = [*generators, Symmetry.identity(R, K)]
    walks = rng.integers(len(steps), size=(RANDOM_ELEMENTS, 4 * (R + K)))
    return [reduce(Symmetry.after, (steps[k] for k in walk)) for walk in walks]


def _pooled(array: Array) -> Array:
    """Reshape an array (scrambles, rows, n) to (rows, scrambles · n), which pools the scrambles."""
    return array.swapaxes(0, 1).reshape(array.shape[1], len(array) * array.shape[2])


def _second_derivatives(system: System, state: State, y: Array, z: Array) -> Array:
    """Return each sentence's Hessian (L R + P, L R + P, n), by central differences of its gradient.

    The derivatives are in the whitened fields at z (L, R, n), and then in the loss's P further
    arguments. y holds the labels.
    """
    L, R, n = z.shape
    geometry, arguments = system.geometry, state.arguments

    def gradient(step: Array) -> Array:
        """Return the gradient (L R + P, n) after this step in the fields and the arguments."""
        loss = system.proximal.loss.at(arguments + step[L * R :])
        moved = z + geometry.correlate(step[: L * R].reshape(L, R, 1))
        in_fields = geometry.correlate(loss(y, moved)[1]).reshape(L * R, n)
        return (
            np.vstack([in_fields, loss.gradient_in_arguments(y, moved)])
            if len(arguments)
            else in_fields
        )

    gram_unit = np.abs(state.full_gram).max() or (system.proximal.field / system.sigma) ** 2
    argument_units = [*system.scalar_units, *[gram_unit] * (len(arguments) - len(state.scalars))]
    widths = DIFFERENCE_STEP * np.append(np.full(L * R, system.proximal.field), argument_units)
    widths *= system.proximal.at(arguments).step_factor(y, z, widths[0])
    D = np.array([(gradient(x) - gradient(-x)) / (2 * x.sum()) for x in np.diag(widths)])
    return (D + D.swapaxes(0, 1)) / 2
