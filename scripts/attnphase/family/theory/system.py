"""The family's answers to the solver. Its overlaps are θ, with Q*, and m, with the positions."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from attnphase.family.branches import OVERLAPS, default_branches
from attnphase.family.heads import APART
from attnphase.family.model import Family
from attnphase.family.theory.losses import proximal_of
from attnphase.family.theory.nodes import make_nodes
from attnphase.family.theory.starts import starts
from attnphase.family.theory.turning import of_heads, split_growth
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.model.memory import remembered
from attnphase.theory.diagram import Diagram, span
from attnphase.theory.nodes import Nodes
from attnphase.theory.proximal import Proximal
from attnphase.theory.state import State
from attnphase.theory.system import System


def system_of(model: Model, ridge: float) -> System:
    """The model's own answers where it has them, and otherwise those of its definition."""
    if isinstance(model, Family):
        return FamilySystem(model, ridge)
    from attnphase.theory.derived import Derived  # it loads torch

    return Derived(model, ridge)


def diagram_of(model: Model, ridge: float, low: float, high: float) -> Diagram:
    """One that covers these α. The cells of a job, and a notebook's calls, share it."""
    return _diagram(model, ridge, *span(low, high))


@remembered(8)
def _diagram(model: Model, ridge: float, low: float, high: float) -> Diagram:
    return Diagram(system_of(model, ridge), low, high)


class FamilySystem(System):
    targets = {"q": 2.5e-3, "m": 2.5e-3, "theta": 2.5e-3, "train_loss": 8e-4, "test_error": 8e-4}  # noqa: RUF012
    faint = 0.025  # its nodes keep both symmetries exactly

    def __init__(self, model: Family, ridge: float) -> None:
        super().__init__(model.geometry, model.R, ridge)
        self.model = model

    @property
    def branches(self) -> tuple[str, ...]:
        return default_branches(self.model.student_rank, self.model.heads)

    @cached_property
    def proximal(self) -> Proximal:
        return proximal_of(self.model)

    @cached_property
    def moment(self) -> Array:
        return np.eye(self.model.teacher_rank)

    def nodes(self, count: int, branch: str, weak: bool = False) -> Nodes:
        return make_nodes(self.model, count, len(OVERLAPS[branch]) == 2)

    def starts(self, alpha: float, branch: str) -> list[State]:
        return starts(alpha, self.model, self.ridge, branch)

    def errors(self, labels: Array, z: Array) -> Array:
        """(σ²/L) tr (S − T) C (S − T)ᵀ."""
        step, parts = sentences_at_once(self.L) // 4, []  # S takes several temporaries
        for part in (slice(first, first + step) for first in range(0, len(z), step)):
            S = self.model.S(np.ascontiguousarray(z[part].transpose(1, 2, 0)))
            parts.append(self.model.squared(S - labels[part].transpose(1, 2, 0)))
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

    def overlaps(self, state: State) -> Mapping[str, Array]:
        return _projectors(state.a.size, state.c.size)

    def broken(self, branch: str) -> Sequence[str]:
        return OVERLAPS[branch]

    def has_left(self, state: State, branch: str) -> bool:
        """Heads that were to share may go apart."""
        return branch == "shared" and of_heads(state, self.model.heads).get("split", 1) > APART

    def gains(self, first: str, second: str) -> list[str]:
        parent, child = set(OVERLAPS[first]), set(OVERLAPS[second])
        return sorted(child - parent) if parent < child else []

    def remarks(
        self, alpha: float, branch: str, state: State, growth: Mapping[str, float], is_brief: bool
    ) -> dict[str, float]:
        heads, held = self.model.heads, {"m", "theta"} - {*OVERLAPS[branch]}
        row = {f"{name}_growth": x for name, x in growth.items() if name in held}
        if heads > 1 and not held and not is_brief:
            row["split_growth"] = split_growth(alpha, self, branch, state)
        return row | dict(of_heads(state, heads))


@cache
def _projectors(of_a: int, of_c: int) -> dict[str, Array]:
    is_a = np.arange(of_a + of_c) < of_a
    return {"theta": np.diag(1.0 * is_a), "m": np.diag(1.0 * ~is_a)}
