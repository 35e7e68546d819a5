"""The family's answers to the solver. Its overlaps are θ, with Q*, and m, with the positions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from attnphase.family.branches import OVERLAPS, default_branches
from attnphase.family.heads import APART
from attnphase.family.model import Family
from attnphase.family.theory.kicks import kicked
from attnphase.family.theory.losses import any_loss, softmax_loss
from attnphase.family.theory.nodes import make_nodes
from attnphase.family.theory.pair import hessian_pair, minimise_pair
from attnphase.family.theory.starts import starts
from attnphase.family.theory.turning import of_heads, split_growth
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.theory.inner import Kernel
from attnphase.theory.lanes import STRAGGLERS, lanes_for
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State
from attnphase.theory.system import FAINT, SEED_S, Counts, Overlap, System


def system_of(model: Model, ridge: float) -> System:
    """The model's own answers where it has them, and otherwise those of its definition."""
    if isinstance(model, Family):
        return FamilySystem(model, ridge)
    from attnphase.theory.derived import Derived  # it loads torch

    return Derived(model, ridge)


def _pair(model: Family, basis: Array) -> Kernel | None:
    """It needs rows of T that sum to one."""
    plain = model.student.is_papers and model.teacher.is_softmax and not model.token_correlation
    if not plain or (model.L, basis.shape[1]) != (2, 1):
        return None
    return Kernel(
        softmax_loss(model, basis),
        partial(kicked, model, basis),
        lanes=2**14,
        minimise=lambda mu, T, W, *starts: minimise_pair(mu, T, W, model.sigma**2, *starts),
        hessian=lambda z, T: hessian_pair(z, T, model.sigma**2),
    )


def _softmax(model: Family, basis: Array) -> Kernel | None:
    if not model.student.is_softmax:
        return None
    lanes = lanes_for(model.L, basis.shape[1], 264 if model.L <= 8 else 72)
    return Kernel(softmax_loss(model, basis), partial(kicked, model, basis), lanes, STRAGGLERS)


def _any(model: Family, basis: Array) -> Kernel:
    lanes = lanes_for(model.L, basis.shape[1], 8200)
    return Kernel(any_loss(model, basis), partial(kicked, model, basis), lanes, STRAGGLERS)


# The fastest first. Each gives None for a model that it does not support.
KERNELS: dict[str, Callable[[Family, Array], Kernel | None]] = {
    "pair": _pair,
    "softmax": _softmax,
    "any": _any,
}


