"""Quadrature for a weak overlap.

f jumps across surfaces in μ. A weak overlap moves only a few nodes across them, and those few then
decide whether it grows: on 2¹⁴ nodes the noise is several percent, enough to hold up a branch that
does not exist. So the overlap's part Δ of μ = … + C^½ (Δ + B ξ) leaves the nodes' μ in place, and
changes their weights:

    Δ + B ξ = R ζ        weight ∝ exp(½ ‖ζ‖² − ½ ‖ξ‖²)

Here ζ is the node. With a and m for the weak parts, Δ = a η + C^−½ m and R² is B² plus
the spread of a η. The equations are then smooth in the overlap, and at zero their slope is that of
`stability.growth`.
"""

from dataclasses import replace

import numpy as np

from attnphase.model.fresh import power
from attnphase.theory.nodes import Nodes
from attnphase.theory.state import State
from attnphase.theory.system import System

WEAK = 1.0  # of `signals`. Near it the weights have become as noisy as the jumps.
SEED = 0.1


def signals(system: System, state: State) -> dict[str, float]:
    """E Σ_l ‖B⁻¹ Δ_l‖², for each overlap that is free."""
    inverse, tokens, found = np.linalg.inv(state.B2), system.geometry, {}
    for name, (a, c) in system.overlaps(state).items():
        m = tokens.correlate(tokens.P @ c, -0.5)
        found[name] = float(np.trace(inverse @ (system.L * system.spread(a) + m.T @ m)))
    return found


def weak_overlaps(system: System, state: State, bound: float = WEAK) -> tuple[str, ...]:
    return tuple(name for name, signal in signals(system, state).items() if signal < bound)


def nudged(system: System, state: State) -> State:
    """With each overlap that has all but vanished raised to a signal of `SEED`, along itself."""
    for name in system.overlaps(state):
        if (signal := signals(system, state).get(name, SEED)) < SEED:
            part, more = system.overlaps(state)[name], (SEED / (signal + 1e-300)) ** 0.5 - 1
            state = replace(state, c=state.c + more * part.c, a=state.a + more * part.a)
    return state


def reweighted(system: System, state: State, nodes: Nodes, weak: tuple[str, ...]) -> Nodes:
    """The nodes for this state, with the overlaps named in `weak` carried by the weights."""
    if not weak:
        return nodes
    (n, L, _), k = nodes.xi.shape, state.rank
    zeta, B2, strong = nodes.xi[..., :k].reshape(n * L, k), state.B2, state
    for name in weak:  # one after the other, since two may share entries
        if part := system.overlaps(strong).get(name):
            strong = replace(strong, c=strong.c - part.c, a=strong.a - part.a)
    a, m = state.a - strong.a, state.m - strong.m
    field = zeta.dot(power(B2 + system.spread(a), 0.5))
    if a.any():
        field -= nodes.eta.reshape(n * L, -1).dot(a.T)
    if m.any():
        field -= np.tile(system.geometry.correlate(m, -0.5), (n, 1))
    xi = field.dot(power(B2, -0.5))
    exponent = (zeta * zeta - xi * xi).reshape(n, L * k) @ np.full(L * k, 0.5)
    weights = nodes.weights * np.exp(exponent - exponent.max())
    return replace(nodes, xi=xi.reshape(n, L, k), weights=weights / weights.sum())
