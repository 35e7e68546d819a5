"""Message passing with f = V⁻¹ (prox(μ) − μ), from the theory's inner problem.

Its fixed points are stationary points of the risk, with the loss as the theory has it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from attnphase.model.arrays import Array, Tensor, sentences_at_once
from attnphase.optimizers.passing import Passing, Pull, show
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.risk import Risk
from attnphase.training.sample import Task

# The first V̂ over α σ², which is about that of the paper's minima. One too small takes a first
# step so long that it leaves the start's basin. It does not move the fixed points.
START_V_HAT = 0.17


@dataclass(frozen=True)
class MessagePassing(Optimizer):
    """Each cell in turn. Its inner problems are solved on the host."""

    starts_near = True

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        ends = []
        for cell, (task, start) in enumerate(zip(risk.tasks, risk.backend.get(Q), strict=True)):
            s2 = task.model.sigma**2
            V = np.eye(len(start)) / (task.ridge / s2 + START_V_HAT * s2 * risk.n / risk.d)
            passing = Passing(risk, partial(_proximal, risk, task), task.ridge, V)
            path, _ = passing.run(start.T.astype(float))
            show(risk, watch, cell, path)
            ends.append(path[-1].T)
        return risk.backend.put(np.stack(ends))

    def gradients(self) -> float:
        return 10_000  # a round solves an inner problem for every sentence

    def objective(self, risk: Risk) -> Risk:
        limit = risk.data.as_in_theory()
        return risk if limit is risk.data else Risk(limit, risk.tasks, risk.backend, risk.tokens)


def _proximal(risk: Risk, task: Task) -> Pull:
    from attnphase.family.theory.system import system_of  # numba, which no other optimizer loads
    from attnphase.theory.inner import InnerProblem

    n, eye, system = risk.n, np.eye(len(task.model.columns)), system_of(*task)
    y, step, z = risk.data.labels(task.model), sentences_at_once(risk.L * len(eye)), None
    # No kicks: each inner solve continues from the last, or the jumps of f never die out.
    problem = InnerProblem(system.kernel(eye), system.geometry, y, np.empty((n, 0, 0)), np.inf)

    def pull(mu: Array, V: Array) -> tuple[Array, Array]:
        nonlocal z
        inner = problem.solve(mu, W := np.linalg.inv(V), first=z)
        z = inner.z
        responses = (problem.response(z, W, slice(k, k + step)) for k in range(0, n, step))
        return inner.f, -np.sum([np.einsum("nlalb->ab", response) for response in responses], 0)

    return pull
