"""Whether several heads stay as they are, or turn from working apart to sharing, or back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from attnphase.family.heads import by_head
from attnphase.theory.nodes import Nodes
from attnphase.theory.saddle import Saddle, descend
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System

ANGLE = 0.1  # well above what the noise of the nodes can turn them by
GONE = 2  # the factor past which the descent need not go on


def of_heads(state: State, heads: int) -> Mapping[str, float]:
    """What each head carries, and how far they have split the work."""
    basis = state.layout.basis
    return cast(
        Mapping[str, float],
        by_head(state.geometry.sigma * basis @ state.a, state.m @ basis.T, heads),
    )


def split_growth(alpha: float, system: System, heads: int, state: State, nodes: Nodes) -> float:
    """Turn the first two heads into each other, and descend with every overlap free.

    This is the angle that they then have from the fixed point, over that of the turn.
    """
    turn = np.eye(heads)
    turn[:2, :2] = [[np.cos(ANGLE), -np.sin(ANGLE)], [np.sin(ANGLE), np.cos(ANGLE)]]
    old = state.layout
    basis = np.kron(turn, np.eye(system.R // heads)) @ old.basis
    free = np.ones_like(old.free_a), np.ones_like(old.free_c), np.zeros_like(old.sectors)
    start = replace(state, layout=Layout(basis, *free, sheared=True))

    def split(other: State) -> float:
        return of_heads(other, heads).get("split", np.nan)

    def factor(other: State) -> float:
        first = max(abs(split(start) - split(state)), ANGLE**2)
        return float(np.sqrt(abs(split(other) - split(state)) / first))

    end = descend(alpha, system, Saddle(start), nodes, 1e-4, give_up=lambda x: factor(x) > GONE)
    return factor(end.state)
