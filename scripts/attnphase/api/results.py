"""What the API returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from attnphase.api.work import working
from attnphase.errors import UNSETTLED, InputError
from attnphase.model.arrays import Array
from attnphase.model.data import Probes, Sentences
from attnphase.model.task import Task
from attnphase.pinned import pinned
from attnphase.thresholds.rows import Threshold

if TYPE_CHECKING:
    from attnphase.model import modules
    from attnphase.thresholds.landscape import Landscape


def _shown(result: object, row: dict[str, Any], *names: str) -> str:
    values = {name: row[name] for name in names if row.get(name) is not None}
    words = [f"{k}={x:.4g}" if isinstance(x, float) else f"{k}={x!r}" for k, x in values.items()]
    return f"{type(result).__name__}({', '.join(words)})"


@dataclass(frozen=True, repr=False)
class Result:
    """A fixed point. `row` has all the columns of its table, with None for an empty one."""

    status: str
    q: float | None
    m: float | None
    theta: float | None
    train_loss: float | None
    test_error: float | None
    row: dict[str, Any]

    def __repr__(self) -> str:
        names = ("alpha", "omega", "branch", "init", "status", "mechanism", "q", "m", "theta")
        return _shown(self, self.row, *names, "train_loss", "test_error")


class Data(NamedTuple):
    """Sentences x and labels y, each of shape (n, L, d), and the positions p, (L, d)."""

    x: Array
    y: Array
    p: Array


@dataclass(frozen=True, repr=False)
class Student(Result):
    """A trained student, with its weights Q of shape (d, R) and its teacher's, Q_star."""

    mechanism: str | None
    Q: Array
    Q_star: Array
    _task: Task
    _draw: Any  # gives its sentences again, so that a list of students holds no tokens
    _origin: tuple[int, ...]
    _settings: dict[str, Any]  # as they were given, for a run that follows it

    def __repr__(self) -> str:
        unsettled = self.status == "not_converged" and not self.row.get("settle")
        return super().__repr__() + (f"\n{UNSETTLED}" if unsettled else "")

    @property
    @pinned()
    def data(self) -> Data:
        """Its training set, as NumPy arrays in single precision."""
        drawn: Sentences = self._draw()
        if isinstance(drawn.tokens, Probes):
            raise InputError("lazy tokens are never formed. Train with sampling='dense' for data.")
        p = drawn.p.astype(np.float32)
        x = np.ascontiguousarray(drawn.tokens.swapaxes(0, 1) - p)
        return Data(x, self._task.T(drawn.u).transpose(2, 0, 1).astype(np.float32) @ x, p)

    @property
    def teacher(self) -> "modules.Teacher":
        """Its teacher, as a torch module from x to y."""
        import torch

        from attnphase.model.modules import Teacher

        task = self._task
        Q_star, A = (torch.tensor(x, dtype=torch.float32) for x in (self.Q_star, task.mixing))
        return Teacher(Q_star, A, task.omega, task.teacher, task.teacher_sharpness)

    @property
    def module(self) -> "modules.Student":
        """A new torch module with its weights."""
        import torch

        from attnphase.model import modules
        from attnphase.model.source import Source

        p = Source.of(self._task, len(self.Q), self.row["token_law"], self.row["seed"]).positions()
        Q, positions = (torch.tensor(x, dtype=torch.float32) for x in (self.Q, p))
        return modules.Student(Q, positions, self._task.student)


@dataclass(frozen=True, repr=False)
class Baseline:
    """The linear baseline f(x) = W x: its test error, and that with unlimited data."""

    test_error: float
    test_error_theory: float
    W: Array
    row: dict[str, Any]

    def __repr__(self) -> str:
        return _shown(self, self.row, "alpha", "omega", "test_error", "test_error_theory")


@dataclass(frozen=True, repr=False)
class Thresholds:
    """Each is a `Threshold`. The ends of the branches are located when they are first read."""

    alpha_c: Threshold
    alpha_l: Threshold
    _task: Task = field(default_factory=Task)
    _alpha_max: float = 20.0
    _cell: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def alpha_semantic_onset(self) -> Threshold:
        """Where the semantic branch appears."""
        return self._ends[0]

    @property
    def alpha_positional_end(self) -> Threshold:
        """Where the positional branch fades, folds or turns unstable; its `by` says which."""
        return self._ends[1]

    @cached_property
    def alpha_semantic_stable(self) -> Threshold:
        """Where the semantic branch turns from a saddle into a minimum."""
        from attnphase.thresholds.semantic_stable import semantic_stable

        with working("stability", self._cell):
            return semantic_stable(self._landscape())

    @cached_property
    def omega_limit(self) -> Threshold:
        """The ω past which attention never beats the baseline."""
        from dataclasses import replace

        from attnphase.thresholds.limit import omega_limit

        with working("limit", self._cell):
            return omega_limit(replace(self._task, ridge=Task.ridge))

    @cached_property
    def _ends(self) -> tuple[Threshold, Threshold]:
        from attnphase.thresholds.boundaries import positional_end, semantic_onset

        land = self._landscape()  # one for both, as in the workflow's cell
        with working("boundary", self._cell):
            return semantic_onset(land), positional_end(land)

    def _landscape(self) -> "Landscape":
        from attnphase.thresholds.landscape import Landscape

        return Landscape(self._task, self._alpha_max)

    def __repr__(self) -> str:
        return (
            f"Thresholds(alpha_c={self.alpha_c}, alpha_l={self.alpha_l}; on demand: "
            "alpha_semantic_onset, alpha_semantic_stable, alpha_positional_end, omega_limit)"
        )
