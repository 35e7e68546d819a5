"""The tables of a study, each after those that it is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Condition = Callable[[Mapping[str, Any]], bool]  # on a config


def always(config: Mapping[str, Any]) -> bool:
    return True


def random_starts(config: Mapping[str, Any]) -> bool:
    return "random" in config["init"]


@dataclass(frozen=True)
class Table:
    """`build` names a function as `module:function`.

    It gets, by their names, a DataFrame for each of the `cells` that the study has and for each of
    the other `tables`, and the values of the config's `keys`.
    """

    name: str
    build: str
    cells: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    wanted: Condition = always


_DECLARED = [
    Table("theory.csv", "attnphase.tables.theory:fixed_points", cells=("theory",)),
    Table("training.csv", "attnphase.tables.training:runs", cells=("training",), keys=("cutoff",)),
    Table("baseline.csv", "attnphase.tables.training:fits", cells=("baseline",)),
    Table(
        "thresholds.csv",
        "attnphase.tables.theory:thresholds",
        cells=("threshold", "boundary", "limit"),
    ),
    Table(
        "thresholds_measured.csv",
        "attnphase.tables.measured:thresholds_measured",
        tables=("training.csv", "baseline.csv"),
    ),
    Table("thresholds.tex", "attnphase.tables.text:latex", tables=("thresholds.csv",)),
    Table("theory_scan.csv", "attnphase.tables.theory:scan", cells=("threshold",)),
    Table(
        "random_starts.csv",
        "attnphase.tables.random_starts:outcomes",
        tables=("training.csv",),
        wanted=random_starts,
    ),
    Table(
        "random_thresholds.csv",
        "attnphase.tables.random_starts:half_way",
        tables=("training.csv",),
        wanted=random_starts,
    ),
    Table(
        "trajectories.csv",
        "attnphase.tables.training:trajectories",
        cells=("training",),
        keys=("cutoff",),
        wanted=lambda config: config["trajectory"],
    ),
    Table(
        "pictures.json",
        "attnphase.tables.training:pictures",
        cells=("picture",),
        keys=("cutoff",),
        wanted=lambda config: config["pictures"],
    ),
]
TABLES = {table.name: table for table in _DECLARED}
