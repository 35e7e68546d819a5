"""How a student is trained."""

from collections.abc import Callable
from dataclasses import dataclass

from attnphase.model.arrays import Array, Tensor

# Called as training goes, with the indices of the cells, their times and their weights.
Watch = Callable[[Array, Tensor, Tensor], None]


@dataclass(frozen=True)
class Method:
    """An optimizer and its settings: `time` for flow, `step` and `steps` for gd and adam."""

    optimizer: str = "flow"
    time: float = 750.0
    step: float = 0.15
    steps: int = 5000
    trajectory: bool = False
