"""The branches: which overlaps each holds at zero, where to start it, and when it is lost."""

from dataclasses import replace

import numpy as np

from attnphase.model.positions import START_M, positional_patterns
from attnphase.model.task import Task
from attnphase.theory.state import State

# The overlaps that are not zero on each branch.
OVERLAPS = {"positional": ("m",), "semantic": ("theta",), "neither": (), "mixed": ("m", "theta")}
FAINT = 0.05  # an overlap whose cosine is below this is zero
WEAK = 0.3  # below this, the noise of finite nodes can hold up an overlap that should vanish
# Starts lie near the fixed points of the paper's task. Each further column is smaller than the one
# before, since two equal columns would stay equal.
START_A = 0.8  # in units of σ
START_S, START_S_BARE = 0.1, 0.2  # beside an overlap, and in a column with none
START_V_HAT = 0.03  # in units of α σ²
NEXT_C, NEXT_S = 0.7, 0.9


def starts(alpha: float, task: Task, branch: str) -> list[State]:
    """Informed starts: each way to share the columns, with each positional pattern."""
    r, r_star, L = task.student_rank, task.teacher_rank, task.L
    shares = {"semantic": [min(r, r_star)], "mixed": range(1, max(1, min(r - 1, r_star)) + 1)}
    has_m = "m" in OVERLAPS[branch]
    patterns = positional_patterns(L) if has_m else positional_patterns(L)[:1]
    column = np.arange(r)
    states = []
    for taken in shares.get(branch, [0]):
        first = min(taken, r - 1)  # at rank one, `mixed` has both overlaps in its only column
        semantic, positional = column < taken, has_m & (column >= first) & (column < first + L - 1)
        for pattern in patterns:
            frame = np.linalg.qr(np.column_stack([pattern, np.eye(L - 1)]))[0]
            c = np.zeros((L - 1, r))
            count = positional.sum()
            size = START_M * np.sqrt(L - 1) / task.position_strength
            c[:, positional] = size * frame[:, :count] * NEXT_C ** np.arange(count)
            a = np.where(semantic, START_A * task.sigma, 0.0)
            s = np.where(semantic | positional, START_S, START_S_BARE)
            s = s * min(1.0, np.sqrt(alpha)) * NEXT_S**column
            W = np.eye(r) * (task.ridge / task.sigma**2 + START_V_HAT * alpha * task.sigma**2)
            states.append(State(c, a, s, W, semantic, positional))
    return states


def below(cutoff: float, task: Task, state: State, branch: str) -> list[str]:
    """The branch's overlaps whose cosine is under `cutoff` in every column."""
    gain = max(1, task.position_strength)  # strong positions make a large m of a small cosine
    parts = {"m": gain * task.sigma * np.linalg.norm(state.c, axis=0), "theta": np.abs(state.a)}
    # Against at most the teacher's norm: a nearly diagonal A blows up q, but not the overlaps.
    size = np.minimum(np.sqrt(np.diag(state.q(task))), task.sigma)
    return [name for name in OVERLAPS[branch] if (parts[name] <= cutoff * size).all()]


def without(names: list[str], state: State) -> State:
    """The state with these overlaps held at zero."""
    if "theta" in names:
        state = replace(state, a=np.zeros_like(state.a), semantic=np.zeros_like(state.semantic))
    if "m" in names:
        none = np.zeros_like(state.positional)
        W = np.diag(np.diag(state.W))  # only positions couple the columns
        state = replace(state, c=np.zeros_like(state.c), W=W, positional=none)
    return state


def default_branches(task: Task) -> tuple[str, ...]:
    """The branches that compete for the global minimum; `mixed` only with columns to share."""
    return tuple(name for name in OVERLAPS if name != "mixed" or task.student_rank > 1)
