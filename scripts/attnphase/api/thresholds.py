"""A model's thresholds, of which most are located only when they are read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attnphase.api.work import working
from attnphase.model.base import Task
from attnphase.model.description import boundary, describe
from attnphase.model.memory import redone_on_mismatch
from attnphase.models.attention.model import RIDGE, Family
from attnphase.theory.thresholds.threshold import UNSUPPORTED, Threshold

if TYPE_CHECKING:
    from attnphase.theory.thresholds.changes import Transition


@dataclass(frozen=True, repr=False)
class Thresholds:
    """Each is a `Threshold`, and `unsupported` if the model does not declare what it needs.

    A named branch has `alpha_NAME_onset`, `alpha_NAME_stable` and `alpha_NAME_end`. The end's `by`
    says whether it fades, folds or turns unstable.
    """

    alpha_c: Threshold
    alpha_l: Threshold
    _task: Task = field(default_factory=lambda: Task(Family(), RIDGE))
    _alpha_max: float = field(default=20.0, compare=False)
    _effort: int = field(default=1, compare=False)

    @classmethod
    def of(cls, task: Task, alpha_max: float, effort: int) -> "Thresholds":
        from attnphase.theory.thresholds import locate  # it loads LLVM

        with working("threshold"):
            found = locate.alpha_c_and_l(locate.Range(task, alpha_max, effort))
        return cls(*found, task, alpha_max, effort)

    @cached_property
    def transitions(self) -> list["Transition"]:
        """Each change of the global minimum: its `alpha`, `branch_below` and `branch_above`."""
        from attnphase.theory.thresholds import locate

        with working("transition"):
            return locate.transitions(locate.Range(self._task, self._alpha_max, self._effort))

    @cached_property
    @redone_on_mismatch
    def omega_limit(self) -> Threshold:
        """The ω past which attention never beats the baseline."""
        from attnphase.models.attention.theory.limit import omega_limit

        with working("limit"):
            has_omega = describe(self._task.model).control == "omega"
            return (
                omega_limit(self._task.model, self._task.norm, self._effort)
                if has_omega
                else UNSUPPORTED
            )

    def __getattr__(self, name: str) -> Any:
        if not (name.startswith("alpha_") and boundary(name)[1] in ("onset", "stable", "end")):
            raise AttributeError(f"Thresholds has no attribute {name!r}")
        from attnphase.theory.thresholds import locate

        with working("boundary"):
            vars(self)[name] = locate.boundary(
                locate.Range(self._task, self._alpha_max, self._effort), name
            )
        return vars(self)[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *describe(self._task.model).boundaries]

    def __repr__(self) -> str:
        model = describe(self._task.model)
        shown = [f"alpha_c={self.alpha_c}", *[f"alpha_l={self.alpha_l}"] * bool(model.baseline)]
        shown += [] if model.order_parameter else [f"transitions={self.transitions}"]
        later = ", ".join([*model.boundaries, *[f"{model.control}_limit"] * bool(model.control)])
        return f"Thresholds({', '.join(shown)}{'; on demand: ' * bool(later)}{later})"
