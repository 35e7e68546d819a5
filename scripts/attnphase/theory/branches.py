"""The branches: which overlaps each holds at zero, which a task has, and when one is lost."""

from dataclasses import replace

import numpy as np

from attnphase.model.heads import APART, by_head
from attnphase.model.task import Task
from attnphase.theory.state import State

# The overlaps that are not zero on each branch. In `shared` every head carries both.
OVERLAPS = {
    "positional": ("m",),
    "semantic": ("theta",),
    "neither": (),
    "mixed": ("m", "theta"),
    "shared": ("m", "theta"),
}
MAX_COLUMNS = 4  # of Q. The cost of a node grows as their cube, and Sobol points lose their edge.
FAINT = 0.05  # an overlap whose cosine is below this is zero


def is_supported(task: Task) -> bool:
    return task.R <= MAX_COLUMNS


def default_branches(rank: int, heads: int) -> tuple[str, ...]:
    """The branches that compete for the global minimum: both overlaps need columns to share."""
    wanted = {"mixed": rank * heads > 1, "shared": heads > 1}
    return tuple(name for name in OVERLAPS if wanted.get(name, True))


def position_gain(task: Task) -> float:
    """Strong positions make a large m of a small cosine."""
    return max(1.0, task.position_strength * task.teacher_scale)


def below(cutoff: float, task: Task, state: State, branch: str) -> list[str]:
    """The branch's overlaps whose cosine is under `cutoff` in every column."""
    m = position_gain(task) * task.sigma * np.linalg.norm(state.c, axis=0)
    parts = {"m": m, "theta": np.linalg.norm(state.a, axis=1)}
    q = np.diag(state.q(task))
    if state.layout.sheared:  # such as the small difference of query and key, beside their sum
        q = (state.layout.coupled * q).max(1, initial=0)
    # Against at most the teacher's norm: a nearly diagonal A blows up q, but not the overlaps.
    size = np.minimum(np.sqrt(q), task.sigma * task.teacher_scale)
    return [name for name in OVERLAPS[branch] if (parts[name] <= cutoff * size).all()]


def has_left(task: Task, state: State, branch: str) -> bool:
    """Whether a descent has lost an overlap, or heads that were to share have gone apart."""
    if below(FAINT, task, state, branch):
        return True
    return branch == "shared" and by_head(*state.in_columns(task), task.heads)["split"] > APART


def without(names: list[str], state: State) -> State:
    """The state with these overlaps held at zero."""
    free = state.layout
    if "theta" in names:
        free = replace(free, semantic=np.zeros_like(free.semantic))
    if "m" in names:
        # In one tied head only positions couple the columns.
        sectors = free.sectors if free.sheared else np.arange(state.rank)
        free = replace(free, positional=np.zeros_like(free.positional), sectors=sectors)
    c, a, W = state.c * free.positional, state.a * free.semantic, state.W * free.coupled
    return replace(state, c=c, a=a, W=W, layout=free)
