"""The solver's questions, answered from a model's draw, its loss and its symmetries alone."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.compiled import examples, loss_of
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.fresh import fresh, sizes
from attnphase.model.generalisation import errors, unseen
from attnphase.model.geometry import Geometry
from attnphase.model.memory import remembered
from attnphase.model.patterns import diagonal, named_starts, nearest, oriented, patterns
from attnphase.model.scale import scale
from attnphase.model.summary import OVERLAP, names, summary
from attnphase.model.symmetry import symmetries
from attnphase.theory.nodes import Nodes
from attnphase.theory.proximal import Proximal
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System

SIZES = 2 ** (np.arange(-14, 13) / 2)  # of a start's field, against the typical one
MOST_SIZES = 3
START_S, NEXT_S = 0.2, 0.9  # of the typical field. Two equal columns would stay equal.
START_V_HAT = 0.3  # of α times the loss's typical curvature
MOST_MIRRORS = 2  # each doubles the nodes


class Derived(System):
    """An overlap is the part of a that breaks one symmetry, and goes by that symmetry's number."""

    def __init__(self, model: Model, ridge: float) -> None:
        super().__init__(Geometry.plain(model.sigma, sizes(model)[0]), len(model.columns), ridge)
        self.model, self.K = model, len(model.directions)

    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(patterns(self.model))

    @cached_property
    def proximal(self) -> Proximal:
        return _proximal(self.model)

    @cached_property
    def moment(self) -> Array:
        rule = fresh(self.model, 1024, 0)
        moment = np.einsum("n,nlj,nlk->jk", rule.weights, rule.u, rule.u) / (self.L * self.sigma**2)
        return moment + np.diag(np.diag(moment) == 0)  # no token has that direction

    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        """Those for a weak overlap are the others with their mirror images, so losses compare."""
        mirrors = _mirrors(self.model, branch)
        size = count // (SCRAMBLES * 2)
        return _nodes(self.model, size, mirrors if weak else mirrors[:2])

    def starts(self, alpha: float, branch: str) -> list[State]:
        """The named starts that have the branch's overlaps, or else one with all of them."""
        pattern, rng = patterns(self.model)[branch], np.random.default_rng(0)
        tilt = pattern.part(diagonal(self.model) + rng.uniform(0.2, 0.5, (self.R, self.K)))
        field, loss = scale(self.model)
        w = self.ridge / self.sigma**2 + START_V_HAT * alpha * loss / (self.L * field**2)
        layout = Layout(pattern.basis, pattern.free, np.zeros(self.R, bool), pattern.sectors)
        noise = np.diag(START_S * field * min(1.0, alpha**0.5) * NEXT_S ** np.arange(self.R))
        F, c = np.eye(self.R) / w**0.5, np.zeros((0, self.R))
        sized = (
            x for a in self._fitting(branch) or [tilt] for x in self._sized(alpha, self.sigma * a)
        )
        each = (
            State(pattern.basis.T @ a * pattern.free, c, noise, F, layout, self.geometry)
            for a in sized
        )
        return [self._without_ignored(state) for state in each]

    def _without_ignored(self, state: State) -> State:
        """A direction that the loss never sees, such as a shift of all classes alike, is zero."""
        slopes = np.nan_to_num(state.basis.T @ self.proximal.loss(*examples(self.model))[1])
        slopes /= np.abs(slopes).max((0, 1)) + 1e-300
        turn, sizes = state.principal(np.einsum("lan,lbn->ab", slopes, slopes))
        is_seen = sizes > 1e-12 * sizes.max()
        return state if is_seen.all() else state.along(turn, is_seen)

    def is_expected(self, branch: str) -> bool:
        return not self.broken(branch) or bool(self._fitting(branch))

    def _fitting(self, branch: str) -> list[Array]:
        pattern = patterns(self.model)[branch]
        group = [symmetries(self.model)[int(name)] for name in self.broken(branch)]
        named = [pattern.part(nearest(self.model, pattern, a)) for a in named_starts(self.model)]
        return [a for a in named if a.any() and all(g.odd(a).any() for g in group)]

    def _sized(self, alpha: float, a: Array) -> list[Array]:
        """The multiples of a that have the least risk on fresh sentences, or else a typical one."""
        if not a.any():
            return [a]
        a = a * self.proximal.field / np.sqrt(np.trace(a @ self.moment @ a.T) / self.R)
        sizes, risks = _risks(self.model, a.tobytes())
        risks = alpha * risks + self.ridge / self.sigma**2 * (a * a).sum() * sizes**2 / 2
        is_least = (risks[1:-1] < risks[:-2]) & (risks[1:-1] <= risks[2:])
        least = [k for k in 1 + np.flatnonzero(is_least) if abs(sizes[k]) > SIZES[0]]
        found = [sizes[k] * a for k in sorted(least, key=lambda k: risks[k])[:MOST_SIZES]]
        return found or [a]

    def overlaps(self, state: State) -> Mapping[str, Array]:
        columns, eye = np.kron(state.basis, np.eye(self.K)), np.eye(self.R * self.K)
        return {
            str(k): columns.T @ (eye - g.even) @ columns
            for k, g in enumerate(symmetries(self.model))
        }

    def broken(self, branch: str) -> Sequence[str]:
        return _broken(self.model, branch)

    def unseen(self, labels: Array) -> tuple[float, float]:
        return unseen(self.model, "loss", labels), unseen(self.model, "error", labels)

    def errors(self, labels: Array, z: Array) -> Array:
        return errors(self.model, labels, z)

    def values(self, state: State) -> dict[str, float]:
        a, B2 = oriented(self.model, state.basis @ state.a / self.sigma, state.in_columns(state.B2))
        return summary(self.model, a, B2) | {"q": float(np.trace(state.q))}

    @property
    def reported(self) -> list[str]:
        return ["train_loss", "test_error", *names(self.model)]

    @property
    def drawn(self) -> list[str]:
        return ["train_loss", "test_error", *(OVERLAP + name for name in self.model.directions)]

    def gains(self, first: str, second: str) -> list[str]:
        parent, child = (patterns(self.model)[branch].free for branch in (first, second))
        if parent.sum() >= child.sum() or (parent.any(0) > child.any(0)).any():
            return []
        kept = map(str, range(len(symmetries(self.model))))
        return [name for name in kept if name not in self.broken(first)]

    def remarks(
        self, alpha: float, branch: str, state: State, growth: Mapping[str, float], is_brief: bool
    ) -> dict[str, float]:
        return {"growth": max(growth.values())} if growth else {}


