"""Descent to a fixed point on given nodes: minimise over (m, a, U, s) the maximum of Ψ over W."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from attnphase.model.arrays import Array
from attnphase.theory import equations as eq
from attnphase.theory.bfgs import bfgs, integrated
from attnphase.theory.inner import InnerProblem
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State
from attnphase.theory.system import System
from attnphase.theory.weak import reweighted

COLLAPSED = 1e-4  # a column whose q is below this share of a typical one is zero
DRIFT = 100  # a move of so many times the tolerance calls for a new search of the inner problem
FLAT = 10  # along a weak overlap Ψ is flat, and the first steps are so many times too short


@dataclass(frozen=True)
class Saddle:
    """Where a descent ended, with the curvatures that it learnt on the way."""

    state: State
    loss: float = np.nan
    residual: float = np.nan
    H: Array | None = None
    H_W: Array | None = None
    weak: tuple[str, ...] = ()  # the overlaps that the nodes' weights carry
    learnt: bool = False  # whether H knows how flat Ψ is along those
    kinked: float = 0.0  # the share of the nodes whose minimum sits on a kink of the loss
    jumps: bool = True  # whether some node had two minima


def descend(
    alpha: float,
    system: System,
    start: Saddle,
    nodes: Nodes,
    tolerance: float,
    give_up: Callable[[State], bool] = lambda state: False,
) -> Saddle:
    """Go downhill from `start`. Columns that collapse are dropped, down to none."""
    if start.state.rank == 0:
        return Saddle(start.state, eq.loss_at_zero(alpha, system, nodes), 0.0, jumps=False)

    def alive(state: State) -> Array:
        turn, q = state.principal()
        large, columns = q > COLLAPSED * system.field_size**2, state.layout.basis @ turn
        kept = columns[:, large]
        return np.array(
            [x or not system.can_vanish(kept, columns[:, k]) for k, x in enumerate(large)]
        )

    problem = eq.inner_problem(system, start.state, nodes, DRIFT * tolerance)
    state, H_W, weak = start.state, start.H_W, start.weak
    seen: dict[bytes, Saddle] = {}
    patience = max(12, 2**19 // len(nodes.weights))  # many nodes are for polishing only

    def objective(x: Array) -> tuple[float, Array, bool]:
        nonlocal state, H_W
        state = state.unpack(x)
        own = reweighted(system, state, nodes, weak)
        state, hats, H_W = _best_W(alpha, system, state, own, problem, H_W, tolerance)
        loss = hats.potential
        seen[x.tobytes()] = Saddle(state, loss, eq.residual(system, state, hats), None, H_W, weak)
        stop = give_up(state) or not alive(state).all() or len(seen) > patience
        return loss, eq.gradient(system, state, hats), stop

    H = _first_H(system, state) if start.H is None else start.H
    size = 0.4 * np.sqrt(np.trace(state.q))
    c, a, U, s = (np.ones_like(x) for x in (state.c, state.a, state.U, state.s))
    cap = state.gather(size * system.c_unit * c, size * a, 0.5 * U, 0.5 * s)
    # On reweighted nodes Ψ is noisier than its gradient, and would turn good steps down.
    descended = integrated(objective) if weak else objective
    finest = tolerance / FLAT if weak and not start.learnt else tolerance
    x, H = bfgs(descended, state.pack(), H, cap, finest, iterations=40 + 4 * len(cap))
    end = replace(seen[x.tobytes()], H=H, learnt=bool(weak))
    end = replace(end, kinked=problem.kinked_share(), jumps=problem.jumps)
    if not alive(end.state).all():
        smaller = end.state.along(end.state.principal()[0], alive(end.state))
        rest = Saddle(smaller, weak=weak if smaller.rank else ())
        return descend(alpha, system, rest, nodes, tolerance, give_up)
    if weak:
        return replace(end, loss=eq.conjugates(alpha, system, end.state, nodes).potential)
    return end


def _first_H(system: System, state: State) -> Array:
    """The inverse Hessian of the ridge's side alone."""
    V = 1 / np.diag(state.W)
    c, a = V * system.c_unit**2 * np.ones_like(state.c), V[:, None] * np.ones_like(state.a)
    return np.diag(state.gather(c, a, V[:, None] / state.s**2, V / state.s**2))


def _best_W(
    alpha: float,
    system: System,
    state: State,
    nodes: Nodes,
    problem: InnerProblem,
    H: Array | None,
    tolerance: float,
) -> tuple[State, eq.Conjugates, Array | None]:
    """Maximise Ψ, which is concave in the V̂ that W sets, over W = C Cᵀ.

    C = diag(exp(w/2)) U with U unit lower triangular; the variables are w and U's free entries.
    """
    r, below = state.rank, state.layout.lower
    # If s is too large for any W the maximum is at W = 0; s then shrinks from any small W too.
    floor = np.log(0.02 * system.ridge / system.sigma**2)
    seen: dict[bytes, tuple[State, eq.Conjugates]] = {}

    def objective(w: Array) -> tuple[float, Array, bool]:
        scale, U = np.exp(w[:r, None] / 2), np.eye(r)
        U[below] = w[r:]
        C = scale * U
        here = replace(state, W=C @ C.T)
        hats = eq.conjugates(alpha, system, here, nodes, problem)
        seen[w.tobytes()] = here, hats
        dC = 2 * eq.gradient_W(here, hats) @ C
        grad = np.concatenate([0.5 * (dC * C).sum(1), (scale * dC)[below]])
        return -hats.potential / unit, -grad / unit, bool(w[:r].min() < floor)

    C = np.linalg.cholesky(state.W)
    w = np.maximum(2 * np.log(np.diag(C)), floor + 0.5)
    weight = np.exp(w) * state.s**2
    unit = weight.sum()  # keeps H meaningful while s changes by orders of magnitude
    w = np.concatenate([w, (C / np.diag(C)[:, None])[below]])
    if H is None:
        H = np.diag(np.concatenate([2 * unit / weight, np.ones(below.sum())]))
    w, H = bfgs(objective, w, H, np.ones(len(w)), 0.3 * tolerance, iterations=25)
    return *seen[w.tobytes()], H if w[:r].min() >= floor else None
