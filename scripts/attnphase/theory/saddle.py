"""Descent to a fixed point on given nodes: minimise over (m, a, s) the maximum of Ψ over W."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory import equations as eq
from attnphase.theory.bfgs import bfgs
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State

COLLAPSED = 1e-4  # a column with ‖Q‖²/d below this is zero


@dataclass(frozen=True)
class Saddle:
    """Where a descent ended, with the curvatures that it learnt on the way."""

    state: State
    loss: float = np.nan
    residual: float = np.nan
    H: Array | None = None
    H_W: Array | None = None


def descend(
    alpha: float,
    task: Task,
    start: Saddle,
    nodes: Nodes,
    tolerance: float,
    give_up: Callable[[State], bool] = lambda state: False,
) -> Saddle:
    """Go downhill from `start`. Columns that collapse are dropped, down to Q = 0."""
    if start.state.rank == 0:
        gap = task.S(np.zeros((task.L, task.student_rank))) - nodes.T
        loss = alpha * task.sigma**2 / 2 * float(nodes.weights @ (gap * gap).sum((1, 2)))
        return Saddle(start.state, loss, 0.0)

    def alive(state: State) -> Array:
        return np.diag(state.q(task)) > COLLAPSED * task.sigma**2

    state, H_W = start.state, start.H_W
    seen: dict[bytes, Saddle] = {}
    patience = max(12, 2**19 // len(nodes.weights))  # many nodes are for polishing only

    def objective(x: Array) -> tuple[float, Array, bool]:
        nonlocal state, H_W
        state, hats, H_W = _best_W(alpha, task, state.unpack(x), nodes, H_W, tolerance)
        loss = eq.potential(task, state, hats)
        seen[x.tobytes()] = Saddle(state, loss, eq.residual(task, state, hats), None, H_W)
        stop = give_up(state) or not alive(state).all() or len(seen) > patience
        return loss, eq.gradient(task, state, hats), stop

    V, c_unit = 1 / np.diag(state.W), np.ones_like(state.c) / max(1, task.position_strength)
    H = np.diag(state.gather(V * c_unit**2, V, V / state.s**2)) if start.H is None else start.H
    size = np.full(state.rank, 0.4 * np.sqrt(np.trace(state.q(task))))
    cap = state.gather(size * c_unit, size, np.full(state.rank, 0.5))
    x, H = bfgs(objective, state.pack(), H, cap, tolerance, iterations=40 + 4 * len(cap))
    end = replace(seen[x.tobytes()], H=H)
    if alive(end.state).all():
        return end
    smaller = Saddle(end.state.columns(alive(end.state)))
    return descend(alpha, task, smaller, nodes, tolerance, give_up)


def _best_W(
    alpha: float, task: Task, state: State, nodes: Nodes, H: Array | None, tolerance: float
) -> tuple[State, eq.Conjugates, Array | None]:
    """Maximise Ψ, which is concave in W, over W = C Cᵀ.

    C = diag(exp(w/2)) U with U unit lower triangular; the variables are w and U's free entries.
    """
    r, below = state.rank, np.tril(state.coupled, -1)
    # If s is too large for any W the maximum is at W = 0; s then shrinks from any small W too.
    floor = np.log(0.02 * task.ridge / task.sigma**2)
    seen: dict[bytes, tuple[State, eq.Conjugates]] = {}

    def objective(w: Array) -> tuple[float, Array, bool]:
        scale, U = np.exp(w[:r, None] / 2), np.eye(r)
        U[below] = w[r:]
        C = scale * U
        here = replace(state, W=C @ C.T)
        hats = eq.conjugates(alpha, task, here, nodes)
        seen[w.tobytes()] = here, hats
        dC = 2 * eq.gradient_W(here, hats) @ C
        grad = np.concatenate([0.5 * (dC * C).sum(1), (scale * dC)[below]])
        return -eq.potential(task, here, hats) / unit, -grad / unit, bool(w[:r].min() < floor)

    C = np.linalg.cholesky(state.W)
    w = np.maximum(2 * np.log(np.diag(C)), floor + 0.5)
    weight = np.exp(w) * state.s**2
    unit = weight.sum()  # keeps H meaningful while s changes by orders of magnitude
    w = np.concatenate([w, (C / np.diag(C)[:, None])[below]])
    if H is None:
        H = np.diag(np.concatenate([2 * unit / weight, np.ones(below.sum())]))
    w, H = bfgs(objective, w, H, np.ones(len(w)), 0.3 * tolerance, iterations=25)
    return *seen[w.tobytes()], H if w[:r].min() >= floor else None
