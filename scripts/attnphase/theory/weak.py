"""Quadrature for a weak overlap.

f jumps across surfaces in μ. A weak overlap moves only a few nodes across them, and those few then
decide whether it grows: on 2¹⁴ nodes the noise is several percent, enough to hold up a branch that
does not exist. So the overlap's part Δ of μ = … + C^½ (Δ + B ξ) leaves the nodes' μ in place, and
changes their weights:

    Δ + B ξ = R ζ        weight ∝ exp(½ ‖ζ‖² − ½ ‖ξ‖²)

Here ζ is the node, Δ is a η, C^−½ m or their sum, and R² is B², plus a aᵀ if θ is weak. The
equations are then smooth in the overlap, and at zero their slope is that of `stability.growth`.
"""

from dataclasses import replace

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State

WEAK = 1.0  # of `signals`. Near it the weights have become as noisy as the jumps.
SEED = 0.1


def signals(task: Task, state: State) -> dict[str, float]:
    """E Σ_l ‖B⁻¹ Δ_l‖² for each overlap that is free."""
    inverse, m, found = np.linalg.inv(state.B2(task)), task.correlate(state.m(task), -0.5), {}
    if state.layout.positional.any():
        found["m"] = float(np.trace(m @ inverse @ m.T))
    if state.layout.semantic.any():
        found["theta"] = task.L * float(np.trace(state.a.T @ inverse @ state.a))
    return found


def weak_overlaps(task: Task, state: State, bound: float = WEAK) -> tuple[str, ...]:
    return tuple(name for name, signal in signals(task, state).items() if signal < bound)


def nudged(task: Task, state: State) -> State:
    """With each overlap that has all but vanished raised to a signal of `SEED`, along itself."""
    scale = {k: max(1, (SEED / (x + 1e-300)) ** 0.5) for k, x in signals(task, state).items()}
    return replace(state, c=scale.get("m", 1) * state.c, a=scale.get("theta", 1) * state.a)


def reweighted(task: Task, state: State, nodes: Nodes, weak: tuple[str, ...]) -> Nodes:
    """The nodes for this state, with the overlaps named in `weak` carried by the weights."""
    if not weak:
        return nodes
    (n, L, _), k = nodes.xi.shape, state.rank
    zeta, B2 = nodes.xi[..., :k].reshape(n * L, k), state.B2(task)
    if "theta" in weak:
        field = zeta.dot(_power(B2 + state.a @ state.a.T, 0.5))
        field -= nodes.eta.reshape(n * L, -1).dot(state.a.T)
    else:
        field = zeta.dot(_power(B2, 0.5))
    if "m" in weak:
        field -= np.tile(task.correlate(state.m(task), -0.5), (n, 1))
    xi = field.dot(_power(B2, -0.5))
    exponent = (zeta * zeta - xi * xi).reshape(n, L * k) @ np.full(L * k, 0.5)
    weights = nodes.weights * np.exp(exponent - exponent.max())
    return replace(nodes, xi=xi.reshape(n, L, k), weights=weights / weights.sum())


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**power) @ vectors.T
