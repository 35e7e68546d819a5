"""The exact finite-d risk of several students that share their sentences.

With G = (x + p)(x + p)ᵀ/d and H = y (x + p)ᵀ/d, a sentence's loss is

    ½ tr(S G Sᵀ) − tr(H Sᵀ) + ‖y‖²/(2d)

so a gradient is two products with the token matrix. Q has shape (cells, r, d), and the sentences
are the last axis of everything else.
"""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.data import Sentences
from attnphase.model.task import Task
from attnphase.training.backend import Backend
from attnphase.training.kernels import kernel_for
from attnphase.training.tokens import DenseTokens, Tokens, tokens_of

NUDGE = 5e-3  # the size of the fields' finite difference in a Hessian–vector product
CHUNK = 2**16  # sentences whose L × L matrices are formed at once


class Risk:
    """R(Q) = Σ ‖y − f(x)‖²/(2d) + λ ‖Q‖²/2, with one task for each cell."""

    def __init__(
        self, data: Sentences, tasks: Sequence[Task], backend: Backend, tokens: Tokens | None = None
    ) -> None:
        self.data, self.backend, self.xp = data, backend, backend.xp
        self.tasks = list(tasks)
        self.L, self.n, self.d = data.L, data.n, data.d
        self.tokens = tokens or tokens_of(data, backend)
        self.ridge = backend.put(np.array([task.ridge for task in tasks]))[:, None, None]
        self.kernel = kernel_for(tasks[0])
        shared, each = [], []
        for part in self._parts():
            H = np.stack([self._labels(task, part)[0] for task in tasks])
            arrays = self.kernel.prepare(self._gram(part), H, self.d)
            shared.append(backend.put(arrays[0]))
            each.append(backend.put(arrays[1]))
        self._shared, self._each = self.xp.concat(shared, axis=-1), self.xp.concat(each, axis=-1)

    def select(self, cells: Array) -> "Risk":
        """The risk of some of the cells, on the same tokens."""
        part, index = copy(self), self.backend.put(cells)
        part.tasks = [self.tasks[k] for k in cells]
        part.ridge, part._each = self.ridge[index], self._each[index]
        return part

    def gradient(self, Q: Tensor, sample: Array | None = None) -> Tensor:
        """∇R, or its estimate from the sentences whose indices are `sample`."""
        tokens, shared, each = self.tokens, self._shared, self._each
        if sample is not None:
            assert isinstance(tokens, DenseTokens)  # a config that says otherwise is refused
            tokens, index = tokens.of(sample), self.backend.put(sample)
            shared, each = (x[..., index] * (self.n / len(sample)) for x in (shared, each))
        gradient = tokens.pull(self._pull(tokens.fields(Q), shared, each))
        gradient += self.ridge * Q
        return gradient

    def hessian(self, Q: Tensor) -> Callable[[Tensor], Tensor]:
        """v → ∇²R(Q) v, for v of unit norm. Only the sentences' own loss is differenced."""
        z = self.tokens.fields(Q)
        step = NUDGE * self.d**0.5 / self.tasks[0].sigma

        def product(v: Tensor) -> Tensor:
            dz = step * self.tokens.fields(v)
            up, down = (self._pull(x, self._shared, self._each) for x in (z + dz, z - dz))
            return self.tokens.pull(up - down) / (2 * step) + self.ridge * v

        return product

    def value(self, Q: Tensor) -> Array:
        """R for each cell, summed on the host in double precision."""
        fields = self.backend.get(self.tokens.fields(Q)).swapaxes(1, 2)
        norms = (self.backend.get(Q).astype(float) ** 2).sum((1, 2))
        values = np.array([task.ridge for task in self.tasks]) * norms / 2
        for part in self._parts():
            G = self._gram(part)
            for k, task in enumerate(self.tasks):
                S = task.S(fields[k][..., part].astype(float) / np.sqrt(self.d))
                H, labels = self._labels(task, part)
                values[k] += (S * (0.5 * np.einsum("lkn,kjn->ljn", S, G) - H)).sum() + labels
        return values

    def _pull(self, z: Tensor, shared: Tensor, each: Tensor) -> Tensor:
        return self.kernel.pull(self.tasks[0], z, shared, each, self.d, self.xp)

    def _parts(self) -> list[slice]:
        return [slice(first, first + CHUNK) for first in range(0, self.n, CHUNK)]

    def _gram(self, part: slice) -> Array:
        """G."""
        xx, xp, p = self.data.xx[..., part], self.data.xp[..., part], self.data.p
        return xx + xp + xp.swapaxes(0, 1) + (p @ p.T / self.d)[..., None]

    def _labels(self, task: Task, part: slice) -> tuple[Array, float]:
        """H, and Σ ‖y‖²/(2d)."""
        T = task.T(self.data.u[..., part])
        yx = np.einsum("lkn,kjn->ljn", T, self.data.xx[..., part])
        return yx + np.einsum("lkn,kjn->ljn", T, self.data.xp[..., part]), float((yx * T).sum() / 2)
