"""The exact loss of each sentence at finite d, and its derivative in the student's fields.

With G = (x + p)(x + p)ᵀ/d and H = y (x + p)ᵀ/d, the loss ‖y − f(x)‖²/(2d) is

    ½ tr(S G Sᵀ) − tr(H Sᵀ) + ‖y‖²/(2d)

A kernel's `prepare` turns G (L, L, n) and each cell's H (cells, L, L, n) into two arrays: one that
the cells share, and one with an entry for each. With those, `pull` maps X Q to the vector that Xᵀ
turns into the gradient. Both have the shape (cells, R, L, n).
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from attnphase.model.arrays import SHORT, Array, Tensor, sentences_at_once, times
from attnphase.models.attention.model import Family
from attnphase.models.attention.training.data import Sentences
from attnphase.training.backend import Backend

ON_CARD = 2**23  # entries of one temporary array


@dataclass(frozen=True)
class Kernel:
    supports: Callable[[Family], bool]
    prepare: Callable[[Array, Array, int], tuple[Array, Array]]
    pull: Callable[[Family, Tensor, Tensor, Tensor, int, ModuleType], Tensor]


def _prepare_general(G: Array, H: Array, d: int) -> tuple[Array, Array]:
    scale = d**-0.5  # the chain rule through z, folded into the small arrays
    return scale * G, scale * H


def _pull_general(
    model: Family, XQ: Tensor, G: Tensor, H: Tensor, d: int, xp: ModuleType
) -> Tensor:
    """Any attention and any length: ∂ℓ/∂S = S G − H."""
    S, pull = model.student.linearise(XQ.swapaxes(0, 2) * d**-0.5, xp)
    if model.L <= SHORT:
        SG = sum(S[:, k, None] * G[k, :, None] for k in range(model.L))
    else:
        SG = times(S, G[:, :, None], xp)
    return pull(SG - xp.moveaxis(H, 0, 2)).swapaxes(0, 2)


def _supports_pair(model: Family) -> bool:
    return model.L == 2 and model.student.is_papers


def _prepare_pair(G: Array, H: Array, d: int) -> tuple[Array, Array]:
    own, other = [0, 1], [1, 0]
    slope = (G[0, 0] + G[1, 1] - 2 * G[0, 1]) / 2
    offset = (G[own, own] - G[other, other]) / 2 - H[:, own, own] + H[:, own, other]
    scale = 0.25 / d  # the fields stay unscaled
    return scale * slope, scale * offset


def _pull_pair(
    model: Family, z: Tensor, slope: Tensor, offset: Tensor, d: int, xp: ModuleType
) -> Tensor:
    """Two tokens: the loss is quadratic in t_l = 2 S_ll − 1 = tanh(z_l·(z_l − z_other)/2)."""
    delta = z[:, :, 0] - z[:, :, 1]
    scores = z * (delta * (0.5 / d))[:, :, None]
    t = xp.tanh(scores[:, 0] if z.shape[1] == 1 else scores.sum(1))
    t[:, 1] *= -1
    g = t * slope
    g += offset
    t *= t
    g -= g * t
    g[:, 1] *= -1
    pull = g[:, None] * z
    common = pull[:, :, 0] + pull[:, :, 1]
    dz = g[:, None] * delta[:, :, None]
    dz[:, :, 0] += common
    dz[:, :, 1] -= common
    return dz


# The fastest first.
KERNELS = {
    "pair": Kernel(_supports_pair, _prepare_pair, _pull_pair),
    "general": Kernel(lambda model: True, _prepare_general, _pull_general),
}


def kernel_for(model: Family) -> Kernel:
    return next(kernel for kernel in KERNELS.values() if kernel.supports(model))


class ExactLosses:
    """The models may differ in ω and A."""

    def __init__(self, data: Sentences, models: Sequence[Family], backend: Backend) -> None:
        self.data, self.models, self.backend = data, list(models), backend
        self.pp = data.p @ data.p.T / data.d
        self.kernel, shared, each = kernel_for(models[0]), [], []
        for part in self._parts():
            H = np.stack([self._labels(model, part)[0] for model in models])
            arrays = self.kernel.prepare(self._gram(part), H, data.d)
            shared.append(backend.put(arrays[0]))
            each.append(backend.put(arrays[1]))
        self.shared, self.each = (backend.xp.concat(x, axis=-1) for x in (shared, each))

    def sums(self, XQ: Tensor) -> Array:
        fields, values = self.backend.get(XQ).swapaxes(1, 2), np.zeros(len(XQ))
        for part in self._parts():
            G = self._gram(part)
            for k, model in enumerate(self.models):
                S = model.S(fields[k][..., part].astype(float) / np.sqrt(self.data.d))
                H, labels = self._labels(model, part)
                values[k] += (S * (0.5 * times(S, G) - H)).sum() + labels
        return values

    def pull(self, XQ: Tensor) -> Tensor:
        """In parts, whose temporary arrays stay in the cache. A card is fastest with few parts."""
        xp, n = self.backend.xp, XQ.shape[-1]
        most = sentences_at_once(self.data.L) if xp is np else ON_CARD // self.data.L**2
        step, arrays = max(1, most // len(XQ)), (XQ, self.shared, self.each)
        if n <= step:
            return self.kernel.pull(self.models[0], *arrays, self.data.d, xp)
        pulled = xp.empty_like(XQ)
        for part in (slice(first, first + step) for first in range(0, n, step)):
            own = (x[..., part] for x in arrays)
            pulled[..., part] = self.kernel.pull(self.models[0], *own, self.data.d, xp)  # type: ignore[call-arg]
        return pulled

    def select(self, cells: Array) -> "ExactLosses":
        part = copy(self)
        part.models, part.each = [self.models[k] for k in cells], self.each[self.backend.put(cells)]
        return part

    def of(self, sentences: Array) -> "ExactLosses":
        part, index, weight = copy(self), self.backend.put(sentences), self.data.n / len(sentences)
        part.shared, part.each = (x[..., index] * weight for x in (self.shared, self.each))
        return part

    def _parts(self) -> list[slice]:
        step = sentences_at_once(self.data.L)
        return [slice(first, first + step) for first in range(0, self.data.n, step)]

    def _gram(self, part: slice) -> Array:
        """G."""
        xx, xp = self.data.xx[..., part], self.data.xp[..., part]
        return self.pp[..., None] + xx + xp + xp.swapaxes(0, 1)

    def _labels(self, model: Family, part: slice) -> tuple[Array, float]:
        """H, and Σ ‖y‖²/(2d)."""
        T = self.data.T(model, part)
        yx = times(T, self.data.xx[..., part])
        return yx + times(T, self.data.xp[..., part]), float((yx * T).sum() / 2)
