"""The family's answers to the trainer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from attnphase.family.branches import mechanism
from attnphase.family.heads import by_head
from attnphase.family.model import Family
from attnphase.family.training.data import Sentences
from attnphase.family.training.errors import student_errors
from attnphase.family.training.kernels import ExactLosses
from attnphase.family.training.starts import starts
from attnphase.model.arrays import Array, Tensor
from attnphase.model.estimate import Estimate
from attnphase.model.geometry import rooted
from attnphase.training.backend import Backend
from attnphase.training.sample import COLLAPSED, NOISE, Row, Sample
from attnphase.training.tokens import DenseTokens, LazyTokens, Probes, Tokens

NEAR = 0.6  # of √β* Q*: about the size of the semantic minimum


class FamilySample(Sample[Family]):
    """Its models may differ in ω and A."""

    def __init__(self, data: Sentences) -> None:
        self.data, self.model, self.entropy = data, data.source.model, data.entropy
        self.L, self.n, self.d = data.L, data.n, data.d

    @property
    def teacher(self) -> Array:
        return self.data.Q_star

    def tokens_on(self, backend: Backend) -> Tokens:
        """x + p. The probes of lazy ones hold the shift by p."""
        if isinstance(tokens := self.data.tokens, Probes):
            geometry, root = self.model.geometry, self.data.source.root
            return LazyTokens(tokens, geometry, root, [*self.entropy, 5], backend)
        return DenseTokens(backend.put(tokens), backend)

    def fresh(self, n: int, stream: int) -> "FamilySample":
        return FamilySample(self.data.fresh(n, stream))

    def losses(self, models: Sequence[Family], backend: Backend) -> ExactLosses:
        return ExactLosses(self.data, models, backend)

    def labels(self, model: Family) -> Array:
        return np.ascontiguousarray(self.data.T(model).transpose(2, 0, 1))

    def test_errors(self, models: Sequence[Family], Qs: Sequence[Array]) -> list[Estimate]:
        return student_errors(self.data, models, Qs)

    def observer(self, model: Family, backend: Backend) -> "Overlaps":
        return Overlaps(self.data, model, backend)

    def starts(
        self, init: str, model: Family, scale: float = NOISE, near: bool = False
    ) -> list[Array]:
        return starts(init, self.data, model, scale, NEAR if near else 1.0, as_in_paper=not near)

    def spans(self) -> dict[str, Array]:
        spanning = {"semantic": self.data.Q_star, "positional": self.data.p[:-1].T}
        return {name: np.linalg.qr(M)[0].T for name, M in spanning.items()}

    def turns(self, model: Family, Q: Array) -> Array:
        """Rotations of a head's columns."""
        heads, turns = Q.reshape(model.heads, -1, model.student_rank, self.d), []
        for h, (a, b) in product(range(model.heads), combinations(range(model.student_rank), 2)):
            turn = np.zeros_like(heads)
            turn[h, :, a], turn[h, :, b] = heads[h, :, b], -heads[h, :, a]
            turns.append(turn.ravel())
        _, sizes, basis = np.linalg.svd(np.reshape(turns, (-1, Q.size)), full_matrices=False)
        return basis[sizes > 1e-2 * np.sqrt(self.d)]  # collapsed columns do not turn

    def as_in_theory(self) -> "FamilySample":
        data = self.data
        xx = np.broadcast_to(self.model.sigma**2 * np.eye(self.L)[..., None], data.xx.shape)
        return FamilySample(replace(data, xx=xx, xp=0 * data.xp, p=0 * data.p))


class Overlaps:
    """q = σ² tr Qᵀ Σ Q/d, θ = σ² ‖Qᵀ Σ Q*‖/d, and m, the root mean square of ‖Qᵀ p_l‖/√d."""

    names = ("q", "m", "theta")

    def __init__(self, data: Sentences, model: Family, backend: Backend) -> None:
        self.backend, self.d, self.model, root = backend, data.d, model, data.source.root
        self.root = None if root is None else backend.put(root)
        self.teacher = backend.put(model.sigma**2 * rooted(data.Q_star.T, root).T / data.d)
        self.positions = backend.put(data.p.T / np.sqrt(data.d))

    def overlaps(self, Q: Tensor) -> Tensor:
        seen = rooted(Q, self.root)
        q = (seen * seen).sum((1, 2)) * self.model.sigma**2 / self.d
        m, theta = ((x * x).sum((1, 2)) ** 0.5 for x in (Q @ self.positions, seen @ self.teacher))
        return self.backend.xp.stack([q, m / self.model.L**0.5, theta], 1)

    def describe(self, Q: Tensor) -> list[Row]:
        """The semantic cosine is θ/(σ√q), and the positional one m √d/(γ ‖Q‖)."""
        model, get, rows = self.model, self.backend.get, []
        norms = np.sqrt(get((Q * Q).sum((1, 2))) / self.d).tolist()
        thetas, ms = get(rooted(Q, self.root) @ self.teacher), get(Q @ self.positions)
        for k, (q, m, theta) in enumerate(get(self.overlaps(Q)).tolist()):
            semantic = positional = 0.0
            if q > COLLAPSED * model.sigma**2 * model.teacher_sharpness:
                semantic = theta / (model.sigma * q**0.5)
                positional = m / (model.position_strength * norms[k])
            row = {"mechanism": mechanism(semantic, positional), "q": q, "m": m, "theta": theta}
            row |= {"cos_semantic": semantic, "cos_positional": positional}
            rows.append(row | dict(by_head(thetas[k], ms[k].T, model.heads)))
        return rows
