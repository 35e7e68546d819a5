"""Whether several heads stay as they are, or turn from working apart to sharing, or back."""

from dataclasses import replace

import numpy as np

from attnphase.model.heads import by_head
from attnphase.model.task import Task
from attnphase.theory.nodes import Nodes
from attnphase.theory.saddle import Saddle, descend
from attnphase.theory.state import Layout, State

ANGLE = 0.1  # well above what the noise of the nodes can turn them by
GONE = 2  # the factor past which the descent need not go on


def split_growth(alpha: float, task: Task, state: State, nodes: Nodes) -> float:
    """Turn the first two heads into each other, and descend with every overlap free.

    This is the angle that they then have from the fixed point, over that of the turn.
    """
    turn = np.eye(task.heads)
    turn[:2, :2] = [[np.cos(ANGLE), -np.sin(ANGLE)], [np.sin(ANGLE), np.cos(ANGLE)]]
    old = state.layout
    basis = np.kron(turn, np.eye(task.R // task.heads)) @ old.basis
    free = np.ones_like(old.semantic), np.ones_like(old.positional), np.zeros_like(old.sectors)
    start = replace(state, layout=Layout(basis, *free, sheared=True))

    def split(other: State) -> float:
        return by_head(*other.in_columns(task), task.heads).get("split", np.nan)

    def factor(other: State) -> float:
        first = max(abs(split(start) - split(state)), ANGLE**2)
        return float(np.sqrt(abs(split(other) - split(state)) / first))

    end = descend(alpha, task, Saddle(start), nodes, 1e-4, give_up=lambda x: factor(x) > GONE)
    return factor(end.state)
