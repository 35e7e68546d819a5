"""The training set of one seed."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array, times
from attnphase.model.geometry import rooted
from attnphase.models.attention.model import Family
from attnphase.models.attention.source import TokenLaw, gram
from attnphase.training.sample import later
from attnphase.training.tokens import Probes


@dataclass(frozen=True)
class Sentences:
    """n sentences and their teacher. Labels are never stored: y = T(u) x."""

    tokens: Array | Probes  # if dense, x + p: (L, n, d) in single precision
    Q_star: Array  # (d, r*)
    p: Array  # (L, d)
    u: Array  # x Q*/√d, (L, r*, n)
    xx: Array  # x xᵀ/d, (L, L, n)
    xp: Array  # x pᵀ/d, (L, L, n)
    entropy: tuple[int, ...]
    source: TokenLaw

    def T(self, model: Family, part: slice = slice(None)) -> Array:
        """The teacher's attention on these sentences, (L, L, some)."""
        u = self.u[..., part].astype(float, copy=False)
        return model.T(u, self.noise[..., part] if model.score_noise else None)

    @cached_property
    def noise(self) -> Array:
        """ζ, of shape (L², n). More sentences begin with the same."""
        return np.random.default_rng([*self.entropy, 9]).standard_normal((self.n, self.L**2)).T

    @property
    def d(self) -> int:
        return len(self.Q_star)

    @property
    def L(self) -> int:
        return len(self.u)

    @property
    def n(self) -> int:
        return int(self.u.shape[-1])

    def fresh(self, n: int, stream: int) -> "Sentences":
        entropy = (*self.entropy, 6, stream)
        blocks = self.source.blocks(np.random.default_rng(entropy), n)
        return _held_whole(n, blocks, self.Q_star, self.p, self.source, entropy)


def draw(
    alpha: float,
    d: int,
    seed: int,
    model: Family,
    sampling: str = "dense",
    grown_from: int | None = None,
    generation: int = 0,
) -> Sentences:
    """n = round(α d) sentences. Their random numbers are set by the seed, n, d, L and r* alone.

    With `grown_from`, the teacher is that of so many sentences, and dense ones are a longer or a
    shorter stretch of the same list. Each `generation` has another list.
    """
    n, L, source = round(alpha * d), model.L, TokenLaw.of(model, d, seed)
    entropy: tuple[int, ...] = (seed, grown_from or n, d, L, model.teacher_rank)
    rng = np.random.default_rng([*entropy, 0])
    Q_star, p = rng.standard_normal((d, model.teacher_rank)), source.positions()
    if generation:
        rng = np.random.default_rng([*(entropy := later(entropy, generation)), 0])
    if sampling == "lazy":
        return _draw_lazily(n, Q_star, p, source, entropy)
    progress.doing(f"drawing {n:,} sentences at d = {d:,}")
    return _held_whole(n, _listed(source, rng, entropy[1], n), Q_star, p, source, entropy)


def _held_whole(
    n: int,
    blocks: Iterator[tuple[slice, Array]],
    Q_star: Array,
    p: Array,
    source: TokenLaw,
    entropy: tuple[int, ...],
) -> Sentences:
    L, d = p.shape
    probes = source.unturned(np.column_stack([Q_star / np.sqrt(d), p.T / d]))
    tokens = np.empty((L, n, d), np.float32)
    fields, xx = np.empty((L, n, probes.shape[1])), np.empty((L, L, n))
    for block, x in blocks:
        fields[:, block] = x @ probes
        xx[..., block] = gram(x)
        turned = x if source.turn is None else x @ source.turn
        np.add(turned, p.astype(np.float32)[:, None], out=tokens[:, block])
    u, xp = np.split(np.ascontiguousarray(fields.transpose(0, 2, 1)), [Q_star.shape[1]], axis=1)
    return Sentences(tokens, Q_star, p, u, xx, xp, entropy, source)


def _listed(
    source: TokenLaw, rng: np.random.Generator, first: int, n: int
) -> Iterator[tuple[slice, Array]]:
    """The first n of a list that begins with a training set of `first` sentences, and goes on."""
    start = 0
    for _, x in chain(source.blocks(rng, first), source.blocks(rng, sys.maxsize)):
        x = x[:, : n - start]
        yield slice(start, start + x.shape[1]), x
        if (start := start + x.shape[1]) == n:
            return


def _draw_lazily(
    n: int, Q_star: Array, p: Array, source: TokenLaw, entropy: tuple[int, ...]
) -> Sentences:
    assert source.is_gaussian  # a config that says otherwise is refused
    rng, (L, d), model = np.random.default_rng([*entropy, 4]), p.shape, source.model
    root, sigma = source.root, model.sigma
    teacher, seen = rooted(Q_star.T, root), rooted(p, root)
    shift = model.geometry.correlate(p if root is None else p / root, -0.5)
    spanned = [teacher, p[:-1]] if root is None else [teacher, seen[:-1], p[:-1] / root]
    V = np.linalg.qr(np.concatenate(spanned).T)[0].T
    GV = rng.standard_normal((len(V), L, n), np.float32)
    u = (sigma * teacher @ V.T / np.sqrt(d)) @ GV.swapaxes(0, 1)
    xp = (sigma * seen @ V.T / d) @ GV.swapaxes(0, 1)
    xx = model.geometry.correlate(_gram(GV, V, root, rng), axis=1)
    xx *= sigma**2 / d
    XV = sigma * GV + (V @ shift.T).astype(np.float32)[..., None]
    u, xx, xp = (model.geometry.correlate(x).astype(np.float32) for x in (u, xx, xp))
    return Sentences(Probes(V, XV.reshape(len(V), -1)), Q_star, p, u, xx, xp, entropy, source)


def _gram(GV: Array, V: Array, root: Array | None, rng: np.random.Generator) -> Array:
    """G Σ Gᵀ, which is no product with a vector.

    Its part outside V is drawn on its own, by Bartlett's decomposition, which leaves out a
    dependence of order 1/d on the products to come. For Σ ≠ I that part is the Wishart matrix
    with the same mean and variance.
    """
    (k, L, n), d = GV.shape, V.shape[1]
    inside, freedom, scale = GV, float(d - k), 1.0
    if root is not None:
        along = (V * root**2) @ V.T
        inside = np.tensordot(along, GV, 1)
        freedom = max(L, (d - k) / np.mean(root**4))
        scale = (d - np.trace(along)) / freedom
    lower = np.zeros((L, L, n))
    for l in range(L):
        lower[l, :l] = rng.standard_normal((l, n))
        lower[l, l] = np.sqrt(rng.chisquare(freedom - l, n))
    total = times(lower, lower.swapaxes(0, 1))
    total *= scale
    total += times(GV.swapaxes(0, 1), inside)
    return total