@remembered(16)
def _proximal(model: Model) -> Proximal:
    loss, (y, z) = loss_of(model), examples(model)
    return Proximal(loss, np.eye(len(z)), loss.spreads(y, z), scale(model).field)


@remembered(64)
def _risks(model: Model, direction: bytes) -> tuple[Array, Array]:
    """Multiples of a, with the mean loss of their fields. One sign will do for an odd a."""
    a, nodes = (
        np.frombuffer(direction).reshape(len(model.columns), -1),
        _nodes(model, 16, ((1.0,) * (len(model.directions) + 1),)),
    )
    is_odd = any(np.allclose(g.of(a), -a) for g in symmetries(model))
    sizes = SIZES if is_odd else np.concatenate([-SIZES[::-1], SIZES])
    z = a @ nodes.eta
    risks = [nodes.weights @ loss_of(model)(nodes.y, size * z)[0] for size in sizes]
    return sizes, np.where(np.abs(risks) < 1e200, risks, np.inf)


@remembered(256)
def _broken(model: Model, branch: str) -> list[str]:
    pattern = patterns(model)[branch]
    return [str(k) for k, g in enumerate(symmetries(model)) if not pattern.is_fixed_by(g)]


@remembered(256)
def _mirrors(model: Model, branch: str) -> tuple[tuple[float, ...], ...]:
    """Signs of the directions, with that of ξ last, under which the branch's nodes are closed.

    ξ → −ξ takes the noise out of V̂. A symmetry that the branch breaks only weakly must hold
    exactly on the nodes too, or their noise would act on that overlap as a field. A flip that only
    repeats the others on this branch is left out.
    """
    pattern, R, K = patterns(model)[branch], len(model.columns), len(model.directions)
    flips = [g.D for g in symmetries(model) if np.array_equal(g.T, np.eye(R))]
    is_even = any((D < 0).all() for D in flips)  # ξ → −ξ is then the same as u → −u
    used, signs = pattern.free.any(0), [np.ones(K + 1)]

    def effect(sign: Array) -> bytes:
        D = sign[:K] * sign[K] if is_even else sign
        D = np.append(D[:K][used], D[K:])
        return D.tobytes()

    for sign in [np.append(np.ones(K), -1), *(np.append(D, 1) for D in flips)]:
        if len(signs) < 2**MOST_MIRRORS and effect(sign) not in map(effect, signs):
            signs += [sign * other for other in signs]
    return tuple(map(tuple, signs))


@remembered(12)
def _nodes(model: Model, size: int, mirrors: tuple[tuple[float, ...], ...]) -> Nodes:
    rules = [fresh(model, size, k) for k in range(SCRAMBLES)]
    return Nodes.pooled(
        [
            Nodes(
                sign[-1] * x.xi.transpose(1, 2, 0),
                (x.u * sign[:-1]).transpose(1, 2, 0) / model.sigma,
                x.weights,
                x.y,
            )
            for x in rules
            for sign in mirrors
        ]
    )
