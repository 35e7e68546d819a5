"""The family's answers to the theory of descent."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from attnphase.family.model import Family
from attnphase.family.theory.system import system_of
from attnphase.family.training.starts import combined
from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.fresh import Fresh
from attnphase.model.gaussian import sobol_rule
from attnphase.model.symmetry import Symmetry, flips, turns
from attnphase.training.learner import Defined, Learner, Start


def learner_of(model: Model, ridge: float, effort: int = 1) -> Learner:
    kind = FamilyLearner if isinstance(model, Family) else Defined
    return kind(model, system_of(model, ridge), effort)


class FamilyLearner(Learner):
    model: Family

    @property
    def left_out(self) -> str:
        model = self.model
        if model.condition != 1 or model.token_correlation or model.vocabulary:
            return "the theory of descent takes tokens with independent entries"
        return super().left_out

    def sentences(self, count: int, scramble: int) -> Fresh:
        model, L, r = self.model, self.L, self.model.teacher_rank
        x, weights = sobol_rule(L * (self.K + self.R) + model.noise_dim, count, scramble)
        # The first coordinates are the best.
        teacher, xi, places, noise = np.split(x, L * np.cumsum([r, self.R, L - 1]))
        u = self.sigma * np.concatenate([teacher, places]).reshape(self.K, L, count).T
        T = model.T(np.ascontiguousarray(u[..., :r].transpose(1, 2, 0)), noise)
        u[..., r:] += model.geometry.P
        return Fresh(u, T.transpose(2, 0, 1), xi.reshape(self.R, L, count).T, weights)

    @cached_property
    def symmetries(self) -> Sequence[Symmetry]:
        """Turns that only reorder the heads' pairings, with flips of the teacher's columns."""
        B = self.model.student.pairings(self.R)
        own = [
            T for T in turns(self.R) if all(any(np.array_equal(T @ x @ T, y) for y in B) for x in B)
        ]
        signs = [np.append(D, np.ones(self.L - 1)) for D in flips(self.model.teacher_rank)]
        return [Symmetry(T, D) for T in own for D in signs]

    def starts(self, init: str, scale: float, d: int) -> list[Start]:
        """In coordinates along the directions, and along each random column."""
        model, r = self.model, self.model.teacher_rank
        units = np.eye(self.K + self.R)
        noise = scale * units[self.K :][: model.heads * model.student_rank]
        places = units[r : self.K] / (model.position_strength * d**0.5)
        found = combined(init, model, d, model.teacher_scale * units[:r], places, noise)
        return [Start(Q[:, : self.K], Q[:, self.K :]) for Q in found]

    def values(self, a: Array, B2: Array) -> dict[str, float]:
        r, s2 = self.model.teacher_rank, self.sigma**2
        return {
            "q": float(s2 * (a**2).sum() + np.trace(B2)),
            "m": float(np.linalg.norm(a[:, r:] @ self.model.geometry.P.T) / self.L**0.5),
            "theta": float(s2 * np.linalg.norm(a[:, :r])),
        }

    @property
    def overlaps(self) -> dict[str, list[int]]:
        r = self.model.teacher_rank
        return {"m": list(range(r, self.K)), "theta": list(range(r))}