class FamilySystem(System):
    targets = {"q": 2.5e-3, "m": 2.5e-3, "theta": 2.5e-3, "train_loss": 8e-4, "test_error": 8e-4}  # noqa: RUF012
    ranks_late = True

    def __init__(self, model: Family, ridge: float) -> None:
        super().__init__(model.geometry, model.R, ridge)
        self.model, self.field_size = model, model.sigma * model.teacher_scale
        self.m_unit = model.position_strength * model.teacher_scale
        self.gain = max(1.0, self.m_unit)  # strong positions make a large m of a small cosine
        self.c_unit = model.teacher_scale / self.gain

    @property
    def branches(self) -> tuple[str, ...]:
        return default_branches(self.model.student_rank, self.model.heads)

    @property
    def counts(self) -> Counts:
        """Fewer where each costs more."""
        size = self.L * self.R
        if size == 2:
            return Counts(2**11, 2**14, 2**18 if self.model.student.is_softmax else 2**17)
        if size <= 4:
            return Counts(2**10, 2**13, 2**16)
        if size <= 9:
            return Counts(2**9, 2**12, 2**14)
        # A long sentence averages over its own tokens, so that the first answer is often enough.
        return Counts(2**8, 2**11 if self.L <= 32 else 2**10, 2**12)

    def most_nodes(self, state: State) -> int:
        is_step = np.trace(state.q) > 2  # each node is then slow
        return 2 * self.counts.first if is_step else self.counts.most

    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        return make_nodes(self.model, count, len(OVERLAPS[branch]) == 2)

    def starts(self, alpha: float, branch: str) -> list[list[State]]:
        return starts(alpha, self.model, self.ridge, branch)

    def kernel(self, basis: Array) -> Kernel:
        return next(filter(None, (kernel(self.model, basis) for kernel in KERNELS.values())))

    def errors(self, y: Array, z: Array) -> Array:
        """(σ²/L) tr (S − T) C (S − T)ᵀ."""
        step, parts = sentences_at_once(self.L), []
        for part in (slice(first, first + step) for first in range(0, len(z), step)):
            S = self.model.S(np.ascontiguousarray(z[part].transpose(1, 2, 0)))
            parts.append(self.model.squared(S - y[part].transpose(1, 2, 0)))
        return self.sigma**2 / self.L * np.concatenate(parts)

    def values(self, state: State) -> dict[str, float]:
        """tr q, the root mean square of m over the tokens, and ‖θ‖."""
        return {
            "q": float(np.trace(state.q)),
            "m": float(np.linalg.norm(state.m) / np.sqrt(self.L)),
            "theta": float(self.sigma * np.linalg.norm(state.a)),
        }

    @property
    def reported(self) -> list[str]:
        return ["q", "m", "theta", "train_loss", "test_error"]

    @property
    def drawn(self) -> list[str]:
        return self.reported[1:]

    def overlaps(self, state: State) -> dict[str, Overlap]:
        found = {}
        if state.layout.free_c.any():
            found["m"] = Overlap(0 * state.a, state.c)
        if state.layout.free_a.any():
            found["theta"] = Overlap(state.a, 0 * state.c)
        return found

    def held(self, state: State) -> dict[str, Overlap]:
        """The teacher's columns are all alike, so the first stands for them."""
        a, c = np.eye(state.a.size), np.eye(state.c.size)
        both = {"theta": Overlap(a[:: self.model.teacher_rank], c[:0]), "m": Overlap(a[:0], c)}
        return {name: rows for name, rows in both.items() if name not in self.overlaps(state)}

    def faint(self, state: State, branch: str) -> list[str]:
        """In every column."""
        m = self.gain * self.sigma * np.linalg.norm(state.c, axis=0)
        parts, q = {"m": m, "theta": np.linalg.norm(state.a, axis=1)}, np.diag(state.q)
        if state.layout.sheared:  # such as the small difference of query and key, beside their sum
            q = (state.layout.coupled * q).max(1, initial=0)
        # Against at most the teacher's norm: a nearly diagonal A blows up q, but not the overlaps.
        size = np.minimum(np.sqrt(q), self.field_size)
        return [name for name in OVERLAPS[branch] if (parts[name] <= FAINT * size).all()]

    def has_left(self, state: State, branch: str) -> bool:
        """Heads that were to share may also go apart."""
        if self.faint(state, branch):
            return True
        return branch == "shared" and of_heads(state, self.model.heads)["split"] > APART

    def thaws(self, state: State) -> bool:
        """Only at Q = 0. A branch with fewer columns is tested against those with more."""
        return state.rank == 0

    def without(self, lost: list[str], state: State) -> State:
        if state.rank == 0:
            bare = self.starts(1, "neither")[0][0]
            return replace(bare, s=SEED_S * self.field_size * bare.s / bare.s[0])
        free = state.layout
        if "theta" in lost:
            free = replace(free, free_a=np.zeros_like(free.free_a))
        if "m" in lost:
            # In one tied head only positions couple the columns.
            sectors = free.sectors if free.sheared else np.arange(state.rank)
            free = replace(free, free_c=np.zeros_like(free.free_c), sectors=sectors)
        c, a, W = state.c * free.free_c, state.a * free.free_a, state.W * free.coupled
        return replace(state, c=c, a=a, W=W, layout=free)

    def gains(self, first: str, second: str) -> list[str]:
        parent, child = set(OVERLAPS[first]), set(OVERLAPS[second])
        return sorted(child - parent) if parent < child else []

    def remarks(
        self,
        alpha: float,
        branch: str,
        state: State,
        growth: Mapping[str, float],
        nodes: Nodes | None,
    ) -> dict[str, float]:
        heads = self.model.heads
        row = {
            f"{name}_growth": x
            for name, x in growth.items()
            if name in {"m", "theta"} - {*OVERLAPS[branch]}
        }
        if nodes and heads > 1 and len(OVERLAPS[branch]) == 2:
            row["split_growth"] = split_growth(alpha, self, heads, state, nodes)
        return row | dict(of_heads(state, heads))
