"""A point or a student on another task: tested there, or as the start of descent."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from attnphase.api.points import following, frame_of_cells, one_cell
from attnphase.api.results import Result
from attnphase.api.work import working
from attnphase.dynamics.curve import curve
from attnphase.errors import InputError
from attnphase.model.arguments import scalars_of
from attnphase.model.arrays import Array, power
from attnphase.model.base import RANDOM, Model, has
from attnphase.model.coordinates import moments
from attnphase.model.memory import redone_on_mismatch
from attnphase.model.shift import check_shift, evaluated
from attnphase.results.tables.dynamics import curves
from attnphase.study.jobs.settings import model_of, shifted, task_of
from attnphase.theory.system import Start, system_of

if TYPE_CHECKING:
    import pandas as pd


def evaluate(earlier: Result, fields: Mapping[str, Any]) -> dict[str, float]:
    solution = _solution(earlier)
    config = one_cell("theory", earlier._settings | {"test_parameters": fields}).config
    if any(len(values) > 1 for values in config["test_parameters"].values()):
        raise InputError("evaluate takes one value for each field. Call it once for each.")
    changes = {name: x for name, (x,) in config["test_parameters"].items()}
    with working("theory"):
        return evaluated(model_of(earlier._cell), shifted(earlier._cell, changes), solution)


@redone_on_mismatch
def descent(earlier: Result, settings: Mapping[str, Any]) -> "pd.DataFrame":
    """dynamics.csv, on new sentences of the same teacher."""
    given = following(earlier, settings) | {"init": RANDOM}
    config, cell, own = one_cell("dynamics", {"alpha": earlier.row["alpha"]} | given)
    task, trained = task_of(own), model_of(earlier._cell)
    check_shift(trained, task.model)
    with working("dynamics"):
        start = _start(earlier, trained)
        how = cell["method"].optimizer, False, cell["effort"]
        row = curve(system_of(*task), cell["alpha"], [start], *how)
    return curves(frame_of_cells((cell | {"init": "given"}, row)), config.description)


def _start(earlier: Result, model: Model) -> Start:
    solution = {k: np.array(x) for k, x in _solution(earlier).items() if k != "replicas"}
    scalars = solution["arguments"][: len(scalars_of(model))].tolist()
    start = Start(solution["a"], power(solution["B2"], 0.5) / model.sigma, scalars)
    if len(v := moments(model).v) == 1:
        return start._replace(noise=start.noise / v[0] ** 0.5)
    if "V_hat" not in solution or earlier._cell["l1_penalty"] or has(model, "penalty"):
        raise InputError(
            "with a spectrum, descent starts only from a solved point whose penalty is a ridge."
        )
    return start._replace(minimum=partial(_minimum, solution, model.sigma))


def _minimum(solution: Mapping[str, Array], sigma: float, v: Array) -> tuple[Array, Array]:
    """√v w = v (Λ + σ² v V̂)⁻¹ (â e + σ q̂^½ ζ)."""
    gain = v * np.linalg.pinv(solution["Lambda"] + sigma**2 * v * solution["V_hat"])
    return gain @ solution["a_hat"], sigma * gain @ power(solution["q_hat"], 0.5)


def _solution(earlier: Result) -> Mapping[str, Any]:
    if earlier._solution is None:
        raise InputError(f"it has no weights to go on from: its status is {earlier.status}.")
    return earlier._solution
