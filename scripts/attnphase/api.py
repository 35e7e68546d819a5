"""The Python API. Its settings are the config's keys, with one value each, checked the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnphase.cells.paths import decode_method
from attnphase.config.schema import Config, validate
from attnphase.config.values import name
from attnphase.errors import InputError
from attnphase.files import WORKFLOW
from attnphase.jobs.settings import task_of
from attnphase.model.arrays import Array
from attnphase.model.task import Task
from attnphase.study import grids, limits, outputs
from attnphase.theory.branches import OVERLAPS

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
    """A trained student, with its weights Q of shape (d, r)."""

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

    config, task = _point(alpha=alpha, omega=omega, **settings)
    try:
        branch = name(*OVERLAPS)(branch)
    except ValueError as error:
        raise InputError(f"branch = {branch!r}: {error}") from None
    return Result(**_fields(solver.describe(solver.solve(config.alpha[0], task, branch))))


def locate_thresholds(omega: float, **settings: Any) -> Thresholds:
    """α_c and α_l in theory."""
    from attnphase.thresholds.landscape import Landscape
    from attnphase.thresholds.transitions import transitions

    config, task = _point(omega=omega, **settings)
    return Thresholds(*transitions(Landscape(task, config.alpha_max)))


def train(alpha: float, omega: float, init: str, seed: int = 0, **settings: Any) -> Student:
    """One training cell, with the numbers that the workflow gives for it."""
    from attnphase.jobs.devices import claim
    from attnphase.model.data import draw
    from attnphase.model.mechanism import mechanism
    from attnphase.training import train as trainer
    from attnphase.training.method import Method

    config, task = _point(alpha=alpha, omega=omega, init=init, seeds=[seed], **settings)
    limits.check_data(config)
    backend, method = claim(config.device), Method(**decode_method(grids.methods(config)[0]))
    data = draw(config.alpha[0], config.dim[0], config.seeds[0], task)
    (trained,) = trainer.train(data, [(task, config.init[0])], method, backend)
    row: dict[str, Any] = dict(trained.row)
    if "mechanism" in row:
        row["mechanism"] = mechanism(row["cos_semantic"], row["cos_positional"], config.cutoff)
    return Student(**_fields(row), mechanism=row.get("mechanism"), Q=trained.Q)


def load_study(folder: str | Path) -> dict[str, "pd.DataFrame"]:
    """The tables in a study's folder, such as results/default, by name: `theory`, `training`, …"""
    from attnphase.tables.build import read_all

    found = [table for table in outputs.TABLES if Path(folder, table).is_file()]
    if not found:
        raise InputError(
            f"{folder} holds no tables. Give a study's folder, such as results/default."
        )
    return read_all(Path(folder), found)


def snakefile() -> str:
    """The path of the workflow's Snakefile, for `include:` or `module`."""
    return str(WORKFLOW / "Snakefile")


def _point(**settings: Any) -> tuple[Config, Task]:
    config = validate({"alpha": 1, "init": "random", "seeds": 1} | settings)
    for key in Config.model_fields.keys() - {"batch", "figures"}:
        if isinstance(value := getattr(config, key), tuple) and len(value) > 1:
            raise InputError(
                f"{key} has {len(value)} values; give one, or run a study to sweep it."
            )
    return config, task_of({key: v[0] for key, v in config if isinstance(v, tuple) and v})


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    names = ("status", "q", "m", "theta", "train_loss", "test_error")
    return {key: row.get(key) for key in names} | {"row": row}
