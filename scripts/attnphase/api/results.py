"""What the API returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from attnphase.api.work import working
from attnphase.errors import UNSETTLED, InputError
from attnphase.family.model import RIDGE, Family
from attnphase.model.arrays import Array
from attnphase.model.estimate import is_precise
from attnphase.model.summary import OVERLAP
from attnphase.pinned import pinned
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold
from attnphase.training.backend import Backend
from attnphase.training.sample import Task
from attnphase.training.tokens import DenseTokens

if TYPE_CHECKING:
    from attnphase.family import modules
    from attnphase.theory.diagram import Diagram
    from attnphase.thresholds.changes import Transition


def _shown(result: object, row: dict[str, Any], *names: str) -> str:
    values = {name: row[name] for name in names if row.get(name) is not None}
    words = [f"{k}={x:.4g}" if isinstance(x, float) else f"{k}={x!r}" for k, x in values.items()]
    return f"{type(result).__name__}({', '.join(words)})"


@dataclass(frozen=True, repr=False)
class Result:
    """A fixed point. `row` has all the columns of its table, with None for an empty one.

    q, m and θ are the family's, and None for another model.
    """

    status: str
    q: float | None
    m: float | None
    theta: float | None
    train_loss: float | None
    test_error: float | None
    row: dict[str, Any]

    def __repr__(self) -> str:
        names = ("alpha", "omega", "branch", "init", "status", "mechanism", "q", "m", "theta")
        own = [x for x in self.row if x.startswith(OVERLAP) and not x.endswith("_err")]
        return _shown(self, self.row, *names, *own, "train_loss", "test_error")


class Data(NamedTuple):
    """Sentences x and labels y, each of shape (n, L, d), and the positions p, (L, d).

    Another model has the labels that it draws, and p = 0.
    """

    x: Array
    y: Array
    p: Array


@dataclass(frozen=True, repr=False)
class Student(Result):
    """A trained student, with its weights Q of shape (d, R) and its teacher's, Q_star.

    For another model than the family, Q_star has √d times each direction as a column.
    """

    mechanism: str | None
    Q: Array
    Q_star: Array
    _model: Family | None
    _draw: Any  # gives its sentences again, so that a list of students holds no tokens
    _origin: tuple[int, ...]
    _settings: dict[str, Any]  # as they were given, for a run that follows it

    def __repr__(self) -> str:
        unsettled = self.status == "not_converged" and not self.row.get("settle")
        if unsettled and not is_precise(self.test_error, self.row["test_error_err"]):
            return f"{super().__repr__()}\nIts test error is ± {self.row['test_error_err']:.2g}."
        vanished = "\nIts weights have vanished." if self.row.get("vanished") else ""
        return super().__repr__() + (f"\n{UNSETTLED}" if unsettled else vanished)

    @property
    @pinned()
    def data(self) -> Data:
        """Its training set, as NumPy arrays in single precision."""
        if self.row["sampling"] == "lazy":
            raise InputError("lazy tokens are never formed. Train with sampling='dense' for data.")
        sample = self._draw()
        tokens: DenseTokens = sample.tokens_on(Backend())
        seen, y = (
            tokens.X.reshape(sample.L, sample.n, -1).swapaxes(0, 1),
            sample.labels(sample.model),
        )
        if self._model is None:
            return Data(np.ascontiguousarray(seen), y, np.zeros_like(seen[0]))
        p = sample.data.p.astype(np.float32)
        x = np.ascontiguousarray(seen - p)
        return Data(x, y.astype(np.float32) @ x, p)

    @property
    def _family(self) -> Family:
        if self._model is None:
            raise InputError("only the attention family has torch modules. Use Q, Q_star and data.")
        return self._model

    @property
    def teacher(self) -> "modules.Teacher":
        """Its teacher, as a torch module from x to y, without any `score_noise`."""
        import torch

        from attnphase.family.modules import Teacher

        task = self._family
        Q_star, A = (torch.tensor(x, dtype=torch.float32) for x in (self.Q_star, task.mixing))
        return Teacher(Q_star, A, task.omega, task.teacher, task.teacher_sharpness)

    @property
    def module(self) -> "modules.Student":
        """A new torch module with its weights."""
        import torch

        from attnphase.family import modules
        from attnphase.family.source import Source

        p = Source.of(
            self._family, len(self.Q), self.row["token_law"], self.row["seed"]
        ).positions()
        Q, positions = (torch.tensor(x, dtype=torch.float32) for x in (self.Q, p))
        return modules.Student(Q, positions, self._family.student)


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
    """Each is a `Threshold`. All but α_c and α_l are located when they are first read.

    Another model than the family has only its `transitions`. Its α_c is the last of them.
    """

    alpha_c: Threshold
    alpha_l: Threshold
    _task: Task = field(default_factory=lambda: Task(Family(), RIDGE))
    _cell: dict[str, Any] = field(default_factory=lambda: {"alpha_max": 20.0}, compare=False)
    _known: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, task: Task, cell: dict[str, Any]) -> "Thresholds":
        from attnphase.family.thresholds.critical import alpha_c_and_l

        found = cls(UNSUPPORTED, UNSUPPORTED, task, cell)
        if isinstance(task.model, Family):
            with working("threshold", cell):
                return cls(*alpha_c_and_l(*found._asked()), task, cell)
        last = found.transitions[-1].alpha if found.transitions else Threshold("beyond_range")
        return replace(found, alpha_c=last)

    @property
    def transitions(self) -> list["Transition"]:
        """Each change of the global minimum: its `alpha`, `branch_below` and `branch_above`."""
        from attnphase.thresholds.changes import transitions

        return list(self._located("transition", lambda: list(transitions(*self._asked()))))

    @property
    def alpha_semantic_onset(self) -> Threshold:
        """Where the semantic branch appears."""
        from attnphase.family.thresholds.boundaries import semantic_onset

        return self._of_family("onset", "boundary", semantic_onset)

    @property
    def alpha_positional_end(self) -> Threshold:
        """Where the positional branch fades, folds or turns unstable; its `by` says which."""
        from attnphase.family.thresholds.boundaries import positional_end

        return self._of_family("end", "boundary", positional_end)

    @property
    def alpha_semantic_stable(self) -> Threshold:
        """Where the semantic branch turns from a saddle into a minimum."""
        from attnphase.family.thresholds.boundaries import semantic_stable

        return self._of_family("stable", "stability", semantic_stable)

    @property
    def omega_limit(self) -> Threshold:
        """The ω past which attention never beats the baseline."""
        from attnphase.family.thresholds.limit import omega_limit

        return self._of_family("limit", "limit", lambda *_: omega_limit(self._task.model))

    def _of_family(
        self, name: str, kind: str, search: Callable[["Diagram", float], Threshold]
    ) -> Any:
        if not isinstance(self._task.model, Family):
            return UNSUPPORTED
        return self._located(kind, lambda: search(*self._asked()), name)

    def _located(self, kind: str, search: Callable[[], Any], name: str = "") -> Any:
        if name not in self._known:
            with working(kind, self._cell):
                self._known[name] = search()
        return self._known[name]

    def _asked(self) -> tuple["Diagram", float]:
        from attnphase.family.theory.system import diagram_of
        from attnphase.theory.diagram import LOWEST

        return diagram_of(*self._task, LOWEST, self._cell["alpha_max"]), self._cell["alpha_max"]

    def __repr__(self) -> str:
        if not isinstance(self._task.model, Family):
            return f"Thresholds(alpha_c={self.alpha_c}, transitions={self.transitions})"
        return (
            f"Thresholds(alpha_c={self.alpha_c}, alpha_l={self.alpha_l}; on demand: "
            "alpha_semantic_onset, alpha_semantic_stable, alpha_positional_end, omega_limit)"
        )
