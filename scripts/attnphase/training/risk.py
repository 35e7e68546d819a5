"""The exact finite-d risk of several students that share their sentences.

With G = (x + p)(x + p)ᵀ/d and H = y (x + p)ᵀ/d, a sentence's loss is

    ½ tr(S G Sᵀ) − tr(H Sᵀ) + ‖y‖²/(2d)

so a gradient is two products with the token matrix. Q has shape (cells, r, d), and the sentences
are the last axis of everything else.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.data import Sentences
from attnphase.model.task import Task
from attnphase.training.backend import Backend
from attnphase.training.kernels import kernel_for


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
        self.kernel = kernel_for(tasks[0])
        self._shared, self._each = map(backend.put, self.kernel.prepare(G, H, self.d))

    def select(self, cells: Array) -> "Risk":
        """The risk of some of the cells, on the same tokens."""
        part, index = copy(self), self.backend.put(cells)
        part.tasks = [self.tasks[k] for k in cells]
        part.ridge, part._each = self.ridge[index], self._each[index]
        return part

    def gradient(self, Q: Tensor, sample: Array | None = None) -> Tensor:
        """∇R, or its estimate from the sentences whose indices are `sample`."""
        X, shared, each = self.X, self._shared, self._each
        if sample is not None:
            index = self.backend.put(sample)
            X = X[self.backend.put((self.n * np.arange(self.L)[:, None] + sample).ravel())]
            shared, each = (x[..., index] * (self.n / len(sample)) for x in (shared, each))
        z = self._times(Q, X.T).reshape(*Q.shape[:2], self.L, -1)
        dz = self.kernel.pull(self.tasks[0], z, shared, each, self.d, self.xp)
        gradient = self._times(dz.reshape(*Q.shape[:2], -1), X)
        gradient += self.ridge * Q
        return gradient

    def value(self, Q: Tensor) -> Array:
        """R for each cell, summed on the host in double precision."""
        z = self.backend.get(self._times(Q, self.X.T)).astype(float) / np.sqrt(self.d)
        norms = (self.backend.get(Q).astype(float) ** 2).sum((1, 2))
        values = []
        for task, field, norm in zip(self.tasks, z, norms, strict=True):
            S = task.S(field.reshape(-1, self.L, self.n).swapaxes(0, 1))
            H, labels = self._labels(task)
            loss = (S * (0.5 * np.einsum("lkn,kjn->ljn", S, self.G) - H)).sum()
            values.append(loss + labels + task.ridge * norm / 2)
        return np.array(values)

    def _labels(self, task: Task) -> tuple[Array, float]:
        """H, and Σ ‖y‖²/(2d)."""
        T = task.T(self.data.u)
        yx = np.einsum("lkn,kjn->ljn", T, self.data.xx)
        return yx + np.einsum("lkn,kjn->ljn", T, self.data.xp), float((yx * T).sum() / 2)

    def _times(self, rows: Tensor, matrix: Tensor) -> Tensor:
        flat = rows.reshape(-1, rows.shape[-1])
        # BLAS repacks the large matrix for a matrix product, which a few rows do not repay.
        narrow = len(flat) <= 3 and self.xp is np
        product = np.stack([row @ matrix for row in flat]) if narrow else flat @ matrix
        return product.reshape(*rows.shape[:2], -1)
