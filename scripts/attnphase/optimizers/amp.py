"""Generalised approximate message passing on one data set, with X the tokens over √d.

    μ = X Q − f V        f = V⁻¹ (prox(μ) − μ)        V̂ = −Σ ∂f_l/∂μ_l / d
    D = λ + σ² V̂         Q = (Xᵀ f + σ² Q V̂) D⁻¹      V = σ² D⁻¹

Its fixed points are stationary points of the risk, with the loss as the theory has it.
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array, Tensor, sentences_at_once
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.risk import Risk
from attnphase.training.sample import Task

DAMPINGS = (0.5, 0.15, 0.05)  # tried in turn, until one settles
ROUNDS = 300  # at a damping of 0.5, and more in proportion at the others
# The first V̂ over α σ², which is about that of the paper's minima. One too small takes a first
# step so long that it leaves the start's basin. It does not move the fixed points.
START_V_HAT = 0.17


@dataclass(frozen=True)
class MessagePassing(Optimizer):
    """Each cell in turn. Its inner problems are solved on the host."""

    starts_near = True

    def run(self, risk: Risk, Q: Tensor, watch: Watch) -> Tensor:
        ends, put = [], risk.backend.put
        for cell, (task, start) in enumerate(zip(risk.tasks, risk.backend.get(Q), strict=True)):
            for damping in DAMPINGS:
                path, settled = _iterate(risk, task, start.T.astype(float), damping)
                if settled:
                    break
            for k in np.unique(np.geomspace(1, len(path), 50).astype(int)):
                watch(np.array([cell]), put(np.array([float(k)])), put(path[k - 1].T[None]))
            ends.append(path[-1].T)
        return put(np.stack(ends))

    def gradients(self) -> float:
        return 10_000  # a round solves an inner problem for every sentence

    def objective(self, risk: Risk) -> Risk:
        limit = risk.data.as_in_theory()
        return risk if limit is risk.data else Risk(limit, risk.tasks, risk.backend, risk.tokens)


def _iterate(risk: Risk, task: Task, Q: Array, damping: float) -> tuple[list[Array], bool]:
    """Every iterate, and whether they settled."""
    from attnphase.family.theory.system import system_of  # numba, which no other optimizer loads
    from attnphase.theory.inner import InnerProblem

    data, tokens, put, get = risk.data, risk.tokens, risk.backend.put, risk.backend.get
    L, n, d, s2, eye = data.L, data.n, data.d, task.model.sigma**2, np.eye(Q.shape[1])
    system, y, step = system_of(*task), data.labels(task.model), sentences_at_once(L * len(eye))
    # No kicks: each inner solve continues from the last, or the jumps of f never die out.
    problem = InnerProblem(system.kernel(eye), system.geometry, y, np.empty((n, 0, 0)), np.inf)
    V = eye / (task.ridge / s2 + START_V_HAT * s2 * n / d)
    f, z, path = np.zeros((n, L, len(eye))), None, []
    for _ in range(int(ROUNDS * 0.5 / damping)):
        field = get(tokens.fields(put(Q.T[None])))[0].T / np.sqrt(d)
        W = np.linalg.inv(V)
        inner = problem.solve(field - f @ V, W, first=z)
        z, f = inner.z, f + damping * (inner.f - f)
        responses = (problem.response(z, W, slice(k, k + step)) for k in range(0, n, step))
        V_hat = -np.sum([np.einsum("nlalb->ab", response) for response in responses], 0) / d
        # A node near a fold makes V̂ spike. Its value does not move the fixed points of Q.
        values, vectors = np.linalg.eigh(task.ridge * eye + s2 * V_hat)
        D = (vectors * np.maximum(values, 0.5 * task.ridge)) @ vectors.T
        message = get(tokens.pull(put(f.T[None])))[0].T / np.sqrt(d)
        change = (message - task.ridge * Q) @ np.linalg.inv(D)
        Q, V = Q + damping * change, V + damping * (s2 * np.linalg.inv(D) - V)
        path.append(Q)
        size = np.linalg.norm(Q)
        if not size < 100 * np.sqrt(d):
            return [*path, Q * np.nan], False
        if max(np.linalg.norm(change), np.linalg.norm((inner.f - f) @ V)) < 1e-4 * (size + 0.1):
            return path, True
    return path, False
