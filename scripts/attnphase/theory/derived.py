"""The solver's questions, answered from a model's draw, its loss and its symmetries alone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.fresh import fresh, sizes
from attnphase.model.generalisation import errors
from attnphase.model.geometry import Geometry
from attnphase.model.memory import remembered
from attnphase.model.patterns import Pattern, diagonal, named_starts, nearest, oriented, patterns
from attnphase.model.summary import OVERLAP, names, summary
from attnphase.model.symmetry import Symmetry, symmetries
from attnphase.theory.autograd import autograd_kernel, kicks_for, losses
from attnphase.theory.inner import Kernel
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import Layout, State
from attnphase.theory.system import FAINT, SEED_S, Counts, Overlap, System

START_A, WEAK_START = 0.8, 0.2  # of a named start, and of a minimum that has been found
START_S, NEXT_S = 0.2, 0.9  # in units of σ. Two equal columns would stay equal.
START_V_HAT = 0.03  # in units of α
MOST_MIRRORS = 2  # each doubles the nodes


class Derived(System):
    """An overlap is the part of a that breaks one symmetry, and goes by that symmetry's number."""

    def __init__(self, model: Model, ridge: float) -> None:
        super().__init__(Geometry.plain(model.sigma, sizes(model)[0]), len(model.columns), ridge)
        self.model, self.K, self.field_size = model, len(model.directions), model.sigma

    @cached_property
    def group(self) -> dict[str, Symmetry]:
        return {str(k): g for k, g in enumerate(symmetries(self.model))}

    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(patterns(self.model))

    @property
    def counts(self) -> Counts:
        size = self.L * self.R
        if size <= 2:
            return Counts(2**10, 2**14, 2**16)
        if size <= 6:
            return Counts(2**9, 2**13, 2**15)
        return Counts(2**8, 2**12, 2**15) if size <= 32 else Counts(2**8, 2**11, 2**12)

    def most_nodes(self, state: State) -> int:
        """Where each is dear, only a threshold gets them all."""
        return self.counts.most // (
            1 if self.L * self.R <= 6 else 4 if self.L * self.R <= 32 else 2
        )

    def spread(self, a: Array) -> Array:
        return a @ self._moment @ a.T

    @cached_property
    def _moment(self) -> Array:
        rule = fresh(self.model, 1024, 0)
        return np.einsum("n,nlj,nlk->jk", rule.weights, rule.u, rule.u) / (self.L * self.sigma**2)

    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        """Those for a weak overlap are the others with their mirror images, so losses compare."""
        mirrors = _mirrors(self.model, branch)
        size = count // (SCRAMBLES * 2)
        return _nodes(self.model, size, mirrors if weak else mirrors[:2])

    def starts(self, alpha: float, branch: str) -> list[list[State]]:
        """The named starts that have the branch's overlaps, or else one with all of them."""
        pattern, rng = patterns(self.model)[branch], np.random.default_rng(0)
        named = [pattern.part(nearest(self.model, pattern, a)) for a in named_starts(self.model)]
        tilt = pattern.part(diagonal(self.model) + rng.uniform(0.2, 0.5, (self.R, self.K)))
        tilt = tilt / (np.abs(tilt).max() + 1e-300)
        V_hat = START_V_HAT * alpha * np.eye(self.R)
        W = self.ridge / self.sigma**2 * np.eye(self.R) + V_hat
        s = START_S * self.sigma * min(1.0, alpha**0.5) * NEXT_S ** np.arange(self.R)
        B2 = (pattern.basis * s**2) @ pattern.basis.T

        def start(a: Array) -> State:
            return self._state(pattern, self.sigma * a, B2, W)

        fitting = [x for a in named if not self.faint(x := start(START_A * a), branch)]
        return [[x] for x in fitting or [start(START_A * tilt)]]

    def second_start(self, state: State) -> State | None:
        """A strong minimum may have a weak one beside it, with the same overlaps."""
        is_strong = np.trace(state.a @ state.a.T) > WEAK_START * np.trace(state.q)
        return replace(state, a=WEAK_START * state.a) if is_strong else None

    def kernel(self, basis: Array) -> Kernel:
        return autograd_kernel(self.model, basis, self.L)

    def errors(self, y: Array, z: Array) -> Array:
        return errors(self.model, y, z)

    def values(self, state: State) -> dict[str, float]:
        a, B2 = oriented(self.model, _a(state) / self.sigma, state.in_columns(state.B2))
        return summary(self.model, a, B2) | {"q": float(np.trace(state.q))}

    @property
    def reported(self) -> list[str]:
        return ["train_loss", "test_error", *names(self.model)]

    @property
    def drawn(self) -> list[str]:
        return ["train_loss", "test_error", *(OVERLAP + name for name in self.model.directions)]

    def overlaps(self, state: State) -> dict[str, Overlap]:
        basis, a, found = state.layout.basis, _a(state), dict[str, Overlap]()
        for name, g in self.group.items():
            odd = basis.T @ g.odd(a)
            is_free = odd.any() and np.allclose(basis @ (odd * state.layout.free_a), g.odd(a))
            if is_free and not any(np.allclose(odd, x.a, atol=1e-14) for x in found.values()):
                found[name] = Overlap(odd, state.c)
        return {name: x for name, x in found.items() if np.abs(x.a).max() > 1e-12}

    def held(self, state: State) -> dict[str, Overlap]:
        found, to_columns = {}, np.kron(state.layout.basis, np.eye(self.K))
        for name in self._kept(state):
            odd = np.eye(self.R * self.K) - self.group[name].even
            values, vectors = np.linalg.eigh(to_columns.T @ odd @ to_columns)
            found[name] = Overlap(vectors.T[values > 0.5], np.empty((0, 0)))
        return found

    def faint(self, state: State, branch: str) -> list[str]:
        size = min(np.sqrt(np.trace(state.q)), self.sigma)
        broken = _broken(self.model, branch)
        return [x for x in broken if np.linalg.norm(self.group[x].odd(_a(state))) <= FAINT * size]

    def without(self, lost: list[str], state: State) -> State:
        kept = [self.group[name] for name in (*lost, *self._kept(state))]
        missing = np.eye(self.R) - state.in_columns(np.eye(state.rank))
        B2 = state.in_columns(state.B2) + (SEED_S * self.sigma) ** 2 * missing
        w = max([self.ridge / self.sigma**2, *np.diag(state.W)])
        pattern = Pattern.keeping(kept, self.R, self.K)
        return self._state(pattern, _a(state), B2, state.in_columns(state.W) + w * missing)

    def gains(self, first: str, second: str) -> list[str]:
        parent, child = (patterns(self.model)[branch].free for branch in (first, second))
        if parent.sum() >= child.sum() or (parent.any(0) > child.any(0)).any():
            return []
        return [name for name in self.group if name not in _broken(self.model, first)]

    def can_vanish(self, kept: Array, column: Array) -> bool:
        nodes = fresh(self.model, 64, 0)
        slopes = [
            losses(self.model, nodes.y, nodes.xi @ x)[1] for x in (kept @ kept.T, np.eye(self.R))
        ]
        return bool(np.abs(slopes[0] @ column).max() <= 0.01 * np.abs(slopes[1]).max())

    def remarks(
        self,
        alpha: float,
        branch: str,
        state: State,
        growth: Mapping[str, float],
        nodes: Nodes | None,
    ) -> dict[str, float]:
        factors = [x for x in growth.values() if not np.isnan(x)]
        return {"growth": max(factors)} if factors else {}

    def _kept(self, state: State) -> list[str]:
        a, B2 = _a(state), state.in_columns(state.B2)
        return [
            name
            for name, g in self.group.items()
            if np.allclose(g.of(a), a, 0, 1e-10) and np.allclose(g.T @ B2 @ g.T, B2, 0, 1e-12)
        ]

    def _state(self, pattern: Pattern, a: Array, B2: Array, W: Array) -> State:
        """From matrices in the model's columns, less what the pattern forbids."""
        layout = Layout(pattern.basis, pattern.free, np.zeros(self.R, bool), pattern.sectors)
        B2, W = (pattern.basis.T @ x @ pattern.basis * layout.coupled for x in (B2, W))
        root, a = np.linalg.cholesky(B2), pattern.basis.T @ a * pattern.free
        s = np.diag(root)
        return State(np.zeros((0, self.R)), a, s, root / s, W, layout, self.geometry)


def _a(state: State) -> Array:
    """In the model's columns."""
    return state.layout.basis @ state.a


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
    kicks = kicks_for(model, np.concatenate([rule.y for rule in rules]), sizes(model)[0])
    return Nodes.pooled(
        [
            Nodes(sign[-1] * rule.xi, rule.u * sign[:-1] / model.sigma, rule.weights, rule.y, own)
            for rule, own in zip(rules, np.split(kicks, SCRAMBLES), strict=True)
            for sign in mirrors
        ]
    )
