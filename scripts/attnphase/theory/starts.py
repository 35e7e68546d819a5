"""The states from which a branch is sought, from the model's named starts and its loss."""

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.compiled import examples, loss_of
from attnphase.model.memory import remembered
from attnphase.model.patterns import Pattern, diagonal, distances, named_starts, nearest, patterns
from attnphase.model.scale import scale
from attnphase.model.symmetry import symmetries
from attnphase.theory.curve import distance
from attnphase.theory.nodes import mirrored
from attnphase.theory.population import descents
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System

SIZES = 2 ** (np.arange(-14, 13) / 2)  # of a start's field, against the typical one
MOST_SIZES = 3
START_S, NEXT_S = 0.2, 0.9  # of the typical field. Two equal columns would stay equal.
START_V_HAT = 0.3  # of α times the loss's typical curvature
IGNORED = 1e-12  # the squared slope along a direction that the loss ignores, against the largest
MOST_MINIMA = 6  # of the population risk
OFF_BRANCH = 0.2  # the fraction of its field that noise may give a minimum outside its branch
DISTINCT = 0.3  # the `distance` from which two descents have ended at different minima


def starts(system: System, alpha: float, branch: str) -> list[State]:
    """List the named starts that have the branch's overlaps, or else one with all of them."""
    model = system.model
    pattern, rng = patterns(model)[branch], np.random.default_rng(0)
    tilt = pattern.part(diagonal(model) + rng.uniform(0.2, 0.5, pattern.free.shape))
    return [
        _state(system, alpha, pattern, a, system.first_scalars)
        for direction in on_branch(model, branch) or [tilt]
        for a in _line_minima(system, alpha, model.sigma * direction)
    ]


def population_starts(system: System, alpha: float, branch: str) -> list[State]:
    return [state for own, state in _population_minima(system, alpha) if own == branch]


@remembered(4)
def _population_minima(system: System, alpha: float) -> list[tuple[str, State]]:
    """List the lowest distinct minima, each with the most symmetric branch that it lies on."""
    model, found = system.model, list[tuple[str, State]]()
    for a, B, scalars in descents(system, alpha):
        size = np.sqrt(np.trace(a @ system.moment @ a.T + B @ B.T))
        off = distances(model, a * system.fields_per_overlap[0])
        branch = next((name for name, x in off.items() if x <= OFF_BRANCH * size), None)
        if branch is None:
            continue
        pattern = patterns(model)[branch]
        state = _state(system, alpha, pattern, nearest(model, pattern, a), scalars)
        if all(distance(system, state, other) > DISTINCT for _, other in found):
            found.append((branch, state))
        if len(found) == MOST_MINIMA:
            break
    return found


def _state(system: System, alpha: float, pattern: Pattern, a: Array, scalars: Array) -> State:
    """Complete the overlaps a with a typical noise and a typical V."""
    model, R = system.model, system.R
    field, loss = scale(model)
    w = system.ridge / model.sigma**2 + START_V_HAT * alpha * loss / (system.L * field**2)
    layout = Layout(pattern.basis, pattern.free, np.zeros(R, bool), pattern.sectors)
    noise = np.diag(START_S * field * min(1.0, alpha**0.5) * NEXT_S ** np.arange(R))
    a, c, F = pattern.basis.T @ a * pattern.free, np.zeros((0, R)), np.eye(R) / w**0.5
    return _without_ignored(model, State(a, c, noise, F, layout, system.geometry, scalars))


def on_branch(model: Model, branch: str) -> list[Array]:
    """The part on the branch of each named start that has all of its overlaps."""
    pattern = patterns(model)[branch]
    broken = [g for g in symmetries(model) if not pattern.is_fixed_by(g)]
    named = [pattern.part(nearest(model, pattern, a)) for a in named_starts(model)]
    return [a for a in named if a.any() and all(g.odd(a).any() for g in broken)]


def seen(model: Model) -> int:
    """Count the combinations of the columns that the loss depends on."""
    sizes = np.linalg.eigvalsh(_squared_slopes(model))
    return int((sizes >= IGNORED * sizes.max()).sum())


def _without_ignored(model: Model, state: State) -> State:
    """Leave out each direction that the loss never sees, such as a shift of all classes alike."""
    if seen(model) == state.rank:
        return state
    turn, sizes = state.principal(state.basis.T @ _squared_slopes(model) @ state.basis)
    return state.along(turn, sizes >= np.sort(sizes)[-seen(model)])


@remembered(16)
def _squared_slopes(model: Model) -> Array:
    """Sum g gᵀ over some sentences, where g is the direction of the loss's gradient in a token."""
    slopes = np.nan_to_num(loss_of(model)(*examples(model))[1])
    slopes /= np.abs(slopes).max((0, 1)) + 1e-300
    return np.einsum("lan,lbn->ab", slopes, slopes)


def _line_minima(system: System, alpha: float, a: Array) -> list[Array]:
    """The multiples of a that have the least risk on fresh sentences, or else a typical one."""
    if not a.any():
        return [a]
    a = a * system.proximal.field / np.sqrt(np.trace(a @ system.moment @ a.T) / system.R)
    sizes, risks = _risks(system.model, a.tobytes())
    risks = alpha * risks + system.ridge / system.sigma**2 * (a * a).sum() * sizes**2 / 2
    is_least = (risks[1:-1] < risks[:-2]) & (risks[1:-1] <= risks[2:])
    least = [k for k in 1 + np.flatnonzero(is_least) if abs(sizes[k]) > SIZES[0]]
    return [sizes[k] * a for k in sorted(least, key=lambda k: risks[k])[:MOST_SIZES]] or [a]


@remembered(64)
def _risks(model: Model, direction: bytes) -> tuple[Array, Array]:
    """Multiples of a, with the mean loss of their fields. One sign will do for an odd a."""
    a = np.frombuffer(direction).reshape(len(model.columns), -1)
    nodes = mirrored(model, 16, ((1.0,) * (len(model.directions) + 1),))
    is_odd = any(np.allclose(g.of(a), -a) for g in symmetries(model))
    sizes = SIZES if is_odd else np.concatenate([-SIZES[::-1], SIZES])
    z = a @ nodes.eta
    risks = [nodes.weights @ loss_of(model)(nodes.y, size * z)[0] for size in sizes]
    return sizes, np.where(np.abs(risks) < 1e200, risks, np.inf)
