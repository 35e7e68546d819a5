"""The training set of one seed."""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.positions import positions
from attnphase.model.task import Task

SAMPLINGS = ("dense", "lazy")


@dataclass(frozen=True)
class Probes:
    """All that is drawn of lazy tokens in advance: (x + p) V, for V that spans Q* and p."""

    V: Array  # (k, d), orthonormal
    XV: Array  # (k, L n)
    sigma: float


@dataclass(frozen=True)
class Sentences:
    """n sentences and their teacher. Labels are never stored: y = T(u) x."""

    tokens: Array | Probes  # if dense, x + p: (L, n, d) in single precision, the only large array
    Q_star: Array  # (d, r*)
    p: Array  # (L, d)
    u: Array  # x Q*/√d, (L, r*, n)
    xx: Array  # x xᵀ/d, (L, L, n)
    xp: Array  # x pᵀ/d, (L, L, n)
    entropy: tuple[int, ...]

    @property
    def d(self) -> int:
        return len(self.Q_star)

    @property
    def L(self) -> int:
        return len(self.u)

    @property
    def n(self) -> int:
        return int(self.u.shape[-1])

    def start_rng(self) -> np.random.Generator:
        """The stream for a student's start, apart from that of the data."""
        return np.random.default_rng([*self.entropy, 1])


def draw(alpha: float, d: int, seed: int, task: Task, sampling: str = "dense") -> Sentences:
    """n = round(α d) sentences, set by the seed, n, d, L and r* alone; σ only scales them."""
    n, L = round(alpha * d), task.L
    entropy = (seed, n, d, L, task.teacher_rank)
    rng = np.random.default_rng([*entropy, 0])
    Q_star, p = (
        rng.standard_normal((d, task.teacher_rank)),
        task.position_strength * positions(L, d),
    )
    if sampling == "lazy":
        return _draw_lazily(n, Q_star, p, task.sigma, entropy)
    probes = np.column_stack([Q_star / np.sqrt(d), p.T / d]).astype(np.float32)
    tokens = np.empty((L, n, d), np.float32)
    fields, xx = np.empty((L, n, probes.shape[1])), np.empty((L, L, n))
    rows = max(1, 2**16 // d)  # a block stays in the cache for all its passes
    for start in range(0, n, rows):
        block = slice(start, start + rows)
        x = rng.standard_normal(tokens[:, block].shape, dtype=np.float32)
        x *= np.float32(task.sigma)
        fields[:, block] = x @ probes
        xx[..., block] = np.vecdot(x[:, None], x[None, :]) / d
        np.add(x, p.astype(np.float32)[:, None], out=tokens[:, block])
    u, xp = np.split(np.ascontiguousarray(fields.transpose(0, 2, 1)), [task.teacher_rank], axis=1)
    return Sentences(tokens, Q_star, p, u, xx, xp, entropy)


def _draw_lazily(
    n: int, Q_star: Array, p: Array, sigma: float, entropy: tuple[int, ...]
) -> Sentences:
    """x xᵀ is no product with a vector. Its part outside V is drawn on its own, by Bartlett's
    decomposition, which leaves out a dependence of order 1/d on the products to come.
    """
    rng, (L, d) = np.random.default_rng([*entropy, 4]), p.shape
    V = np.linalg.qr(np.column_stack([Q_star, p[:-1].T]))[0].T
    GV = rng.standard_normal((len(V), L, n), np.float32)
    u = np.einsum("kln,ka->lan", GV, sigma * V @ Q_star / np.sqrt(d), order="C")
    xp = np.einsum("kln,kj->ljn", GV, sigma * V @ p.T / d, order="C")
    root = np.zeros((L, L, n))
    for l in range(L):
        root[l, :l] = rng.standard_normal((l, n))
        root[l, l] = np.sqrt(rng.chisquare(d - len(V) - l, n))
    xx = np.einsum("lan,kan->lkn", root, root)
    xx += np.einsum("aln,akn->lkn", GV, GV)
    xx *= sigma**2 / d
    XV = sigma * GV + (V @ p.T).astype(np.float32)[..., None]
    return Sentences(Probes(V, XV.reshape(len(V), -1), sigma), Q_star, p, u, xx, xp, entropy)
