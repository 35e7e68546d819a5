"""Message passing with f = V⁻¹ (prox(μ) − μ), from the theory's inner problem.

Its fixed points are stationary points of the risk, with the loss as the theory has it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from attnphase.model.arrays import Array, Tensor, sentences_at_once
from attnphase.model.base import Task
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.optimizers.passing import GAMP, Pull, show
from attnphase.training.risk import Risk

# The first V̂ over α σ², which is about that of the paper's minima. One too small takes a first
# step so long that it leaves the start's basin. It does not move the fixed points.
START_V_HAT = 0.17
FINE = 1e-13  # the decrement of the inner problem, whose error message passing amplifies


@dataclass(frozen=True)
class MessagePassing(Optimizer):
    """Each cell in turn. Its inner problems are solved on the host."""

    starts_near = True

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        ends = []
        for cell, (task, start) in enumerate(zip(risk.tasks, risk.backend.get(Q), strict=True)):
            s2 = task.model.sigma**2
            V = np.eye(len(start)) / (task.ridge / s2 + START_V_HAT * s2 * risk.n / risk.d)
            passing = GAMP(risk, partial(_proximal, risk, task), task.ridge, V)
            path, _ = passing.run(start.T.astype(float))
            show(risk, watch, cell, path)
            ends.append(path[-1].T)
        return risk.backend.put(np.stack(ends))

    def objective(self, risk: Risk) -> Risk:
        limit = risk.data.as_in_theory()
        return risk if limit is risk.data else Risk(limit, risk.tasks, risk.backend, risk.tokens)


def _proximal(risk: Risk, task: Task) -> Pull:
    from attnphase.theory.system import system_of  # LLVM, which the others need not load

    proximal, R = system_of(*task).proximal, len(task.model.columns)
    y = np.ascontiguousarray(np.moveaxis(risk.data.labels(task.model), 0, -1), float)
    step, z = sentences_at_once(risk.L * R), None

    def pull(mu: Array, V: Array) -> tuple[Array, Array]:
        nonlocal z
        mu, F = mu.transpose(1, 2, 0), np.linalg.cholesky(V)
        inverse = np.linalg.inv(F)
        # No search: each minimum goes on from the last, or the jumps of f never die out.
        x = proximal.descend(y, mu, F, 0 * mu if z is None else inverse @ (z - mu), FINE)[0]
        z, stiffness = proximal.fields(mu, F, x), np.zeros((R, R))
        for part in (slice(k, k + step) for k in range(0, risk.n, step)):
            response = proximal.response(y[..., part], z[..., part], F)
            stiffness -= np.einsum("nlalb->ab", response.reshape(-1, risk.L, R, risk.L, R))
        return (inverse.T @ x).transpose(2, 0, 1), inverse.T @ stiffness @ inverse

    return pull
