"""The kinds of cell."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from attnphase.catalog import costs
from attnphase.catalog.axes import affecting
from attnphase.catalog.axis import Part
from attnphase.catalog.tables import (
    Condition,
    always,
    bayes,
    dynamics,
    predicted_escapes,
    ridges,
    transitions,
)
from attnphase.extensive import limits as extensive


@dataclass(frozen=True)
class Kind:
    """`compute` names a function as `module:function`, so that a job loads its own kind alone.

    It takes the settings of some cells, and a backend if `on_device`, and yields each cell's index
    with its row. An experiment may have only some of the `axes`.
    """

    name: str
    compute: str
    axes: tuple[str, ...]
    seconds: costs.Seconds
    memory_mb: Callable[[costs.Values], int]
    start_up: float  # seconds
    wanted: Condition = always
    batches: bool = False  # whether `batch` applies: a long search outlasts its start-up by far
    on_device: bool = False
    narrow: Mapping[str, Callable[[Sequence[Any]], Sequence[Any]]] = field(default_factory=dict)
    keeps_files: bool = False  # beside its cells: `compute` then gets their paths last
    together: tuple[str, ...] = ()  # axes whose cells always share a job
    refusal: Callable[[costs.Values, float, float], str] | None = None  # given GB and threads

    def estimate(self, values: costs.Values) -> float:
        """The seconds of one job with these values, less its start-up."""
        return math.prod(map(len, values.values())) * self.seconds(
            values, len(values.get("omega", ())) > 1
        )


def shown(alphas: Sequence[float]) -> tuple[float, float]:
    """The stretch of α over which figures draw the theory."""
    return (alphas[0] / 4, 2 * alphas[0]) if len(alphas) == 1 else (min(alphas), max(alphas))


def octaves(alphas: Sequence[float]) -> list[float]:
    """The powers of two that begin the octaves of that stretch."""
    low, high = map(math.log2, shown(alphas))
    return [2.0**k for k in range(math.floor(low), math.ceil(high))]


def _bare(methods: Sequence[Any]) -> list[Any]:
    """Without what only a training cell records."""
    return [replace(m, trajectory=False, curvature=False) for m in methods]


TASK = affecting(Part.TEACHER, Part.STUDENT)
SAMPLE = ("alpha", *affecting(Part.SAMPLE))
OPTIMIZER = affecting(Part.OPTIMIZER)
DESCENT = (*TASK, "alpha", "dim", "method", "init_scale", "effort")
WIDE = ("alpha", "ridge", "teacher_width", "student_width", "tokens", "score_noise")
CURVED = ("transition", "comparison")  # the figures that draw the theory along α
NUMPY_START, SOLVER_START = 0.4, 0.6

_DECLARED = [
    Kind(
        "theory",
        "attnphase.jobs.theory:compute",
        (*TASK, "alpha", "branch"),
        costs.solving(0.4),
        costs.theory_mb,
        SOLVER_START,
        batches=True,
    ),
    Kind(
        "training",
        "attnphase.jobs.training:compute",
        (*TASK, *SAMPLE, *OPTIMIZER, "init"),
        costs.training,
        costs.sample_mb,
        NUMPY_START,
        batches=True,
        on_device=True,
    ),
    Kind(
        "baseline",
        "attnphase.jobs.baseline:compute",
        (*affecting(Part.TEACHER), *SAMPLE),
        costs.drawing,
        costs.sample_mb,
        NUMPY_START,
        batches=True,
    ),
    Kind(
        "threshold",
        "attnphase.jobs.paper:threshold",
        (*TASK, "alpha_max"),
        costs.solving(3),
        costs.theory_mb,
        SOLVER_START,
    ),
    Kind(
        "boundary",
        "attnphase.jobs.paper:boundary",
        (*TASK, "alpha_max"),
        costs.solving(3),
        costs.theory_mb,
        SOLVER_START,
        wanted=lambda config: config["boundaries"],
    ),
    Kind(
        "stability",
        "attnphase.jobs.paper:stability",
        (*TASK, "alpha_max"),
        costs.solving(2),
        costs.theory_mb,
        SOLVER_START,
        wanted=lambda config: config["boundaries"],
    ),
    Kind(
        "limit",
        "attnphase.jobs.paper:limit",
        # It searches over ω, with unlimited data, against which the ridge has no weight.
        affecting(Part.TEACHER, Part.STUDENT, but=("omega", "ridge")),
        costs.solving(2),
        costs.theory_mb,
        SOLVER_START,
        wanted=lambda config: config["boundaries"],
    ),
    Kind(
        "transition",
        "attnphase.jobs.along:transition",
        (*TASK, "alpha_max"),
        costs.solving(3),
        costs.theory_mb,
        SOLVER_START,
        wanted=transitions,
    ),
    Kind(
        "curve",
        "attnphase.jobs.along:curve",
        (*TASK, "alpha"),
        costs.solving(3),
        costs.theory_mb,
        SOLVER_START,
        wanted=lambda config: bool({"all", *CURVED} & set(config["figures"])),
        narrow={"alpha": octaves},
        together=("alpha",),
    ),
    Kind(
        "tuning",
        "attnphase.jobs.along:tuning",
        (*TASK, "alpha"),
        costs.solving(0.9),
        costs.theory_mb,
        SOLVER_START,
        wanted=ridges,
        together=("alpha",),
    ),
    Kind(
        "picture",
        "attnphase.jobs.picture:compute",
        (*TASK, *SAMPLE, *OPTIMIZER),
        costs.picture,
        costs.sample_mb,
        NUMPY_START,
        wanted=lambda config: config["pictures"],
        narrow={"seed": lambda seeds: seeds[:1], "method": _bare},
    ),
    Kind(
        "dynamics",
        "attnphase.jobs.dynamics:curves",
        (*DESCENT, "init"),
        costs.descent,
        costs.descent_mb,
        SOLVER_START,
        wanted=dynamics,
        narrow={"method": _bare},
        together=("dim",),
    ),
    Kind(
        "escape",
        "attnphase.jobs.dynamics:escapes",
        DESCENT,
        costs.descent,
        costs.descent_mb,
        SOLVER_START,
        wanted=predicted_escapes,
        narrow={"method": _bare},
    ),
    Kind(
        "bayes",
        "attnphase.jobs.bayes:compute",
        (*affecting(Part.TEACHER), "effort"),
        costs.bayes,
        costs.descent_mb,
        SOLVER_START,
        wanted=bayes,
    ),
    Kind(
        "extensive_theory",
        "attnphase.jobs.extensive_theory:fixed_points",
        WIDE,
        lambda values, shared: 0.3,
        costs.theory_mb,
        SOLVER_START,
        batches=True,
    ),
    Kind(
        "extensive_training",
        "attnphase.jobs.extensive:compute",
        (*WIDE, "dim", "seed", *OPTIMIZER),
        extensive.seconds,
        lambda values: costs.PYTHON_MB + math.ceil(costs.cell_bytes(values) / 1e6),
        NUMPY_START,
        batches=True,
        on_device=True,
        refusal=extensive.refusal,
    ),
    Kind(
        "extensive_bayes",
        "attnphase.jobs.extensive_theory:optima",
        ("alpha", "teacher_width", "tokens", "score_noise"),
        lambda values, shared: 0.1,
        costs.theory_mb,
        SOLVER_START,
        wanted=lambda config: bayes(config) or 0 in config["score_noise"],
        together=("alpha",),
    ),
    Kind(
        "histogram",
        "attnphase.jobs.histogram:compute",
        ("solution", "samples", "epochs", "unfreeze_epochs", "seed"),
        costs.histogram,
        lambda values: costs.TORCH_MB,
        costs.TORCH_START,
        batches=True,
        on_device=True,
        keeps_files=True,
    ),
]
KINDS = {kind.name: kind for kind in _DECLARED}
