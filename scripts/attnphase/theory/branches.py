"""The branches: which overlaps each holds at zero, where to start it, and when it is lost."""

import numpy as np

from attnphase.model.attention import positional_patterns
from attnphase.model.task import Task
from attnphase.theory.state import State

# The overlaps that are not zero on each branch.
OVERLAPS = {"positional": ("m",), "semantic": ("theta",), "neither": (), "mixed": ("m", "theta")}
FAINT = 0.05  # an overlap whose cosine is below this is zero
WEAK = 0.3  # below this, the noise of finite nodes can hold up an overlap that should vanish


def starts(alpha: float, task: Task, branch: str) -> list[State]:
    """Informed starts: each way to share the columns, with each positional pattern."""
    r, r_star, L = task.student_rank, task.teacher_rank, task.L
    shares = {"semantic": [min(r, r_star)], "mixed": range(1, max(1, min(r - 1, r_star)) + 1)}
    has_m = "m" in OVERLAPS[branch]
    column = np.arange(r)
    states = []
    for taken in shares.get(branch, [0]):
        first = min(taken, r - 1)  # at rank one, `mixed` has both overlaps in its only column
        semantic, positional = column < taken, has_m & (column >= first) & (column < first + L - 1)
        for pattern in positional_patterns(L)[: None if has_m else 1]:
            frame = np.linalg.qr(np.column_stack([pattern, np.eye(L - 1)]))[0]
            c = np.zeros((L - 1, r))
            count = positional.sum()
            c[:, positional] = 0.25 * np.sqrt(L - 1) * frame[:, :count] * 0.7 ** np.arange(count)
            s = np.where(semantic | positional, 0.1, 0.2) * min(1.0, np.sqrt(alpha)) * 0.9**column
            W = np.eye(r) * (task.ridge / task.sigma**2 + 0.03 * alpha * task.sigma**2)
            states.append(State(c, 0.8 * task.sigma * semantic, s, W, semantic, positional))
    return states


def below(cutoff: float, task: Task, state: State, branch: str) -> list[str]:
    """The branch's overlaps whose cosine is under `cutoff` in every column."""
    parts = {"m": task.sigma * np.linalg.norm(state.c, axis=0), "theta": np.abs(state.a)}
    # Against at most the teacher's norm: a nearly diagonal A blows up q, but not the overlaps.
    size = np.minimum(np.sqrt(np.diag(state.q(task))), task.sigma)
    return [name for name in OVERLAPS[branch] if (parts[name] <= cutoff * size).all()]


def without(names: list[str], state: State) -> State:
    """The state with these overlaps held at zero."""
    m, theta = "m" not in names, "theta" not in names
    masks = state.semantic & theta, state.positional & m
    return State(state.c * m, state.a * theta, state.s, state.W * (m or np.eye(state.rank)), *masks)


def default_branches(task: Task) -> tuple[str, ...]:
    """The branches that compete for the global minimum; `mixed` only with columns to share."""
    return tuple(name for name in OVERLAPS if name != "mixed" or task.student_rank > 1)
