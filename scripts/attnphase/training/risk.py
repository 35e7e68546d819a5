"""The exact finite-d risk of several students that share their sentences.

With G = (x + p)(x + p)ᵀ/d and H = y (x + p)ᵀ/d, a sentence's loss is

    ½ tr(S G Sᵀ) − tr(H Sᵀ) + ‖y‖²/(2d)

so a gradient is two products with the token matrix. Q has shape (cells, r, d), and the sentences
are the last axis of everything else.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from attnphase.model.attention import attention, teacher_attention
from attnphase.model.data import Sentences
from attnphase.model.task import Array, Task
from attnphase.training.backend import Backend, Tensor


class Risk:
    """R(Q) = Σ ‖y − f(x)‖²/(2d) + λ ‖Q‖²/2, with one task for each cell."""

    def __init__(self, data: Sentences, tasks: Sequence[Task], backend: Backend) -> None:
        self.data, self.backend, self.xp = data, backend, backend.xp
        self.tasks = list(tasks)
        self.L, self.n, self.d = data.tokens.shape
        self.X = backend.put(data.tokens).reshape(-1, self.d)
        self.ridge = backend.put(np.array([task.ridge for task in tasks]))[:, None, None]
        pp = (data.p @ data.p.T / self.d)[..., None]
        self.G = G = data.xx + data.xp + data.xp.swapaxes(0, 1) + pp
        H = np.stack([self._labels(task)[0] for task in tasks])
        scale = self.d**-0.5  # the chain rule through z, folded into the small arrays
        if self.L == 2:
            own, other = [0, 1], [1, 0]
            b = (G[own, own] - G[other, other]) / 2 - H[:, own, own] + H[:, own, other]
            shared, each = (G[0, 0] + G[1, 1] - 2 * G[0, 1]) / 2, b
            scale = scale**2 / 4  # `_pair` leaves z unscaled
        else:
            shared, each = G, H
        self._shared, self._each = backend.put(scale * shared), backend.put(scale * each)

    def select(self, cells: Array) -> "Risk":
        """The risk of some of the cells, on the same tokens."""
        part, index = copy(self), self.backend.put(cells)
        part.tasks = [self.tasks[k] for k in cells]
        part.ridge, part._each = self.ridge[index], self._each[index]
        return part

    def gradient(self, Q: Tensor) -> Tensor:
        z = self._times(Q, self.X.T).reshape(*Q.shape[:2], self.L, self.n)
        dz = self._pair(z) if self.L == 2 else self._any_length(z * self.d**-0.5)
        gradient = self._times(dz.reshape(*Q.shape[:2], -1), self.X)
        gradient += self.ridge * Q
        return gradient

    def value(self, Q: Tensor) -> Array:
        """R for each cell, summed on the host in double precision."""
        z = self.backend.get(self._times(Q, self.X.T)).astype(float) / np.sqrt(self.d)
        norms = (self.backend.get(Q).astype(float) ** 2).sum((1, 2))
        values = []
        for task, field, norm in zip(self.tasks, z, norms, strict=True):
            S = attention(field.reshape(-1, self.L, self.n).swapaxes(0, 1))
            H, labels = self._labels(task)
            loss = (S * (0.5 * np.einsum("lkn,kjn->ljn", S, self.G) - H)).sum()
            values.append(loss + labels + task.ridge * norm / 2)
        return np.array(values)

    def _labels(self, task: Task) -> tuple[Array, float]:
        """H, and Σ ‖y‖²/(2d)."""
        T = teacher_attention(self.data.u, task)
        yx = np.einsum("lkn,kjn->ljn", T, self.data.xx)
        return yx + np.einsum("lkn,kjn->ljn", T, self.data.xp), float((yx * T).sum() / 2)

    def _times(self, rows: Tensor, matrix: Tensor) -> Tensor:
        flat = rows.reshape(-1, rows.shape[-1])
        # BLAS repacks the large matrix for a matrix product, which a few rows do not repay.
        narrow = len(flat) <= 3 and self.xp is np
        product = np.stack([row @ matrix for row in flat]) if narrow else flat @ matrix
        return product.reshape(*rows.shape[:2], -1)

    def _any_length(self, z: Tensor) -> Tensor:
        scores = (z[:, :, :, None] * z[:, :, None]).sum(1)
        S = self.xp.exp(scores - self.xp.amax(scores, 2)[:, :, None])
        S /= S.sum(2)[:, :, None]
        dS = sum(S[:, :, k, None] * self._shared[k] for k in range(self.L)) - self._each
        dE = S * (dS - (S * dS).sum(2)[:, :, None])
        return ((dE + dE.swapaxes(1, 2))[:, None] * z[:, :, None]).sum(3)

    def _pair(self, z: Tensor) -> Tensor:
        """Two tokens: the loss is quadratic in t_l = 2 S_ll − 1 = tanh(z_l·(z_l − z_other)/2)."""
        delta = z[:, :, 0] - z[:, :, 1]
        scores = z * (delta * (0.5 / self.d))[:, :, None]
        t = self.xp.tanh(scores[:, 0] if z.shape[1] == 1 else scores.sum(1))
        t[:, 1] *= -1
        g = t * self._shared
        g += self._each
        t *= t
        g -= g * t
        g[:, 1] *= -1
        pull = g[:, None] * z
        common = pull[:, :, 0] + pull[:, :, 1]
        dz = g[:, None] * delta[:, :, None]
        dz[:, :, 0] += common
        dz[:, :, 1] -= common
        return dz
