"""What the theory of descent covers. A config is checked against this before any job."""

from typing import Any

from attnphase.optimizers.flow import Flow
from attnphase.optimizers.gd import GD
from attnphase.optimizers.online import Online
from attnphase.optimizers.sgd import SGD
from attnphase.training.optimizer import Optimizer

MOST_GRADIENTS = 600  # of one path. Its cost grows as their cube.
LONGEST = 10_000  # time, which takes that many gradients even where the risk is soft
MOST_NOISY = 20_000  # steps of sgd


def span(optimizer: Any) -> tuple[float, float]:
    """The time of flow, gd or sgd, and its step η."""
    if isinstance(optimizer, Flow):
        return optimizer.time, 0.0
    return optimizer.step * optimizer.steps, optimizer.step


def left_out(optimizer: Optimizer) -> str:
    is_covered = isinstance(optimizer, Flow | GD | SGD | Online)
    return "" if is_covered else "the theory of descent covers flow, gd, sgd and online"


def too_long(optimizer: Optimizer) -> str:
    """Why it has too many steps, and what to do instead; or nothing."""
    instead = "theory.csv has the end of a long run"
    if isinstance(optimizer, SGD) and optimizer.steps > MOST_NOISY:
        mend = "Take fewer, or use flow, which is sgd without its noise"
        return f"sgd_steps = {optimizer.steps:,} is over the limit of {MOST_NOISY:,}. {mend}"
    if isinstance(optimizer, GD | SGD) and optimizer.steps < MOST_GRADIENTS:
        return ""
    if isinstance(optimizer, Flow | GD | SGD) and (time := span(optimizer)[0]) > LONGEST:
        name = "time" if isinstance(optimizer, Flow) else "its step × steps"
        return f"{name} = {time:,g} is over the limit of {LONGEST:,}. Shorten it; {instead}"
    return ""
