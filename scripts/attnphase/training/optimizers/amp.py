"""Generalised approximate message passing on one data set, with X = (x + p)/√d.

    μ = X Q − f V        f = V⁻¹ (prox(μ) − μ)        V̂ = −Σ ∂f_l/∂μ_l / d
    D = λ + σ² V̂         Q = (Xᵀ f + σ² Q V̂) D⁻¹      V = σ² D⁻¹

Its fixed points are stationary points of the risk with G and H at their d → ∞ values.
"""

from dataclasses import dataclass, replace

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.data import Sentences
from attnphase.model.task import Task
from attnphase.training.optimizer import Optimizer, Watch
from attnphase.training.risk import Risk
from attnphase.training.starts import starts

DAMPINGS = (0.5, 0.15, 0.05)  # tried in turn, until one settles
ROUNDS = 300  # at a damping of 0.5, and more in proportion at the others


@dataclass(frozen=True)
class MessagePassing(Optimizer):
    """Each cell in turn. Its inner problems are solved on the host."""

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

    def starts(self, init: str, data: Sentences, task: Task) -> list[Array]:
        """It needs a start of about the size of its fixed point."""
        return starts(init, data, task, semantic=0.6, as_in_paper=False)

    def objective(self, risk: Risk) -> Risk:
        data = risk.data
        xx = np.broadcast_to(risk.tasks[0].sigma ** 2 * np.eye(risk.L)[..., None], data.xx.shape)
        limit = replace(data, xx=xx, xp=0 * data.xp, p=0 * data.p)
        return Risk(limit, risk.tasks, risk.backend, risk.tokens)


def _iterate(risk: Risk, task: Task, Q: Array, damping: float) -> tuple[list[Array], bool]:
    """Every iterate, and whether they settled."""
    from attnphase.theory.inner import InnerProblem  # numba, which no other optimizer loads

    data, tokens, put, get = risk.data, risk.tokens, risk.backend.put, risk.backend.get
    L, n, d, s2, eye = data.L, data.n, data.d, task.sigma**2, np.eye(Q.shape[1])
    T = np.ascontiguousarray(task.T(data.u).transpose(2, 0, 1))
    # No kicks: each inner solve continues from the last, or the jumps of f never die out.
    problem = InnerProblem(task, eye, T, np.empty((n, 0, L * task.student.sides)), drift=np.inf)
    V = eye / (task.ridge / s2 + 0.17 * s2 * n / d)
    f, z, path = np.zeros((n, L, len(eye))), None, []
    for _ in range(int(ROUNDS * 0.5 / damping)):
        field = get(tokens.fields(put(Q.T[None])))[0].T / np.sqrt(d)
        W = np.linalg.inv(V)
        inner = problem.solve(field - f @ V, W, first=z)
        z, f = inner.z, f + damping * (inner.f - f)
        V_hat = -np.einsum("nlalb->ab", problem.response(z, W)) / d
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
