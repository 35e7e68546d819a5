"""The Python API. Its settings are the config's keys, with one value each, checked the same way."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.tables import TABLES
from attnphase.config.schema import AXIS_KEYS, Config, canonical, canonical_key, validate
from attnphase.errors import InputError
from attnphase.files import WORKFLOW
from attnphase.inputs import vocabularies
from attnphase.jobs.settings import task_of
from attnphase.model.arrays import Array
from attnphase.study import combinations, grids, limits
from attnphase.study.saved import Saved
from attnphase.theory.stable import is_stable
from attnphase.training.backend import Backend

if TYPE_CHECKING:
    import pandas as pd

    from attnphase.thresholds.roots import Threshold

__all__ = ["InputError", "load_study", "locate_thresholds", "snakefile", "solve", "train"]


@dataclass(frozen=True)
class Result:
    """A fixed point or a trained student. `row` has all the columns of its table."""

    status: str
    q: float | None
    m: float | None
    theta: float | None
    train_loss: float | None
    test_error: float | None
    row: dict[str, Any]


@dataclass(frozen=True)
class Student(Result):
    """A trained student, with its weights Q of shape (d, R)."""

    mechanism: str | None
    Q: Array


@dataclass(frozen=True)
class Thresholds:
    """Each has a `status`, a `value` and an `error`."""

    alpha_c: "Threshold"
    alpha_l: "Threshold"


def solve(alpha: float, omega: float, branch: str, **settings: Any) -> Result:
    """One branch of the theory at one point."""
    from attnphase.theory import solve as solver

    _, cell = _point("theory", settings, alpha=alpha, omega=omega)
    try:
        branch = AXES["branch"].parser.parse(branch)
    except ValueError as error:
        raise InputError(f"branch = {branch!r}: {error}") from None
    row = solver.row_at(cell["alpha"], task_of(cell), branch)
    return Result(**_fields({**row, "stable": is_stable(row)}))


def locate_thresholds(omega: float, **settings: Any) -> Thresholds:
    """α_c and α_l in theory."""
    from attnphase.thresholds.landscape import Landscape
    from attnphase.thresholds.transitions import transitions

    _, cell = _point("threshold", settings, omega=omega)
    return Thresholds(*transitions(Landscape(task_of(cell), cell["alpha_max"])))


def train(alpha: float, omega: float, init: str, seed: int = 0, **settings: Any) -> Student:
    """One training cell, with the numbers that the workflow gives for it."""
    from attnphase.jobs import devices
    from attnphase.jobs.sample import sentences_of
    from attnphase.model.mechanism import mechanism
    from attnphase.training import train as trainer

    if "seeds" in map(canonical_key, settings):
        raise InputError("train takes one seed, such as seed=3. Run a study to sweep seeds.")
    config, cell = _point("training", settings, alpha=alpha, omega=omega, init=init, seeds=[seed])
    limits.check_data(config)
    on_cpu = config["device"] == "cpu"
    backend = (
        Backend(memory=limits.memory_bytes(config))
        if on_cpu
        else devices.cuda(devices.current_card(), config)
    )
    task, method = task_of(cell), cell["method"]
    data = sentences_of(cell)
    starts = [(task, cell["init"])]
    (trained,) = trainer.train(
        data, starts, method.optimizer, backend, method.trajectory, method.curvature
    )
    row = trained.row
    if "mechanism" in row:
        row["mechanism"] = mechanism(row["cos_semantic"], row["cos_positional"], config["cutoff"])
    return Student(**_fields(row), mechanism=row.get("mechanism"), Q=trained.Q)


def load_study(folder: str | Path) -> dict[str, "pd.DataFrame"]:
    """The tables in a study's folder, such as results/default, by name: `theory`, `training`, …

    It warns if some were made with other settings than the study's saved config.
    """
    from attnphase.tables.build import read_all

    found = [table for table in TABLES if Path(folder, table).is_file()]
    if not found:
        raise InputError(
            f"{folder} holds no tables. Give a study's folder, such as results/default."
        )
    if Path(folder, "config.yaml").is_file():
        try:
            warning = Saved.open(Path(folder)).mix()
        except InputError as error:  # the tables are still worth opening
            warning = f"The tables in {folder} cannot be checked against its config.yaml: {error}"
        if warning:
            warnings.warn(warning, stacklevel=2)
    return read_all(Path(folder), found)


def snakefile() -> str:
    """The path of the workflow's Snakefile, for `include:` or `module`."""
    return str(WORKFLOW / "Snakefile")


def _point(kind: str, settings: Mapping[str, Any], **given: Any) -> tuple[Config, dict[str, Any]]:
    """The config of one cell, and the cell's settings."""
    unused = {"alpha": 1, "init": "random", "seeds": 1}  # their defaults are sweeps
    config = validate(unused | canonical([*given.items(), *settings.items()]))
    for key in AXIS_KEYS:
        if isinstance(values := config[key.name], tuple) and len(values) > 1:
            raise InputError(
                f"{key.name} has {len(values)} values; give one, or run a study to sweep it."
            )
    if config["members"]:
        raise InputError("members lists several models; give one model's settings, or run a study.")
    limits.check_torch(config.replaced(device="cpu"))
    combinations.check(config)
    (text,) = config["vocabulary"]
    if table := vocabularies.load(text):
        config = limits.with_width(config, {text: table.rows.shape[1]})
    return config, {axis: values[0] for axis, values in grids.values(config, kind).items()}


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    names = ("status", "q", "m", "theta", "train_loss", "test_error")
    return {key: row.get(key) for key in names} | {"row": row}
